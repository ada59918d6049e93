//! SHOW and DESCRIBE.

use datafusion::sql::sqlparser::tokenizer::Token;
use skep_core::Result;

use super::ast::{Listed, Show};
use super::cursor::Cursor;

impl Cursor<'_> {
    pub(super) fn show(&mut self) -> Result<Show> {
        Ok(if self.take_any(&["DATABASES", "SCHEMAS"]) {
            Show::Databases { like: self.pattern()? }
        } else if self.take("TABLES") {
            let which = if self.take("DROPPED") { Listed::Dropped } else { Listed::All };
            self.show_tables(which)?
        } else if self.take("VIEWS") {
            self.show_tables(Listed::Views)?
        } else if self.take("PARTITIONS") {
            Show::Partitions { table: self.name()?, partition: self.partition_spec()? }
        } else if self.take("TBLPROPERTIES") {
            let (table, mut key) = (self.name()?, None);
            if self.take_token(&Token::LParen) {
                key = Some(self.key()?);
                self.expect_token(&Token::RParen)?;
            }
            Show::Properties { table, key }
        } else if self.take_any(&["CREATE TABLE", "CREATE VIEW"]) {
            Show::Create(self.name()?)
        } else if self.take_any(&["COLUMNS IN", "COLUMNS FROM"]) {
            Show::Columns(self.name()?)
        } else if self.take("SNAPSHOT") {
            Show::Snapshot(self.name()?)
        } else if self.take("TRANSACTIONS") {
            Show::Transactions
        } else if self.take("LOCKS") {
            Show::Locks { table: (!self.sees_end()).then(|| self.name()).transpose()? }
        } else if self.take("COMPACTIONS") {
            Show::Compactions
        } else {
            return Err(self.expected_keyword());
        })
    }

    fn show_tables(&mut self, which: Listed) -> Result<Show> {
        let database = self.take_any(&["IN", "FROM"]).then(|| self.database()).transpose()?;
        Ok(Show::Tables { database, like: self.pattern()?, which })
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.take("LIKE") || self.sees_string()).then(|| self.string()).transpose()
    }

    pub(super) fn describe(&mut self) -> Result<Show> {
        if self.take_before_name("HISTORY") {
            let table = self.name()?;
            let limit = self.take("LIMIT").then(|| self.number("a number of versions"));
            return Ok(Show::History { table, limit: limit.transpose()? });
        }
        for word in ["DETAIL", "FUNCTION"] {
            if self.take_before_name(word) {
                self.parser.prev_token();
                return Err(self.error_here(crate::errors::unsupported(format!("DESCRIBE {word}"))));
            }
        }
        if self.take_before_name("DATABASE") || self.take_before_name("SCHEMA") {
            return Ok(Show::Database {
                extended: self.take_before_name("EXTENDED"),
                name: self.database()?,
            });
        }
        if self.take_before_name("QUERY") || self.sees_query() {
            return Ok(Show::Query(self.query()?.into()));
        }
        self.take_before_name("TABLE");
        let extended = self.take_before_name("EXTENDED") || self.take_before_name("FORMATTED");
        let table = self.name()?;
        self.refuse(&["PARTITION"])?;
        Ok(Show::Table { table, extended })
    }
}
