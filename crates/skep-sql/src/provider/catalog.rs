//! A warehouse as a catalog in an application's own DataFusion context.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::ViewTable;
use skep::{ErrorKind, Result, Warehouse, internals};
use skep_core::{TableName, fold_case};
use skep_txn::Scope;

use crate::Sql;
use crate::errors::{Converted, allowing, to_datafusion};
use crate::executor::Executor;
use crate::limits::on_deep_stack;
use crate::lookup::Lookup;
use crate::planner::{Planner, Usage};

/// The warehouse's databases, tables and views, for `SessionContext::register_catalog`. They can be
/// read but not changed, and all their names are in lower case.
///
/// Each table is read at a snapshot taken when DataFusion looks it up. A [`Session`](crate::Session)
/// reads all of a statement's tables at one.
pub fn catalog(warehouse: &Warehouse) -> Result<Arc<dyn CatalogProvider>> {
    internals::connection(warehouse)?;
    Ok(Arc::new(Catalog { warehouse: warehouse.clone() }))
}

#[derive(Clone, Debug)]
struct Catalog {
    warehouse: Warehouse,
}

impl Catalog {
    fn lookup(&self) -> Result<Lookup> {
        let reader = Ok(internals::connection(&self.warehouse)?.reader(Scope::All)?);
        Ok(Lookup {
            reader,
            own_storage: None,
            progress: Arc::default(),
            scans_hold_snapshot: true,
        })
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.warehouse.databases().unwrap_or_default().iter().map(|name| fold_case(name)).collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        // If the warehouse fails, looking up a table says why.
        let exists = self
            .warehouse
            .databases()
            .map_or(true, |all| all.iter().any(|it| fold_case(it) == fold_case(name)));
        exists.then(|| Arc::new(Database { catalog: self.clone(), name: fold_case(name) }) as _)
    }
}

#[derive(Debug)]
struct Database {
    catalog: Catalog,
    name: String,
}

impl Database {
    fn provider(&self, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let lookup = &self.catalog.lookup()?;
        let name = TableName { database: self.name.clone(), table: table.into() };
        if allowing(ErrorKind::NotFound, true, lookup.reader()?.find_table(name))?.is_none() {
            return Ok(None);
        }
        let (state, usage) = (&Executor::new(1).state()?, &Usage::default());
        let (sql, words) = (&Sql::new(""), &Default::default());
        let planner =
            Planner { lookup, state, usage, database: &self.name, sql, words, view_depth: 0 };
        let provider = planner.provider(&TableReference::bare(table))?;
        lookup.reader()?.narrow(usage.table_ids())?;
        // A view keeps the meaning of Skep's operators, which the analyzer gives it.
        let Some(plan) = provider.get_logical_plan() else { return Ok(Some(provider)) };
        let plan = state.analyzer().execute_and_check(
            plan.into_owned(),
            state.config_options(),
            |_, _| {},
        );
        Ok(Some(Arc::new(ViewTable::new(plan.converted()?, None))))
    }
}

#[async_trait]
impl SchemaProvider for Database {
    fn table_names(&self) -> Vec<String> {
        let tables = self.catalog.lookup().and_then(|lookup| lookup.tables(&self.name));
        tables.unwrap_or_default().iter().map(|table| fold_case(&table.name.table)).collect()
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        on_deep_stack(|| self.provider(name)).map_err(to_datafusion)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().contains(&fold_case(name))
    }
}
