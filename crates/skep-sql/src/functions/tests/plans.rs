use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{STATE, check_queries, plan, report};
use crate::functions::scalar;
use crate::functions::types::TIMESTAMP;

const TABLES: &str = "WITH t (id, x, text) AS (VALUES (1, 0, '7'), (2, 5, 'a,b'), (3, 2, '12')),
    s (id, y, at) AS (VALUES (1, 'one', 1), (2, NULL, 1), (9, 'old', 1), (9, 'new', 2))";

#[test]
fn correlated_scalar_subqueries() {
    check_queries(
        TABLES,
        &[
            ("SELECT (SELECT y FROM s WHERE s.id = t.id) FROM t ORDER BY id", "one; null; null"),
            ("SELECT id FROM t WHERE (SELECT upper(y) FROM s WHERE s.id = t.id) = 'ONE'", "1"),
            ("SELECT (SELECT y FROM s WHERE s.id = t.id + 6) FROM t", "!returned 2 rows"),
            ("SELECT (SELECT y FROM s WHERE s.id = t.id + 6) FROM t WHERE id < 3", "null; null"),
            (
                "SELECT CASE WHEN id < 3 THEN (SELECT y FROM s WHERE s.id = t.id + 6) END FROM t",
                "null; null; null",
            ),
            (
                "SELECT (SELECT DISTINCT id FROM s WHERE s.id = t.id + 6) v FROM t ORDER BY id",
                "null; null; 9",
            ),
            (
                "SELECT (SELECT y FROM s WHERE s.id = t.id * 3 ORDER BY at DESC LIMIT 1) FROM t ORDER BY id",
                "null; null; new",
            ),
            (
                "SELECT (SELECT y FROM s WHERE s.id = t.id * 3 ORDER BY y DESC LIMIT 1) FROM t ORDER BY id",
                "null; null; old",
            ),
            (
                "SELECT (SELECT id FROM s WHERE s.id = t.id * 3 LIMIT 1) v FROM t ORDER BY id",
                "null; null; 9",
            ),
            ("SELECT (SELECT count(*) FROM s WHERE s.id = t.id) FROM t ORDER BY id", "1; 1; 0"),
            (
                "SELECT (SELECT max(at) FROM s WHERE s.id = t.id GROUP BY s.id) FROM t ORDER BY id",
                "1; 1; null",
            ),
            (
                "SELECT (SELECT y FROM s WHERE s.id = t.id) a, (SELECT at FROM s WHERE s.id = t.id) + 1 b FROM t ORDER BY id",
                "one|2; null|2; null|null",
            ),
            ("SELECT (SELECT y FROM s) FROM t", "!more than one row"),
        ],
    );
}

#[test]
fn a_condition_protects_its_neighbours() {
    check_queries(
        TABLES,
        &[
            ("SELECT id FROM t WHERE x <> 0 AND 10 / x > 2", "3"),
            ("SELECT id FROM (SELECT * FROM t WHERE x <> 0) WHERE 10 % x = 0 ORDER BY id", "2; 3"),
            ("SELECT x = 0 OR 10 / x > 2 FROM t ORDER BY id", "true; false; true"),
            ("SELECT id FROM t WHERE x <> 0 AND (id = 2 OR 10 / x > 9)", "2"),
            ("SELECT id FROM t WHERE text RLIKE '^[0-9]+$' AND text > 10", "3"),
            (
                "SELECT id FROM t WHERE size(split(text, ',')) > 1 AND split(text, ',')[1] = 'b'",
                "2",
            ),
            ("SELECT nullif(x, 5) > 0 AND 10 / x > 9 FROM t ORDER BY id", "false; false; false"),
            ("SELECT id FROM t WHERE id > 0 AND 10 / x > 2", "!division by zero"),
        ],
    );
}

#[test]
fn rewritten_expressions_fit_into_every_clause() {
    check_queries(
        TABLES,
        &[
            (
                "SELECT id % 2, sum(x + 1) / 2 FROM t GROUP BY id % 2 HAVING sum(x + 1) > 0 ORDER BY id % 2",
                "0|3.0; 1|2.0",
            ),
            (
                "SELECT id % 2 AS k, grouping(id % 2), count(*) FROM t GROUP BY ROLLUP (id % 2) ORDER BY k",
                "0|0|1; 1|0|2; null|1|3",
            ),
            (
                "SELECT id / 2 AS half FROM t GROUP BY half ORDER BY half * 2 DESC LIMIT 1 + 0",
                "1.5",
            ),
            ("SELECT (id + x) / 2, id + x / 2 FROM t WHERE id = 3", "2.5|4.0"),
            ("SELECT max(k) FROM (SELECT id + 1 AS k FROM t UNION ALL SELECT 1) u", "4"),
            ("SELECT count(*) FROM t WHERE 1e300 * id IN (SELECT 1.5)", "0"),
            ("SELECT 0.5 AS k UNION ALL SELECT 1e300 ORDER BY k", "0.5; 1.0E300"),
            ("SELECT k FROM (SELECT 1e300 AS k) a JOIN (SELECT 0.5 AS k) b USING (k)", ""),
            ("SELECT y FROM t JOIN s ON t.id + 1 = s.id * 2 AND t.x < s.at", "one"),
            ("SELECT id FROM (SELECT id, rank() OVER (ORDER BY -x) r FROM t) WHERE r = 1", "2"),
        ],
    );
}

