//! A query's filters as one of the reader's. It rules out what is cheap to rule out, and may let any row through.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use itertools::Itertools;
use skep::filter::{Bounds, Filter};
use skep_core::{Result, TableDef, fold_case};

use crate::functions::with_bare_floats;
use crate::limits::{is_short, with_room};

/// With so many other columns for each of the filters', decoding these twice costs less than to decode
/// the others for every row and have DataFusion copy those that pass.
const COLUMNS_WORTH_SIFTING: usize = 4;

pub(crate) struct Pruner {
    schema: SchemaRef,
    /// On partition columns alone, whose bounds are their values.
    exact: Vec<Arc<dyn PhysicalExpr>>,
    by_bounds: Vec<PruningPredicate>,
    /// Of a number or a date with a constant. DataFusion takes several times as long over a chain of them,
    /// since it filters the batch after each one.
    comparisons: Vec<Arc<dyn PhysicalExpr>>,
    /// The cheap ones, if the reader is to try them before it decodes the other columns.
    sieves: Vec<Arc<dyn PhysicalExpr>>,
    are_short: bool,
}

fn is_comparison(filter: &Expr) -> bool {
    use Operator::*;
    let Expr::BinaryExpr(BinaryExpr { left, op: Eq | Lt | LtEq | Gt | GtEq, right }) = filter
    else {
        return false;
    };
    matches!((&**left, &**right), (Expr::Column(_), Expr::Literal(value, _)) if value.data_type().is_primitive())
}

/// Whether it is short and of numbers, dates and times throughout, so that DataFusion can well repeat it.
fn is_cheap(filter: &Expr, schema: &DFSchema) -> bool {
    let is_other =
        |part: &Expr| part.get_type(schema).map(|it| !it.is_primitive() && it != DataType::Boolean);
    is_short(filter) && matches!(filter.exists(is_other), Ok(false))
}

/// A test that fails with an error, and what lies under a NULL, are left to DataFusion.
fn passing(tests: &[Arc<dyn PhysicalExpr>], rows: &RecordBatch) -> BooleanBuffer {
    let count = rows.num_rows();
    let verdicts = tests.iter().filter_map(|test| test.evaluate(rows).ok()?.into_array(count).ok());
    verdicts.fold(BooleanBuffer::new_set(count), |passing, verdicts| {
        match verdicts.as_boolean_opt() {
            Some(verdicts) => &passing & verdicts.values(),
            None => passing,
        }
    })
}

impl Pruner {
    /// A filter that cannot be used is left out, which only makes the scan read more. `deferred` are the
    /// columns that the scan could decode after the filters' own.
    pub(crate) fn new(
        table: &TableDef,
        filters: &[Expr],
        deferred: &[&skep_core::Column],
        state: &dyn Session,
    ) -> Option<Self> {
        let column_of = |name: &Column| table.column(&name.name).ok();
        let usable = filters.iter().filter(|filter| {
            !filter.is_volatile()
                && filter.column_refs().into_iter().all(|name| column_of(name).is_some())
        });
        let columns = usable
            .clone()
            .flat_map(Expr::column_refs)
            .filter_map(column_of)
            .unique_by(|column| column.id);
        let fields = columns.map(|column| {
            Field::new(fold_case(&column.name), column.field().data_type().clone(), true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let logical_schema = DFSchema::try_from(schema.clone()).ok()?;
        let others = deferred.iter().filter(|it| {
            !table.partition_by.contains(&it.id) && schema.index_of(&fold_case(&it.name)).is_err()
        });
        let sifts = others.count() >= COLUMNS_WORTH_SIFTING * schema.fields().len();
        let (exact, by_bounds, comparisons, sieves) = Default::default();
        let mut pruner = Self {
            schema,
            exact,
            by_bounds,
            comparisons,
            sieves,
            are_short: filters.iter().all(is_short),
        };
        for filter in usable {
            let filter = &unnormalize_col(filter.clone());
            let Ok(test) = state.create_physical_expr(filter.clone(), &logical_schema) else {
                continue;
            };
            let mut read = filter.column_refs().into_iter().filter_map(column_of);
            if read.all(|it| table.partition_by.contains(&it.id)) {
                pruner.exact.push(test);
            } else {
                let Ok(bare) = with_bare_floats(filter.clone()) else { continue };
                pruner.comparisons.extend(is_comparison(&bare).then(|| test.clone()));
                pruner
                    .sieves
                    .extend((sifts && is_cheap(filter, &logical_schema)).then(|| test.clone()));
                let Ok(test) = state.create_physical_expr(bare, &logical_schema) else { continue };
                let predicate = PruningPredicateBuilder::new()
                    .with_file_schema(pruner.schema.clone())
                    .try_build(test);
                pruner
                    .by_bounds
                    .extend(predicate.ok().filter(|predicate| !predicate.always_true()));
            }
        }
        (pruner.exact.len() + pruner.by_bounds.len() + pruner.sieves.len() > 0).then_some(pruner)
    }

    fn test_exactly(&self, test: &dyn PhysicalExpr, bounds: &Bounds) -> Option<Vec<bool>> {
        let values = (0..self.schema.fields().len()).map(|column| bounds.min(column).clone());
        let options = RecordBatchOptions::new().with_row_count(Some(bounds.row_counts().len()));
        let values =
            RecordBatch::try_new_with_options(self.schema.clone(), values.collect(), &options)
                .ok()?;
        let verdicts = test.evaluate(&values).ok()?.into_array(values.num_rows()).ok()?;
        Some(verdicts.as_boolean_opt()?.iter().map(|verdict| verdict == Some(true)).collect())
    }
}

impl Filter for Pruner {
    fn columns(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn mask(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        if !self.sieves.is_empty() {
            return Ok(passing(&self.sieves, rows).into());
        }
        let (count, all) = (rows.num_rows(), BooleanBuffer::new_set(rows.num_rows()));
        if self.comparisons.len() < 2 {
            return Ok(all.into());
        }
        let passing = passing(&self.comparisons, rows);
        // Most rows would be copied twice.
        Ok(if passing.count_set_bits() > count / 4 { all } else { passing }.into())
    }

    fn only_prunes(&self) -> bool {
        self.sieves.is_empty()
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn only_values(&self, column: &skep_core::Column) -> Option<ArrayRef> {
        let (name, mut known) =
            (fold_case(&column.name), self.exact.iter().flat_map(LiteralGuarantee::analyze));
        let among = known.find(|it| it.guarantee == Guarantee::In && it.column.name == name)?;
        ScalarValue::iter_to_array(among.literals).ok()
    }

    fn prune(&self, bounds: &Bounds) -> Result<Option<BooleanArray>> {
        let statistics = Known { schema: &self.schema, bounds };
        let exact = self.exact.iter().filter_map(|test| self.test_exactly(&**test, bounds));
        let by_bounds =
            self.by_bounds.iter().filter_map(|predicate| predicate.prune(&statistics).ok());
        let both =
            |all: Vec<_>, next: Vec<_>| all.into_iter().zip(next).map(|(a, b)| a && b).collect();
        Ok(with_room(self.are_short, || exact.chain(by_bounds).reduce(both))
            .map(BooleanArray::from))
    }
}

struct Known<'a> {
    schema: &'a Schema,
    bounds: &'a Bounds,
}

impl PruningStatistics for Known<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds.min(self.schema.index_of(&column.name).ok()?).clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds.max(self.schema.index_of(&column.name).ok()?).clone())
    }

    fn num_containers(&self) -> usize {
        self.bounds.row_counts().len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds.null_counts(self.schema.index_of(&column.name).ok()?).clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds.row_counts().clone()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
