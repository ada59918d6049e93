//! Clauses that `sqlparser` accepts and DataFusion would ignore, or would refuse in its own terms.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArguments, GroupByExpr, Query, Select, SelectItem, SetExpr, SetOperator,
    SetQuantifier, TableAlias, TableFactor, TableWithJoins,
};
use skep_core::{Result, bail};

use crate::errors::unsupported;
use crate::limits::MAX_CUBE_KEYS;

fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    clauses
        .iter()
        .find(|(is_given, _)| *is_given)
        .map_or(Ok(()), |(_, name)| Err(unsupported(name)))
}

pub(super) fn check_query(query: &Query) -> Result<()> {
    let mut named = query.with.iter().flat_map(|with| &with.cte_tables);
    refuse(&[
        (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
        (query.settings.is_some(), "SETTINGS"),
        (query.format_clause.is_some(), "FORMAT"),
        (query.fetch.is_some(), "FETCH in place of LIMIT"),
        (query.order_by.as_ref().is_some_and(|order| order.interpolate.is_some()), "INTERPOLATE"),
        (
            named.any(|named| named.materialized.is_some() || named.from.is_some()),
            "this form of WITH",
        ),
    ])?;
    check_body(&query.body)
}

fn check_body(body: &SetExpr) -> Result<()> {
    match body {
        // DataFusion would not count how often each row occurs.
        SetExpr::SetOperation {
            op,
            set_quantifier: SetQuantifier::All | SetQuantifier::AllByName,
            ..
        } if *op != SetOperator::Union => Err(unsupported(format!("{op} ALL"))),
        SetExpr::SetOperation { left, right, .. } => {
            check_body(left).and_then(|()| check_body(right))
        }
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
        _ => Err(unsupported("a statement within a query")),
    }
}

pub(super) fn check_select(select: &Select) -> Result<()> {
    if !select.lateral_views.is_empty() {
        bail!(Invalid, "LATERAL VIEW is not supported; put explode(…) in the list of columns");
    }
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    if let Some(modifier) = modifiers.first() {
        return Err(unsupported(format!("{modifier} in this GROUP BY")));
    }
    let has_wildcard_option = select.projection.iter().any(|item| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_ilike.is_some()
                || options.opt_rename.is_some()
                || options.opt_alias.is_some()
        }
        _ => false,
    });
    refuse(&[
        (select.into.is_some(), "SELECT INTO"),
        (select.top.is_some(), "TOP in place of LIMIT"),
        (
            select.select_modifiers.is_some() || select.value_table_mode.is_some(),
            "this modifier of SELECT",
        ),
        (select.exclude.is_some(), "EXCLUDE after a list of columns"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (has_wildcard_option, "this option of *"),
    ])?;
    select.from.iter().try_for_each(check_joins)
}

fn check_joins(joined: &TableWithJoins) -> Result<()> {
    refuse(&[(joined.joins.iter().any(|join| join.global), "GLOBAL JOIN")])
}

pub(super) fn check_table(factor: &TableFactor) -> Result<()> {
    let has_at =
        |alias: &Option<TableAlias>| alias.as_ref().is_some_and(|alias| alias.at.is_some());
    match factor {
        TableFactor::Table {
            alias,
            args,
            with_hints,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
            ..
        } => refuse(&[
            (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
            (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION in place of WHERE"),
            (json_path.is_some(), "a path after a table's name"),
            (sample.is_some(), "TABLESAMPLE"),
            (has_at(alias), "AT"),
        ]),
        TableFactor::Derived { sample, alias, .. } => {
            refuse(&[(sample.is_some(), "TABLESAMPLE"), (has_at(alias), "AT")])
        }
        TableFactor::Function { with_ordinality, .. } => {
            refuse(&[(*with_ordinality, "WITH ORDINALITY")])
        }
        TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
        TableFactor::UNNEST { .. } => Ok(()),
        TableFactor::Pivot { .. } => Err(unsupported("PIVOT")),
        TableFactor::Unpivot { .. } => Err(unsupported("UNPIVOT")),
        _ => Err(unsupported("this kind of table in FROM")),
    }
}

pub(super) fn check_expr(expr: &Expr) -> Result<()> {
    match expr {
        Expr::Function(call) => {
            refuse(&[(call.parameters != FunctionArguments::None, "a second list of arguments")])
        }
        Expr::Cube(keys) if keys.len() > MAX_CUBE_KEYS => {
            bail!(Invalid, "a CUBE is limited to {MAX_CUBE_KEYS} keys")
        }
        Expr::Collate { .. } => Err(unsupported("COLLATE")),
        _ => Ok(()),
    }
}