/// A table that takes every filter as a hint, and so shows in its plan what it could prune by.
#[derive(Debug)]
struct Prunable;

#[async_trait]
impl TableProvider for Prunable {
    fn schema(&self) -> SchemaRef {
        use DataType::*;
        let columns = [
            ("i", Int32),
            ("f", Float32),
            ("d", Float64),
            ("m", Decimal128(10, 2)),
            ("s", Utf8),
            ("day", Date32),
            ("ts", TIMESTAMP),
        ];
        Arc::new(Schema::new(columns.map(|(name, of)| Field::new(name, of, true)).to_vec()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("only planned")
    }
}

#[test]
fn comparisons_with_literals_reach_the_scan_with_the_column_bare() {
    let schema = STATE.schema_for_ref("p").unwrap();
    schema.register_table("p".into(), Arc::new(Prunable)).unwrap();
    let predicates = [
        ("i = '5'", "p.i = Int32(5)"),
        ("i > 2 + 3", "p.i > Int32(5)"),
        ("i IN (1, 2, 3, '4')", "p.i IN ([Int32(1), Int32(2), Int32(3), Int32(4)])"),
        ("i BETWEEN -1 AND 2 * 3", "p.i >= Int32(-1), p.i <= Int32(6)"),
        ("i <=> 5", "p.i IS NOT DISTINCT FROM Int32(5)"),
        ("isnull(i)", "p.i IS NULL"),
        ("f < 1.5", "normalised(p.f) < Float32(1.5)"),
        ("d >= 0.1", "normalised(p.d) >= Float64(0.1)"),
        ("m > '1.2'", "p.m > Decimal128(1.20,10,2)"),
        ("m < 24", "p.m < Decimal128(24.00,10,2)"),
        ("m >= 0.06 - 0.01", "p.m >= Decimal128(0.05,10,2)"),
        ("s = concat('a', 1)", "p.s = Utf8(\"a1\")"),
        ("s = date_format('2026-10-09', 'yyyyMMdd')", "p.s = Utf8(\"20261009\")"),
        ("startswith(s, 'a')", "p.s LIKE Utf8(\"a%\")"),
        ("day = '1970-01-02'", "p.day = Date32("),
        ("day < date_add('1970-01-01', 1)", "p.day < Date32("),
        ("day < DATE '1994-01-01' + INTERVAL '1' YEAR", "p.day < Date32("),
        ("day > current_date - 7", "p.day > Date32("),
        ("year(day) = 2026", "p.day >= Date32("),
        ("extract(year FROM day) = 2026", "p.day >= Date32("),
        ("year(ts) = 2026", "p.ts >= TimestampMicrosecond("),
        ("ts >= '1970-01-01 00:00:01'", "p.ts >= TimestampMicrosecond(1000000, None)"),
        ("ts < DATE '1970-01-01'", "p.ts < TimestampMicrosecond(0, None)"),
        ("ts > now() - INTERVAL '1' HOUR", "p.ts > TimestampMicrosecond("),
        ("i = 5 AND d / i > 1", "[p.i = Int32(5),"),
    ];
    let mut state = STATE.clone();
    state.mark_start_execution();
    report(predicates.into_iter().filter_map(|(predicate, expected)| {
        let plan = plan(&format!("SELECT * FROM p WHERE {predicate}")).unwrap();
        let plan = state.optimize(&plan).unwrap().to_string();
        let filters = plan.split_once("partial_filters=").map_or("", |(_, filters)| filters);
        (!filters.contains(expected)).then(|| format!("{predicate}\n{plan}"))
    }));
}

#[test]
fn no_name_of_ours_is_an_alias_of_another_function() {
    let ours: HashSet<_> = scalar::ours().map(|function| function.name().to_owned()).collect();
    for function in STATE.scalar_functions().values() {
        assert!(!function.aliases().iter().any(|alias| ours.contains(alias)), "{function:?}");
    }
    check_queries("", &[("SELECT btrim(' a '), array_has(array(1), 1)", "a|true")]);
}
