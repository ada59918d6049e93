//! Joins with USING or NATURAL, spelt out as joins with ON.
//!
//! Such a join shows each key once, with the value of whichever side has a row. DataFusion takes it
//! from the table whose name sorts first, so an outer join loses keys, and in WHERE it finds the key
//! ambiguous. Here `*` and each bare use of a key become the columns that they stand for.

use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, ExcludeSelectItem, Expr, JoinConstraint, JoinOperator, OrderBy,
    OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut, WildcardAdditionalOptions, helpers::attached_token::AttachedToken,
};
use itertools::Itertools;
use skep_core::{ROW_ID_COLUMN, Result, bail, fold_case};

use super::MARK;
use super::prepare::{alias_of, exact};
use super::select_list::{each_table, name_columns};

/// The columns of one table of a FROM clause.
pub(super) type ColumnsOf<'a> = &'a dyn Fn(&TableFactor) -> Result<Vec<Column>>;

/// A column that `*` shows.
#[derive(Clone)]
struct Shown {
    name: String,
    value: Expr,
    is_key: bool,
}

/// Whose rows a join keeps without a match, or whose columns alone it has.
#[derive(Clone, Copy)]
enum Kept {
    Left,
    Right,
    Both,
    OnlyLeft,
    OnlyRight,
}

fn parts_of(join: &mut JoinOperator) -> Option<(&mut JoinConstraint, Kept)> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | CrossJoin(on) | Left(on) | LeftOuter(on) => Some((on, Kept::Left)),
        Right(on) | RightOuter(on) => Some((on, Kept::Right)),
        FullOuter(on) => Some((on, Kept::Both)),
        LeftSemi(on) | LeftAnti(on) => Some((on, Kept::OnlyLeft)),
        RightSemi(on) | RightAnti(on) => Some((on, Kept::OnlyRight)),
        _ => None,
    }
}

fn has_keys(joined: &mut TableWithJoins) -> bool {
    let nests = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => has_keys(table_with_joins),
        _ => false,
    };
    nests(&mut joined.relation)
        || joined.joins.iter_mut().any(|join| {
            let on = parts_of(&mut join.join_operator).map(|(on, _)| on);
            matches!(on, Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
                || nests(&mut join.relation)
        })
}

pub(super) fn spell_out(query: &mut Query, columns_of: ColumnsOf) -> Result<()> {
    in_body(&mut query.body, query.order_by.as_mut(), columns_of)
}

fn in_body(body: &mut SetExpr, order: Option<&mut OrderBy>, columns_of: ColumnsOf) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            in_body(left, None, columns_of).and_then(|()| in_body(right, None, columns_of))
        }
        SetExpr::Select(select) => match select.from.iter_mut().any(has_keys) {
            true => in_select(select, order, columns_of),
            false => Ok(()),
        },
        _ => Ok(()),
    }
}

fn in_select(
    select: &mut Select,
    order: Option<&mut OrderBy>,
    columns_of: ColumnsOf,
) -> Result<()> {
    let (mut from, mut numbers) = (std::mem::take(&mut select.from), 0..);
    each_table(&mut from, &mut |factor| {
        if let TableFactor::Derived { alias: alias @ None, .. } = factor {
            *alias = numbers.next().map(|it| alias_of(exact(&format!("subquery{MARK}{it}"))));
        }
    });
    let shown: Vec<_> =
        from.iter_mut().map(|it| in_joins(it, columns_of)).flatten_ok().try_collect()?;
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => select.projection.extend(expand(&shown, &options)?),
            SelectItem::UnnamedExpr(Expr::Identifier(word)) => select.projection.push(
                key(&shown, &word.value)
                    .map_or(SelectItem::UnnamedExpr(Expr::Identifier(word)), Shown::item),
            ),
            other => select.projection.push(other),
        }
    }
    replace_keys(select, &shown);
    if let Some(OrderBy { kind: OrderByKind::Expressions(terms), .. }) = order {
        let is_alias = |expr: &Expr| {
            select.projection.iter().any(|item| {
                matches!((item, expr), (SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(word))
                    if alias.value == word.value)
            })
        };
        terms.iter_mut().filter(|it| !is_alias(&it.expr)).for_each(|it| replace_keys(it, &shown));
    }
    select.from = from;
    name_columns(select);
    Ok(())
}

impl Shown {
    fn item(&self) -> SelectItem {
        match &self.value {
            column @ Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(column.clone()),
            value => SelectItem::ExprWithAlias { expr: value.clone(), alias: exact(&self.name) },
        }
    }
}

fn in_table(factor: &mut TableFactor, columns_of: ColumnsOf) -> Result<Vec<Shown>> {
    if let TableFactor::NestedJoin { table_with_joins, alias } = factor {
        if alias.is_none() {
            return in_joins(table_with_joins, columns_of);
        } else if has_keys(table_with_joins) {
            bail!(Invalid, "a join with USING or NATURAL cannot have an alias; make it a subquery");
        }
    }
    let columns = columns_of(factor)?.into_iter();
    let shown = columns.filter(|it| it.name != fold_case(ROW_ID_COLUMN)).map(|column| {
        let table = column.relation.iter().flat_map(|table| table.to_vec());
        let words = Vec::from_iter(table.chain([column.name.clone()]).map(|word| exact(&word)));
        let value = match &words[..] {
            [name] => Expr::Identifier(name.clone()),
            _ => Expr::CompoundIdentifier(words),
        };
        Shown { name: column.name, value, is_key: false }
    });
    Ok(shown.collect())
}

