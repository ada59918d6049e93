//! One pass over a query's syntax before DataFusion plans it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use datafusion::common::Column;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Cte, Expr, GroupByExpr, GroupByWithModifier, Ident, JoinOperator, ObjectName, Query, Select,
    SetExpr, TableAlias, TableFactor, TableWithJoins, Value, ValueWithSpan, Visit, VisitMut,
    VisitorMut, With, visit_expressions,
};
use skep_core::{Error, ROW_ID_COLUMN, Result, TableKind, TableName, error, fold_case};

use super::context::{FILES, WITH_ROW_IDS};
use super::{Planner, cost, select_list, unsupported, using};
use crate::errors::Converted;
use crate::functions;
use crate::parser::select_all_from;

pub(super) fn prepare(planner: &Planner, syntax: &mut impl VisitMut) -> Result<()> {
    let mut pass = Pass {
        planner,
        named_queries: HashMap::new(),
        weights: HashMap::new(),
        starts: Vec::new(),
        in_scope: Vec::new(),
        path: cost::Path::default(),
    };
    syntax.visit(&mut pass).break_value().map_or(Ok(()), Err)
}

struct Pass<'a> {
    planner: &'a Planner<'a>,
    /// The queries of WITH clauses by address, with their names and whether they are recursive.
    named_queries: HashMap<*const Query, (TableAlias, bool)>,
    /// How many relations each use of a WITH query adds to the plan.
    weights: HashMap<String, usize>,
    /// The count of relations, and of those in scope, when each open query began.
    starts: Vec<(usize, usize)>,
    /// The WITH queries that can be used here, each as a clause of its own.
    in_scope: Vec<With>,
    path: cost::Path,
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Pass<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(unsupported::check_query(query))?;
        select_list::order_by_position(query);
        self.starts.push((self.planner.usage.relations.get(), self.in_scope.len()));
        if let Some(with) = &query.with {
            for named in &with.cte_tables {
                self.named_queries
                    .insert(&raw const *named.query, (named.alias.clone(), with.recursive));
            }
        }
        if self.planner.words.mention_row_ids
            && (mentions_row_ids(&query.body) || mentions_row_ids(&query.order_by))
        {
            flow(self.expose_row_ids(&mut query.body))?;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let (relations, in_scope) = self.starts.pop().unwrap_or_default();
        let weight = self.planner.usage.relations.get() - relations;
        let named = self.named_queries.get(&(&raw const *query)).cloned();
        // A recursive query has the columns of its first part.
        if let (Some((alias, true)), SetExpr::SetOperation { left, .. }) = (&named, &*query.body) {
            let mut first = Query { body: left.clone(), order_by: None, ..query.clone() };
            flow(using::spell_out(&mut first, &|table| self.columns_of(table)))?;
            self.in_scope.push(clause(alias, &first, false));
        }
        flow(using::spell_out(query, &|table| self.columns_of(table)))?;
        self.in_scope.truncate(in_scope);
        if let Some((alias, is_recursive)) = named {
            let known = self.weights.entry(alias.name.value.clone()).or_default();
            *known = weight.max(*known);
            self.in_scope.push(clause(&alias, query, is_recursive));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        standard_grouping(&mut select.group_by);
        select.from.iter_mut().for_each(name_sides);
        flow(unsupported::check_select(select))?;
        select_list::name_columns(select);
        flow(self.planner.usage.count_relations(1))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(unsupported::check_table(factor))?;
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            name_sides(table_with_joins);
        }
        let TableFactor::Table { name, alias, version, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let mut weight = 1;
        if let [part] = &name.0[..]
            && let Some(word) = part.as_ident().cloned()
        {
            weight = self.weights.get(&word.value).copied().unwrap_or(1);
            if version.is_some() && self.weights.contains_key(&word.value) {
                let why = error!(Invalid, "a WITH query has no earlier versions");
                return ControlFlow::Break(self.planner.sql.point_at(word.span, why));
            }
            if word.quote_style == Some('\'') {
                let stem = Path::new(&word.value).file_stem().unwrap_or_default().to_string_lossy();
                alias.get_or_insert_with(|| alias_of(exact(&fold_case(&stem))));
                *name = ObjectName::from(vec![Ident { value: FILES.into(), ..word.clone() }, word]);
            }
        }
        flow(self.planner.usage.count_relations(weight))?;
        flow(self.planner.resolve_history(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.path.enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.path.leave();
        flow(unsupported::check_expr(expr).and_then(|()| functions::rewrite(expr).converted()))
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Error> {
        let Value::Placeholder(name) = &mut value.value else { return ControlFlow::Continue(()) };
        let index = self
            .planner
            .parameter_index(name)
            .map_err(|why| self.planner.sql.point_at(value.span, why));
        flow(index.map(|index| *name = format!("${}", index + 1)))
    }
}

fn clause(alias: &TableAlias, query: &Query, recursive: bool) -> With {
    let (alias, query, token) = (alias.clone(), query.clone().into(), AttachedToken::empty);
    let named = Cte { alias, query, from: None, materialized: None, closing_paren_token: token() };
    With { with_token: token(), recursive, cte_tables: vec![named] }
}

impl Pass<'_> {
    /// Plans a table that has been prepared, by itself.
    fn columns_of(&self, table: &TableFactor) -> Result<Vec<Column>> {
        let alone = select_all_from(table.clone())?;
        let query = self.in_scope.iter().rfold(alone.clone(), |inner, with| {
            let (with, body) = (Some(with.clone()), SetExpr::Query(inner).into());
            Query { with, body, ..(*alone).clone() }.into()
        });
        Ok(self.planner.plan_prepared(query)?.schema().columns())
    }

    /// ROW__ID is hidden: a table has it only in a query that names it, and `*` leaves it out.
    fn expose_row_ids(&self, body: &mut SetExpr) -> Result<()> {
        match body {
            SetExpr::SetOperation { left, right, .. } => {
                self.expose_row_ids(left).and_then(|()| self.expose_row_ids(right))
            }
            SetExpr::Select(select) => {
                let mut exposed = Vec::new();
                select_list::each_table(&mut select.from, &mut |factor| {
                    exposed.extend(self.expose(factor))
                });
                select_list::hide_row_ids(select, &exposed)
            }
            _ => Ok(()),
        }
    }

    /// Returns the table's alias, if it has row ids.
    fn expose(&self, factor: &mut TableFactor) -> Option<String> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
        let is_named_query = |word: &Ident| {
            self.named_queries.values().any(|(alias, _)| alias.name.value == word.value)
        };
        let (database, table) =
            match name.0.iter().map(|part| part.as_ident()).collect::<Option<Vec<_>>>()?[..] {
                [table]
                    if !is_named_query(table)
                        && !self.planner.sql.tables.contains_key(&table.value) =>
                {
                    (self.planner.database.to_owned(), table.clone())
                }
                [database, table] => (database.value.clone(), table.clone()),
                _ => return None,
            };
        let found = self
            .planner
            .lookup
            .find(TableName { database: database.clone(), table: table.value.clone() });
        found.ok().filter(|found| found.kind == TableKind::FullAcid)?;
        *name = ObjectName::from(vec![exact(WITH_ROW_IDS), exact(&database), table.clone()]);
        Some(alias.get_or_insert(alias_of(table)).name.value.clone())
    }
}

/// A SEMI or ANTI join that names no side is a LEFT one.
fn name_sides(joined: &mut TableWithJoins) {
    for join in &mut joined.joins {
        match &join.join_operator {
            JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
            _ => {}
        }
    }
}

/// Hive's `GROUP BY a, b WITH ROLLUP` and its like, in the standard's form.
fn standard_grouping(group_by: &mut GroupByExpr) {
    let GroupByExpr::Expressions(keys, modifiers) = group_by else { return };
    let singly = || keys.iter().map(|key| vec![key.clone()]).collect();
    let sets = match &modifiers[..] {
        [GroupByWithModifier::Rollup] => Expr::Rollup(singly()),
        [GroupByWithModifier::Cube] => Expr::Cube(singly()),
        [GroupByWithModifier::GroupingSets(sets)] => sets.clone(),
        _ => return,
    };
    *group_by = GroupByExpr::Expressions(vec![sets], Vec::new());
}

fn mentions_row_ids(syntax: &impl Visit) -> bool {
    let is_row_id = |word: &Ident| word.value.eq_ignore_ascii_case(ROW_ID_COLUMN);
    let found = visit_expressions(syntax, |expr| match expr {
        Expr::Identifier(word) if is_row_id(word) => ControlFlow::Break(()),
        Expr::CompoundIdentifier(words) if words.iter().any(is_row_id) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// A name that DataFusion will not fold.
pub(super) fn exact(name: &str) -> Ident {
    Ident::with_quote('`', name)
}

pub(super) fn alias_of(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}
