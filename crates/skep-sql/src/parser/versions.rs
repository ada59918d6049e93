//! The ways to name an earlier version of a table, and RESTORE.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use skep_core::Result;

use super::ast::Statement;
use super::cursor::Cursor;

/// Turns Spark's and Hive's `[FOR] SYSTEM_VERSION AS OF` and its like into the two forms that the
/// grammar has, and lets the words of other databases' forms stay names.
pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let mut dropped = Vec::new();
    for at in 0..tokens.len() {
        let word = |at: usize| match tokens.get(at).map(|it| &it.token) {
            Some(Token::Word(word)) if word.quote_style.is_none() => word.value.as_str(),
            _ => "",
        };
        let is_as_of = word(at + 1) == "as" && word(at + 2) == "of";
        let keyword = match word(at) {
            "version" | "system_version" if is_as_of => Keyword::VERSION,
            "timestamp" | "system_time" if is_as_of => Keyword::TIMESTAMP,
            "before" | "changes" => Keyword::NoKeyword,
            "at" if word(at + 1) != "time" => Keyword::NoKeyword,
            _ => continue,
        };
        if keyword != Keyword::NoKeyword {
            dropped.extend(at.checked_sub(1).filter(|before| word(*before) == "for"));
        }
        if let Token::Word(word) = &mut tokens[at].token {
            word.keyword = keyword;
        }
        // Spark takes a version in quotes too.
        if let (Keyword::VERSION, Some(next)) = (keyword, tokens.get_mut(at + 3))
            && let Token::SingleQuotedString(digits) = &next.token
            && digits.parse::<u64>().is_ok()
        {
            next.token = Token::Number(digits.clone(), false);
        }
    }
    let mut places = 0..;
    tokens.retain(|_| places.next().is_some_and(|at| dropped.binary_search(&at).is_err()));
}

impl Cursor<'_> {
    pub(super) fn restore(&mut self) -> Result<Statement> {
        self.take_before_name("TABLE");
        let table = self.name()?;
        self.take("TO");
        match self.with(Parser::maybe_parse_table_version)? {
            Some(version) => Ok(Statement::Restore { table, version: version.into() }),
            None => Err(self.expected("VERSION AS OF or TIMESTAMP AS OF")),
        }
    }
}