fn in_joins(joined: &mut TableWithJoins, columns_of: ColumnsOf) -> Result<Vec<Shown>> {
    let mut left = in_table(&mut joined.relation, columns_of)?;
    for join in &mut joined.joins {
        let mut right = in_table(&mut join.relation, columns_of)?;
        let Some((on, kept)) = parts_of(&mut join.join_operator) else {
            bail!(Invalid, "this kind of join is not supported");
        };
        let names = match on {
            JoinConstraint::Using(names) => Vec::from_iter(names.iter().map(|name| {
                name.0.iter().filter_map(|it| it.as_ident()).map(|it| &it.value).join(".")
            })),
            JoinConstraint::Natural => {
                let names = left.iter().map(|column| column.name.clone());
                names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
            }
            _ => Vec::new(),
        };
        replace_keys(on, &[left.as_slice(), &right].concat());
        let (mut keys, mut equalities) = (Vec::new(), Vec::new());
        for name in names {
            let (a, b) = (take(&mut left, &name, "left")?, take(&mut right, &name, "right")?);
            equalities.push(binary(a.clone(), BinaryOperator::Eq, b.clone()));
            let value = match kept {
                Kept::Left | Kept::OnlyLeft => a,
                Kept::Right | Kept::OnlyRight => b,
                Kept::Both => either(a, b),
            };
            keys.push(Shown { name, value, is_key: true });
        }
        if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural) {
            let all = equalities.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b));
            *on = JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
        }
        left = match kept {
            Kept::OnlyLeft => [keys, left].concat(),
            Kept::OnlyRight => [keys, right].concat(),
            _ => [keys, left, right].concat(),
        };
    }
    Ok(left)
}

fn take(side: &mut Vec<Shown>, name: &str, which: &str) -> Result<Expr> {
    match side.iter().positions(|column| column.name == name).collect_vec()[..] {
        [place] => Ok(side.remove(place).value),
        [] => bail!(NotFound, "there is no column {name} on the {which} of the join"),
        _ => bail!(Invalid, "column {name} is ambiguous on the {which} of the join; use ON"),
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

/// `coalesce(a, b)`. It is flat after a chain of joins, where nesting would double the time to plan.
fn either(a: Expr, b: Expr) -> Expr {
    let when =
        |value: Expr| CaseWhen { condition: Expr::IsNotNull(value.clone().into()), result: value };
    let conditions = match a {
        Expr::Case { mut conditions, else_result, .. } => {
            conditions.extend(else_result.map(|last| when(*last)));
            conditions
        }
        first => vec![when(first)],
    };
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    Expr::Case { case_token, end_token, operand: None, conditions, else_result: Some(b.into()) }
}

fn expand(shown: &[Shown], options: &WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let excepted = options.opt_except.iter();
    let left_out = excepted
        .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements))
        .chain(excluded.iter().filter_map(|name| name.0.last()?.as_ident()))
        .collect_vec();
    let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items).collect_vec();
    for name in left_out.iter().copied().chain(replaced.iter().map(|it| &it.column_name)) {
        if !shown.iter().any(|column| column.name == name.value) {
            bail!(NotFound, "there is no column {}", name.value);
        }
    }
    let columns = shown.iter().filter(|column| !left_out.iter().any(|it| it.value == column.name));
    let items = columns.map(|column| {
        let new = replaced.iter().find(|it| it.column_name.value == column.name);
        new.map_or(column.item(), |new| SelectItem::ExprWithAlias {
            expr: new.expr.clone(),
            alias: exact(&column.name),
        })
    });
    Ok(items.collect())
}

/// The key of this name, unless another column has the name too.
fn key<'a>(shown: &'a [Shown], name: &str) -> Option<&'a Shown> {
    shown.iter().filter(|column| column.name == name).exactly_one().ok().filter(|it| it.is_key)
}

/// Subqueries are left alone, since a name may mean something else there.
fn replace_keys(syntax: &mut impl VisitMut, shown: &[Shown]) {
    struct Replacer<'a> {
        shown: &'a [Shown],
        depth: usize,
        lambda_parameters: Vec<String>,
    }
    impl VisitorMut for Replacer<'_> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let Expr::Lambda(lambda) = expr {
                self.lambda_parameters.extend(lambda.params.iter().map(|it| it.name.value.clone()));
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let Expr::Lambda(lambda) = expr {
                self.lambda_parameters.truncate(self.lambda_parameters.len() - lambda.params.len());
            } else if let (Expr::Identifier(word), 0) = (&*expr, self.depth)
                && !self.lambda_parameters.contains(&word.value)
                && let Some(key) = key(self.shown, &word.value)
            {
                *expr = key.value.clone();
            }
            ControlFlow::Continue(())
        }
    }
    let _ = syntax.visit(&mut Replacer { shown, depth: 0, lambda_parameters: Vec::new() });
}
