//! `skep adopt`: taking over Hive's tables where they lie.

mod flags;
mod report;

use std::fs;
use std::io::Write;
use std::path::Path;

use skep::internals::{self, Plan};
use skep::{AdoptOptions, Error, ErrorKind, Options, Result, Warehouse};
use skep_catalog::parse_database_name;
use skep_core::{TableName, bail, error};
use skep_hms::{HiveTable, Hold, hold_table, table_names};
use tempfile::{NamedTempFile, TempDir};

pub(crate) use self::flags::{Adopt, mapping};
use self::report::{Outcome, Report};
use crate::failure::Failure;
use crate::messages;
use crate::progress::Progress;
use crate::settings::Settings;
use crate::table_name;

/// Work on one table that a metastore has described.
type Step<'a> = &'a mut dyn FnMut(HiveTable, &Hold) -> Result<Outcome>;

impl Adopt {
    pub(crate) fn run(self, settings: &Settings) -> Result<(), Failure> {
        let (options, dir) = (self.options(), self.dir());
        let is_described = self.metastore.is_some() || self.plan.is_some();
        if self.table.is_none() && dir.is_some() || !is_described && dir.is_none() {
            return Err(Failure::Usage("give both the table's directory and --table".into()));
        }
        if let (Some(file), Some(uri)) = (&self.save_plan, &self.metastore) {
            return self.save_plan(uri, file, &options);
        }
        let name = self.table.as_deref().map(table_name::parse).transpose()?;
        let plan = self.plan.as_deref().map(|file| self.read_plan(file)).transpose()?;
        let (warehouse, _scratch) = self.warehouse(settings)?;
        let connection = internals::connection(&warehouse)?;
        let adopt = |table: &HiveTable, hold: Option<&Hold>| {
            let name = name.clone().unwrap_or_else(|| table.name.clone());
            let _progress = Progress::saying("reading every file of the table");
            let options =
                dir.iter().fold(options.clone(), |it, dir| it.map_location(&table.location, dir));
            let adoption = connection.adopt_once(table, hold, name, &options)?;
            Ok(adoption.map_or(Outcome::AdoptedBefore, Outcome::Adopted))
        };
        let mut report = Report::new(self.format, self.dry_run);
        if let Some(plan) = plan {
            for table in &plan.tables {
                report.add(name.as_ref().unwrap_or(&table.name), adopt(table, None));
            }
        } else if let Some(uri) = &self.metastore {
            self.each_table(uri, &mut report, &mut |table, hold| adopt(&table, Some(hold)))?;
        } else if let (Some(dir), Some(name)) = (dir, &name) {
            let _progress = Progress::saying("reading every file of the table");
            let adoption = warehouse.adopt(dir, &name.to_string(), options.clone())?;
            report.add(name, Ok(Outcome::Adopted(adoption)));
        }
        report.finish()
    }

    /// A dry run creates no warehouse, so where there is none it has an empty one of its own.
    fn warehouse(&self, settings: &Settings) -> Result<(Warehouse, Option<TempDir>)> {
        if !self.dry_run {
            return Ok((settings.writable_warehouse(true)?, None));
        }
        match settings.existing_warehouse() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let scratch = tempfile::tempdir()?;
                Ok((Options::new().background_compaction(false).connect(&scratch)?, Some(scratch)))
            }
            existing => Ok((existing?, None)),
        }
    }

    /// The table that the arguments name in the metastore or the plan.
    fn source_name(&self) -> Result<Option<TableName>> {
        let source = self.source.as_deref().filter(|_| self.dir().is_none());
        source.or(self.table.as_deref()).map(table_name::parse).transpose()
    }

    /// Takes a step for each table that the arguments name. With one table, its failure is the command's.
    fn each_table(&self, uri: &str, report: &mut Report, step: Step<'_>) -> Result<(), Failure> {
        let Some(database) = self.database.as_deref().map(parse_database_name).transpose()? else {
            let usage = || Failure::Usage("give a table's name, or --database".into());
            let name = self.source_name()?.ok_or_else(usage)?;
            let view = || error!(Invalid, "{name} is a view, and has no files");
            let held = hold_table(uri, &name).map_err(|why| with_advice(why, uri, &name));
            let (table, hold) = held?.ok_or_else(view)?;
            let outcome = step(table, &hold)?;
            let own = self.table.as_deref().map(table_name::parse).transpose()?;
            report.add(&own.unwrap_or(name), Ok(outcome));
            return Ok(());
        };
        let mut lost = None;
        for table in table_names(uri, &database)? {
            let name = TableName { database: database.clone(), table };
            // A metastore that has stopped answering is not waited for again and again.
            let held = lost.clone().map_or_else(|| hold_table(uri, &name), Err);
            lost = held.as_ref().err().filter(|error| error.kind() == ErrorKind::Io).cloned();
            let outcome = held.and_then(|held| match held {
                Some((table, hold)) => step(table, &hold),
                None => Ok(Outcome::View),
            });
            report.add(&name, outcome);
        }
        Ok(())
    }

    fn save_plan(&self, uri: &str, file: &Path, options: &AdoptOptions) -> Result<(), Failure> {
        let failed = |why| error!(Io, "cannot write {}: {why}", file.display());
        let folder =
            file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut draft = NamedTempFile::new_in(folder).map_err(failed)?;
        let storage = internals::storage(&Options::new())?;
        let (mut plan, mut report) = (Plan::default(), Report::new(self.format, false));
        self.each_table(uri, &mut report, &mut |table, hold| {
            let write_ids = table.valid_write_ids.clone();
            plan.add(table, hold, &*storage, options)
                .map(|is_listed| Outcome::Planned { write_ids, is_listed })
        })?;
        // An earlier plan is worth more than an empty one.
        if !plan.tables.is_empty() || !report.has_failures() {
            draft
                .write_all(&plan.encode()?)
                .and_then(|()| draft.as_file().sync_all())
                .map_err(failed)?;
            draft.persist(file).map_err(|why| failed(why.error))?;
            messages::status(format!("saved {}", file.display()));
        }
        report.finish()
    }

    /// With only the tables that the arguments name, if they name any.
    fn read_plan(&self, file: &Path) -> Result<Plan> {
        let bytes =
            fs::read(file).map_err(|why| error!(Io, "cannot read {}: {why}", file.display()))?;
        let mut plan = Plan::decode(&bytes).map_err(|why| why.context(file.display()))?;
        let is_renamed = (self.source.is_none() || self.dir().is_some()) && plan.tables.len() == 1;
        if let Some(name) = self.source_name()?.filter(|_| !is_renamed) {
            plan.tables.retain(|table| table.name.folded() == name.folded());
            if plan.tables.is_empty() {
                bail!(NotFound, "{} has no table {name}", file.display());
            }
        }
        Ok(plan)
    }
}

/// For a table that is not found, in case a database was meant.
fn with_advice(error: Error, uri: &str, name: &TableName) -> Error {
    match error.kind() == ErrorKind::NotFound && table_names(uri, &name.table).is_ok() {
        true => error!(NotFound, "{error}; for the database, give --database {}", name.table),
        false => error,
    }
}
