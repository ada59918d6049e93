//! What DataFusion's planner asks for: tables, functions and types.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result as DataFusionResult, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, lit,
};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use skep::internals::{NewTable, define_plain};
use skep_catalog::TableSpec;
use skep_core::{Format, Result, TableDef, TableKind, TableName, bail, error, fold_case, is_s3};

use super::Planner;
use super::history::HISTORY;
use crate::errors::{near_name, to_datafusion};
use crate::information_schema;
use crate::parser::{CATALOG, CastTypes};
use crate::provider::{Origin, SkepTable};

/// Stands as the catalog of a table that is to show its row ids.
pub(super) const WITH_ROW_IDS: &str = "\u{1}row ids";
/// Stands as the database of a file's path.
pub(super) const FILES: &str = "\u{1}files";

/// The name under which a plan knows a table.
pub(crate) fn folded_name(table: &TableDef) -> TableReference {
    let name = table.name.folded();
    TableReference::partial(name.database, name.table)
}

impl Planner<'_> {
    pub(crate) fn provider(&self, name: &TableReference) -> Result<Arc<dyn TableProvider>> {
        let database = name.schema().unwrap_or(self.database);
        if let Some(catalog) = name.catalog().filter(|catalog| *catalog != WITH_ROW_IDS) {
            bail!(NotFound, "there is no catalog {catalog}; the only one is {CATALOG}");
        } else if database == FILES {
            return self.file(name.table());
        } else if database == HISTORY {
            return self.resolved_history(name.table());
        } else if database == information_schema::NAME {
            return information_schema::table(self.lookup, name.table());
        } else if let (None, Some(bound)) = (name.schema(), self.sql.tables.get(name.table())) {
            return Ok(bound.rows.clone());
        }
        let table = self
            .lookup
            .find(TableName { database: database.into(), table: name.table().into() })?;
        self.usage.tables.borrow_mut().push(table.clone());
        Ok(match table.kind {
            TableKind::View => Arc::new(ViewTable::new(self.view(&table)?, None)),
            _ => self.table(table, name.catalog().is_some())?,
        })
    }

    pub(crate) fn table(
        &self,
        table: Arc<TableDef>,
        row_ids: bool,
    ) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(SkepTable::new(
            table,
            Origin::Snapshot(self.lookup.reader()?.clone()),
            row_ids,
            self.lookup,
        )))
    }

    fn file(&self, path: &str) -> Result<Arc<dyn TableProvider>> {
        let storage = self.lookup.storage()?;
        // First, since the other errors show the path, which may hold a password.
        let root = storage.resolve(path)?;
        let extension = Path::new(path).extension().map(|it| fold_case(&it.to_string_lossy()));
        let mut spec = TableSpec { plain: true, ..TableSpec::default() };
        spec.format = Some(match extension.as_deref() {
            Some("parquet" | "parq" | "pq") => Format::Parquet,
            Some("orc") => Format::Orc,
            Some("csv" | "tsv") => Format::Csv,
            _ => bail!(
                Invalid,
                "'{path}' does not end in .parquet, .orc, .csv or .tsv; create a table with USING and LOCATION to read it"
            ),
        });
        spec.options
            .extend(extension.filter(|it| it == "tsv").map(|_| ("sep".into(), "\t".into())));
        if self.view_depth > 0 && Path::new(path).is_relative() && !is_s3(&root) {
            bail!(
                Invalid,
                "a view needs the full path of '{path}', since the working directory may change"
            );
        }
        if !storage.exists(&root)? {
            bail!(NotFound, "there is no file {root}");
        }
        let name = TableName { database: TableName::DEFAULT_DATABASE.into(), table: "file".into() };
        let table = Arc::new(define_plain(
            &*storage,
            &NewTable { name, schema: None, spec, location: None },
            &root,
        )?);
        self.usage.tables.borrow_mut().push(table.clone());
        Ok(Arc::new(SkepTable::new(table, Origin::Path(storage, root), false, self.lookup)))
    }
}

impl ContextProvider for Planner<'_> {
    fn get_table_source(&self, name: TableReference) -> DataFusionResult<Arc<dyn TableSource>> {
        self.provider(&name).map(provider_as_source).map_err(to_datafusion)
    }

    fn get_table_function_source(
        &self,
        name: &str,
        arguments: Vec<Expr>,
    ) -> DataFusionResult<Arc<dyn TableSource>> {
        let functions = self.state.table_functions();
        let Some(function) = functions.get(name) else {
            let hint = near_name(name, functions.keys());
            return Err(to_datafusion(error!(
                Invalid,
                "the table function {name} is not supported{hint}"
            )));
        };
        let simplifier = ExprSimplifier::new(SimplifyContext::default());
        let arguments = arguments.into_iter().map(|argument| {
            let bound = argument.transform(|expr| match &expr {
                Expr::Placeholder(it) => {
                    Ok(Transformed::yes(lit(self.bound_value(&it.id).map_err(to_datafusion)?)))
                }
                _ => Ok(Transformed::no(expr)),
            });
            simplifier.simplify(simplifier.coerce(bound?.data, &DFSchema::empty())?)
        });
        let arguments = arguments.collect::<DataFusionResult<Vec<_>>>()?;
        function
            .create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.state))
            .map(provider_as_source)
    }

    fn create_cte_work_table(
        &self,
        name: &str,
        schema: SchemaRef,
    ) -> DataFusionResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(CastTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.state.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
