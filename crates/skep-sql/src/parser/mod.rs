//! Skep's own grammar of statements. Queries, expressions and types within them are `sqlparser`'s.

mod alter;
pub(crate) mod ast;
mod change;
mod create;
mod cursor;
mod dialect;
mod show;
mod tokens;
mod types;
mod versions;

use datafusion::sql::sqlparser::ast::{
    Expr, Query, SetExpr, TableAlias, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use skep::{CompactionKind, Isolation};
use skep_core::{Error, Result, error};

use self::ast::Statement;
use self::cursor::Cursor;
use self::dialect::HiveSpark;
pub(crate) use self::tokens::{CATALOG, Words};
pub(crate) use self::types::{CastTypes, quoted, type_text};
use crate::Sql;
use crate::errors::unsupported;
use crate::limits::MAX_NESTING;

/// Words worth completing in a shell.
#[rustfmt::skip]
pub const KEYWORDS: &[&str] = &[
    "ABORT", "ADD", "ALL", "ALTER", "ANALYZE", "AND", "ARRAY", "AS", "ASC", "BEGIN", "BETWEEN", "BIGINT",
    "BINARY", "BOOLEAN", "BUCKETS", "BY", "CASCADE", "CASE", "CAST", "CHAR", "CLUSTERED", "COLUMN",
    "COLUMNS", "COMMENT", "COMMIT", "COMPACT", "COMPACTIONS", "CREATE", "CROSS", "DATABASE", "DATABASES",
    "DATE", "DECIMAL", "DELETE", "DESC", "DESCRIBE", "DISTINCT", "DOUBLE", "DROP", "DROPPED", "ELSE", "END",
    "EXCEPT", "EXISTS", "EXPLAIN", "EXTENDED", "EXTERNAL", "FALSE", "FLOAT", "FROM", "FSCK", "FULL", "GROUP",
    "HAVING", "HISTORY", "IF", "IN", "INNER", "INSERT", "INT", "INTERSECT", "INTERVAL", "INTO", "IS", "JOIN", "LEFT",
    "LIKE", "LIMIT", "LOCATION", "LOCKS", "MAP", "MATCHED", "MERGE", "MSCK", "NOT", "NULL", "OFFSET", "ON",
    "OPTIMIZE", "OPTIONS", "OR", "ORC", "ORDER", "OUTER", "OVER", "OVERWRITE", "PARQUET", "PARTITION",
    "PARTITIONED", "PARTITIONS", "PURGE", "REFRESH", "RENAME", "REPAIR", "REPLACE", "RESTORE", "RETAIN", "RIGHT",
    "ROLLBACK", "SELECT", "SERIALIZABLE", "SET", "SHOW", "SMALLINT", "SNAPSHOT", "SOURCE", "STORED", "STRING", "STRUCT",
    "TABLE", "TABLES", "TBLPROPERTIES", "THEN", "TIMESTAMP", "TINYINT", "TRANSACTIONS", "TRUE", "TRUNCATE",
    "UNDROP", "UNION", "UNSET", "UPDATE", "USE", "USING", "VACUUM", "VALUES", "VARCHAR", "VERSION", "VIEW", "WHEN",
    "WHERE", "WITH",
];

fn too_deep() -> Error {
    error!(
        Invalid,
        "the statement is nested too deeply; nesting is limited to {MAX_NESTING} levels"
    )
}

/// Parses exactly one statement, which may end in a semicolon.
pub(crate) fn parse(sql: &Sql) -> Result<(Statement, Words)> {
    parse_with(sql, |cursor| {
        cursor.statement().and_then(|statement| cursor.end().map(|()| statement))
    })
}

/// Parses exactly one expression.
pub(crate) fn parse_expression(sql: &Sql) -> Result<(Expr, Words)> {
    parse_with(sql, |cursor| match cursor.expr()? {
        expr if cursor.sees_token(&Token::EOF) => Ok(expr),
        _ => Err(cursor.expected("the end of the expression")),
    })
}

fn parse_with<T>(sql: &Sql, grammar: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<(T, Words)> {
    let dialect = HiveSpark::for_text(sql.text());
    let (mut tokens, words) = tokens::tokenize(sql, &dialect)?;
    versions::respell(&mut tokens);
    let parser = Parser::new(&dialect)
        .with_recursion_limit(8 * MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let mut cursor = Cursor { parser, sql, words: &words, tried: Default::default() };
    let parsed = grammar(&mut cursor);
    if dialect.gave_up() {
        return Err(too_deep());
    }
    Ok((parsed?, words))
}

/// `SELECT * FROM` the table.
pub(crate) fn select_all_from(mut table: TableFactor) -> Result<Box<Query>> {
    if let TableFactor::Derived { alias: alias @ None, .. } = &mut table {
        *alias = Some(TableAlias {
            explicit: true,
            name: "source".into(),
            columns: Vec::new(),
            at: None,
        });
    }
    let dialect = HiveSpark::for_text("");
    let template =
        Parser::new(&dialect).try_with_sql("SELECT * FROM t").and_then(|mut it| it.parse_query());
    let mut query = template.map_err(|why| error!(Invalid, "{why}"))?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = vec![TableWithJoins { relation: table, joins: Vec::new() }];
    }
    Ok(query)
}

impl Cursor<'_> {
    fn end(&mut self) -> Result<()> {
        if !self.sees_end() {
            return Err(self.expected("the end of the statement"));
        }
        while self.take_token(&Token::SemiColon) {}
        if !self.sees_end() {
            return Err(self.error_here(error!(Invalid, "only one statement can be run at a time")));
        }
        Ok(())
    }

    fn sees_query(&self) -> bool {
        ["SELECT", "VALUES", "WITH", "FROM"].iter().any(|word| self.sees(word))
            || self.sees_token(&Token::LParen)
    }

    fn statement(&mut self) -> Result<Statement> {
        self.refuse(&["LOAD DATA", "ANALYZE", "GRANT", "REVOKE", "SAVEPOINT"])?;
        self.refuse(&[
            "LOCK", "UNLOCK", "CACHE", "UNCACHE", "COPY", "IMPORT", "EXPORT", "PREPARE", "CALL",
        ])?;
        if self.sees("WITH") && self.sees_change_after_with() {
            self.with_then_insert()
        } else if self.sees_query() {
            let query = self.query();
            if self.sees("INTO") || self.sees("OVERWRITE") {
                return Err(self.error_here(unsupported("FROM before INSERT")));
            }
            Ok(Statement::Query(query?.into()))
        } else if self.take("INSERT") {
            Ok(Statement::Insert(self.insert()?.into()))
        } else if self.take("UPDATE") {
            self.update()
        } else if self.take("DELETE") {
            self.delete()
        } else if self.take("MERGE") {
            self.merge()
        } else if self.take("CREATE") {
            self.create()
        } else if self.take("ALTER") {
            self.alter()
        } else if self.take("DROP") {
            self.drop()
        } else if self.take("SHOW") {
            self.show().map(Statement::Show)
        } else if self.take_any(&["DESCRIBE", "DESC"]) {
            self.describe().map(Statement::Show)
        } else if self.take("EXPLAIN") {
            self.explain()
        } else {
            self.short_statement()
        }
    }

    fn short_statement(&mut self) -> Result<Statement> {
        Ok(if self.take("UNDROP") {
            self.expect("TABLE")?;
            Statement::Undrop(self.name()?)
        } else if self.take("TRUNCATE") {
            self.take_before_name("TABLE");
            Statement::Truncate { table: self.name()?, partition: self.partition_spec()? }
        } else if self.take("USE") {
            let _ = self.take_before_name("DATABASE") || self.take_before_name("SCHEMA");
            Statement::Use(self.database()?)
        } else if self.take("SET") {
            self.set()?
        } else if self.take_any(&["BEGIN", "START TRANSACTION"]) {
            self.take_any(&["TRANSACTION", "WORK"]);
            self.refuse(&["READ ONLY"])?;
            if !self.take("ISOLATION LEVEL") {
                return Ok(Statement::Begin(Isolation::Snapshot));
            }
            self.refuse(&["READ COMMITTED", "READ UNCOMMITTED", "REPEATABLE READ"])?;
            if self.take("SNAPSHOT") {
                Statement::Begin(Isolation::Snapshot)
            } else if self.take("SERIALIZABLE") {
                Statement::Begin(Isolation::Serializable)
            } else {
                return Err(self.expected_keyword());
            }
        } else if self.take("COMMIT") {
            self.take_any(&["TRANSACTION", "WORK"]);
            Statement::Commit
        } else if self.take("ROLLBACK") {
            self.take_any(&["TRANSACTION", "WORK"]);
            Statement::Rollback
        } else if self.take("ABORT") {
            self.expect("TRANSACTIONS")?;
            let mut ids = Vec::new();
            while ids.is_empty() || self.take_token(&Token::Comma) || !self.sees_end() {
                ids.push(self.number("a transaction's id")?);
            }
            Statement::Abort(ids)
        } else if self.take("OPTIMIZE") {
            self.take_before_name("TABLE");
            let (table, partition) = (self.name()?, self.partition_spec()?);
            self.refuse(&["ZORDER BY", "WHERE", "FULL"])?;
            Statement::Compact { table, partition, kind: CompactionKind::Major, wait: true }
        } else if self.take("RESTORE") {
            self.restore()?
        } else if self.take("VACUUM") {
            self.vacuum()?
        } else if self.take("FSCK") {
            self.expect("REPAIR TABLE")?;
            Statement::Fsck { table: self.name()?, dry_run: self.take("DRY RUN") }
        } else if self.take("REFRESH") {
            self.take_before_name("TABLE");
            Statement::Refresh(self.name()?)
        } else if self.take_any(&["MSCK REPAIR TABLE", "REPAIR TABLE"]) {
            let table = self.name()?;
            self.take_any(&["ADD PARTITIONS", "SYNC PARTITIONS"]);
            self.refuse(&["DROP PARTITIONS"])?;
            Statement::RepairPartitions(table)
        } else {
            self.tried.1.extend(["SELECT", "WITH", "VALUES"]);
            return Err(self.expected("a statement"));
        })
    }

    fn explain(&mut self) -> Result<Statement> {
        let analyze = self.take("ANALYZE");
        self.refuse(&["EXPLAIN", "EXTENDED", "FORMATTED", "VERBOSE", "FORMAT", "COST", "CODEGEN"])?;
        let span = self.span();
        match self.statement()? {
            Statement::Insert(_) | Statement::Change(_) if analyze => Err(self.sql.point_at(
                span,
                error!(
                    Invalid,
                    "EXPLAIN ANALYZE runs only queries, since it would make the change"
                ),
            )),
            statement @ (Statement::Query(_) | Statement::Insert(_) | Statement::Change(_)) => {
                Ok(Statement::Explain { analyze, statement: statement.into() })
            }
            _ => Err(self.sql.point_at(
                span,
                error!(Invalid, "EXPLAIN takes a query, INSERT, UPDATE, DELETE or MERGE"),
            )),
        }
    }

    fn drop(&mut self) -> Result<Statement> {
        if self.take_any(&["DATABASE", "SCHEMA"]) {
            let (if_exists, name) = (self.take("IF EXISTS"), self.database()?);
            let cascade = !self.take("RESTRICT") && self.take("CASCADE");
            return Ok(Statement::DropDatabase { name, if_exists, cascade });
        }
        let is_view = self.take("VIEW");
        if !is_view && !self.take("TABLE") {
            return Err(self.expected_keyword());
        }
        let (if_exists, name) = (self.take("IF EXISTS"), self.name()?);
        self.refuse(&["CASCADE"])?;
        Ok(Statement::Drop { name, is_view, if_exists, purge: !is_view && self.take("PURGE") })
    }

    fn vacuum(&mut self) -> Result<Statement> {
        const HOUR: f64 = 3_600_000.0;
        let (table, mut retain) = (self.name()?, None);
        if self.take("RETAIN") {
            retain = Some((self.number::<f64>("a number of hours")? * HOUR) as u64);
            if !self.take_any(&["HOURS", "HOUR"]) {
                return Err(self.expected("HOURS"));
            }
        }
        Ok(Statement::Vacuum { table, retain, dry_run: self.take("DRY RUN") })
    }

    fn set(&mut self) -> Result<Statement> {
        let key = self.key()?;
        self.expect_token(&Token::Eq)?;
        if self.sees_string() {
            return Ok(Statement::Set { key, value: self.string()? });
        }
        let start = self.span().start;
        while !self.sees_end() {
            self.parser.advance_token();
        }
        Ok(Statement::Set { key, value: self.text_since(start).into() })
    }
}
