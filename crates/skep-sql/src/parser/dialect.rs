//! What `sqlparser` accepts in queries, expressions and types.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

/// The parser backtracks, and some nestings would have it do so for an exponential time.
const STEPS_PER_BYTE: usize = 20;

#[derive(Debug)]
pub(super) struct HiveSpark {
    steps_left: Cell<usize>,
}

impl HiveSpark {
    pub(super) fn for_text(text: &str) -> Self {
        Self {
            steps_left: Cell::new(10_000 + text.len().min(100_000) * STEPS_PER_BYTE + text.len()),
        }
    }

    pub(super) fn gave_up(&self) -> bool {
        self.steps_left.get() == 0
    }
}

macro_rules! supports {
    ($($feature:ident),+ $(,)?) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )+};
}

impl Dialect for HiveSpark {
    /// Much of the grammar is switched on by the dialect's type, not by its methods.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        matches!(c, '"' | '`')
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps_left.set(self.steps_left.get().saturating_sub(1));
        self.gave_up().then_some(Err(ParserError::RecursionLimitExceeded))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        // sqlparser takes all the rest for the right side, an AND included.
        type Test = fn(Box<Expr>, Box<Expr>) -> Expr;
        let tests: [(&[Keyword], Test); 2] = [
            (&[IS, DISTINCT, FROM], Expr::IsDistinctFrom),
            (&[IS, NOT, DISTINCT, FROM], Expr::IsNotDistinctFrom),
        ];
        if let Some((_, test)) = tests.into_iter().find(|(words, _)| parser.parse_keywords(words)) {
            let right = parser.parse_subexpr(precedence);
            return Some(right.map(|right| test(left.clone().into(), right.into())));
        }
        parser.parse_keyword(Keyword::DIV).then(|| {
            let right = Box::new(parser.parse_subexpr(precedence)?);
            Ok(Expr::BinaryOp {
                left: Box::new(left.clone()),
                op: BinaryOperator::MyIntegerDivide,
                right,
            })
        })
    }

    supports! {
        supports_array_typedef_with_brackets,
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_dictionary_syntax,
        supports_extract_comma_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_left_associative_joins_without_parens,
        supports_limit_comma,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_parens_around_table_factor,
        supports_pipe_operator,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_replace,
        supports_string_literal_backslash_escape,
        supports_struct_literal,
        supports_table_versioning,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    }
}
