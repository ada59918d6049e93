//! What became of each table: a line on standard error as it happens, and a row at the end.

use indicatif::HumanBytes;
use skep::arrow::array::{StringArray, UInt64Array};
use skep::{Adoption, Result};
use skep_core::TableName;

use crate::failure::Failure;
use crate::messages::{self, count};
use crate::output::{Format, column};

pub(super) enum Outcome {
    Adopted(Adoption),
    AdoptedBefore,
    /// With whether its files could be listed.
    Planned {
        write_ids: String,
        is_listed: bool,
    },
    View,
}

struct Row {
    table: String,
    status: &'static str,
    adoption: Option<Adoption>,
    detail: String,
}

const FAILED: &str = "failed";

pub(super) struct Report {
    format: Format,
    is_dry_run: bool,
    rows: Vec<Row>,
}

impl Report {
    pub(super) fn new(format: Format, is_dry_run: bool) -> Self {
        Self { format, is_dry_run, rows: Vec::new() }
    }

    pub(super) fn add(&mut self, name: &TableName, outcome: Result<Outcome>) {
        let (status, detail, adoption) = match outcome {
            Ok(Outcome::Adopted(adoption)) => {
                let status = if self.is_dry_run { "would adopt" } else { "adopted" };
                adoption.notes.iter().for_each(|note| messages::note(format!("{name}: {note}")));
                messages::status(format!(
                    "{status} {} as {name}: {} in {} ({}); write ids go on from {}",
                    adoption.location,
                    count(adoption.rows, "row"),
                    count(adoption.files, "file"),
                    HumanBytes(adoption.bytes),
                    adoption.last_write_id + 1
                ));
                (status, adoption.description.clone(), Some(adoption))
            }
            Ok(Outcome::AdoptedBefore) => ("already adopted", String::new(), None),
            Ok(Outcome::Planned { write_ids, is_listed }) => {
                let snapshot = if write_ids.is_empty() { "no transactions" } else { &write_ids };
                let files = if is_listed { "are listed" } else { "cannot be listed from here" };
                ("planned", format!("{snapshot}; its files {files}"), None)
            }
            Ok(Outcome::View) => ("skipped", "it is a view, and has no files".into(), None),
            Err(error) => {
                messages::error(error.clone().context(name));
                (FAILED, error.to_string(), None)
            }
        };
        self.rows.push(Row { table: name.to_string(), status, adoption, detail });
    }

    pub(super) fn has_failures(&self) -> bool {
        self.rows.iter().any(|row| row.status == FAILED)
    }

    pub(super) fn finish(self) -> Result<(), Failure> {
        let rows = &self.rows;
        let number = |of: fn(&Adoption) -> u64| {
            column::<UInt64Array, _, _>(rows, |row| row.adoption.as_ref().map(of))
        };
        let printed = self.format.print(vec![
            ("table", column::<StringArray, _, _>(rows, |row| Some(&row.table))),
            ("status", column::<StringArray, _, _>(rows, |row| Some(row.status))),
            ("partitions", number(|it| it.partitions)),
            ("files", number(|it| it.files)),
            ("rows", number(|it| it.rows)),
            ("size_bytes", number(|it| it.bytes)),
            ("detail", column::<StringArray, _, _>(rows, |row| Some(&row.detail))),
        ]);
        // The failures stand, however few of them were read.
        if self.has_failures() { Err(Failure::Reported) } else { Ok(printed?) }
    }
}
