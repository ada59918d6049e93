//! Runs one statement and prints its rows.

use std::fmt;

use skep::WriteResult;
use skep_sql::{Output, Rows, Session, Sql};

use super::lines::one_row_a_line;
use crate::failure::Failure;
use crate::interrupt;
use crate::messages::count;
use crate::output::{Format, Stdout, column_names};
use crate::progress::Progress;

/// What a statement came to. It prints as a few words for the user.
pub(crate) enum Outcome {
    Printed(u64),
    Changed(WriteResult),
    Done,
}

pub(crate) fn execute(session: &mut Session, sql: Sql, format: Format) -> Result<Outcome, Failure> {
    interrupt::check()?;
    let progress = Progress::of_statement(session.control());
    Ok(match session.sql(sql)? {
        Output::Rows(rows) => Outcome::Printed(print(rows, format, Stdout::after(progress))?),
        Output::Written(result) => Outcome::Changed(result),
        _ => Outcome::Done,
    })
}

fn print(mut rows: Rows, format: Format, out: Stdout) -> Result<u64, Failure> {
    let names = column_names(&rows.schema());
    // A query that fails before its first row prints no header.
    let first = rows.next().transpose()?;
    let (mut printer, mut printed) = (format.printer(names, out)?, 0);
    for batch in first.map(Ok).into_iter().chain(rows) {
        let batch = batch?;
        interrupt::check()?;
        let unfolded = if format == Format::Table { one_row_a_line(&batch)? } else { None };
        match unfolded {
            Some((columns, lines)) => printer.print(&columns, lines)?,
            None => printer.write(&batch)?,
        }
        printed += batch.num_rows() as u64;
    }
    printer.finish()?;
    Ok(printed)
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = match self {
            Self::Printed(rows) => return f.write_str(&count(*rows, "row")),
            Self::Done => return f.write_str("OK"),
            Self::Changed(result) => result,
        };
        let changes = [
            (result.rows_inserted, "inserted"),
            (result.rows_updated, "updated"),
            (result.rows_deleted, "deleted"),
        ];
        let changes = changes.into_iter().filter(|(rows, _)| *rows > 0);
        let changes =
            Vec::from_iter(changes.map(|(rows, verb)| format!("{} {verb}", count(rows, "row"))));
        if changes.is_empty() {
            f.write_str("0 rows changed")
        } else {
            f.write_str(&changes.join(", "))
        }
    }
}
