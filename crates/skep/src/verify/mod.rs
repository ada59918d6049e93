//! Checking every checksum, and that records and files agree. It changes nothing and takes no lock.

mod rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_catalog::parse_table_name;
use skep_core::{
    DirEntry, Error, ErrorKind, Result, TableDef, TableId, TableKind, TableName, bail, join,
};
use skep_layout::{DELTA_LOG_DIR, HIDDEN_DIR, TableDir, Title, markers};
use skep_storage::open_entry;
use skep_txn::{Holding, KnownDir};

use crate::Warehouse;
use crate::connection::Connection;
use crate::holdings::read_through;

/// What [`Warehouse::verify`] looked at and found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The number of tables.
    pub tables: u64,
    /// The number of their data files.
    pub files: u64,
    /// The size of those.
    pub bytes: u64,
    /// All that is wrong. Empty if the warehouse is sound.
    pub findings: Vec<Damage>,
}

/// One thing that is wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// How it is wrong.
    pub kind: DamageKind,
    /// The absolute path of the file or directory.
    pub path: String,
    /// The table that it concerns, if it is one in particular.
    pub table: Option<String>,
    /// What is wrong and what can be done, as a sentence for the user.
    pub detail: String,
}

/// The ways in which something can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DamageKind {
    /// It is not there.
    Missing,
    /// It has another size or other bytes than were written.
    Altered,
    /// The system refuses or fails to read it, or a plain table's file does not decode.
    Unreadable,
    /// Its checksums hold, but it contradicts another record or file.
    Inconsistent,
}

impl std::fmt::Display for DamageKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Missing => "missing",
            Self::Altered => "altered",
            Self::Unreadable => "unreadable",
            Self::Inconsistent => "inconsistent",
        })
    }
}

impl Warehouse {
    /// Reads the metastore's records and every table's files, history included, and checks their
    /// checksums and invariants. Damage is a finding and not an error. Others may write meanwhile.
    pub fn verify(&self) -> Result<Verification> {
        self.link.connection()?.verify(None)
    }

    /// As [`verify`](Self::verify), for one table.
    pub fn verify_table(&self, name: &str) -> Result<Verification> {
        let connection = self.link.connection()?;
        let table = connection.metastore.find_table(None, parse_table_name(name)?)?;
        if table.kind == TableKind::View {
            bail!(Invalid, "{} is a view, and has no files", table.name);
        }
        connection.verify(Some(table.id))
    }
}

impl Connection {
    fn verify(self: &Arc<Self>, only: Option<TableId>) -> Result<Verification> {
        let mut report = Verification::default();
        let metastore = self.dir.path_of(&join(HIDDEN_DIR, "metastore"));
        let mut in_metastore = |kind, table: Option<TableName>, error: Error| {
            let (path, table) = (metastore.clone(), table.map(|name| name.to_string()));
            report.findings.push(Damage { kind, path, table, detail: error.to_string() });
        };
        let (pin, image) = match self.hold(only) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                in_metastore(DamageKind::Altered, None, error);
                return Ok(report);
            }
            held => held?,
        };
        for (table, error) in image.contradictions() {
            in_metastore(DamageKind::Inconsistent, Some(table), error);
        }
        // Dropping is one of the cures for a damaged table, so the trash is not looked at.
        let holdings = image.holdings().into_iter();
        for held in holdings.filter(|held| !held.is_dropped && held.table.kind != TableKind::View) {
            let (table, dir) = (&*held.table, self.dir.table(&held.table.location));
            let mut check = TableCheck { connection: self, table, dir, report: &mut report };
            if let Err(error) = check.run(&held) {
                check.found(DamageKind::Unreadable, "", error);
            }
            report.tables += 1;
        }
        pin.check().map(|()| report)
    }
}

struct TableCheck<'a> {
    connection: &'a Connection,
    table: &'a TableDef,
    dir: TableDir,
    report: &'a mut Verification,
}

impl TableCheck<'_> {
    fn found(&mut self, kind: DamageKind, relative: &str, detail: impl std::fmt::Display) {
        let (path, table) = (self.dir.path_of(relative), Some(self.table.name.to_string()));
        self.report.findings.push(Damage { kind, path, table, detail: detail.to_string() });
    }

    fn missing_or_altered(&self, relative: &str) -> Result<DamageKind> {
        let exists = self.dir.storage().exists(&self.dir.path_of(relative))?;
        Ok(if exists { DamageKind::Altered } else { DamageKind::Missing })
    }

    fn run(&mut self, held: &Holding) -> Result<()> {
        if !self.dir.exists()? {
            self.found(DamageKind::Missing, "", self.dir.missing_table(&self.table.name));
            return Ok(());
        }
        if self.table.is_foreign() {
            return self.read_foreign();
        }
        if self.table.kind == TableKind::Plain {
            return self.read_plain();
        }
        self.check_owner()?;
        let mut unreadable = BTreeSet::new();
        for known in &held.dirs {
            if !self.check_files(known) && !known.is_replaced {
                unreadable.insert(&known.partition);
            }
        }
        for snapshot in held.partitions() {
            let partition = &snapshot.partitions[0];
            if !unreadable.contains(&partition.path) {
                partition
                    .dirs
                    .iter()
                    .try_for_each(|dir| self.check_markers(&partition.path, dir))?;
                self.read_partition(&snapshot);
            }
        }
        if self.table.is_delta
            && let Some(damage) = skep_delta::check_log(&self.dir)?
        {
            self.found(DamageKind::Altered, DELTA_LOG_DIR, damage);
        }
        Ok(())
    }

    fn check_owner(&mut self) -> Result<()> {
        let (table, owner) = (self.table, join(HIDDEN_DIR, "owner"));
        let cure = "ALTER TABLE … SET LOCATION";
        match self.connection.dir.title_to(table.id, &table.location, table.ownership)? {
            Title::Ours | Title::Linked => {}
            // That is as it should be in a copy.
            Title::Theirs(_, warehouse) => log::warn!(
                "{} says that {} is the warehouse's at {warehouse}, so it can only be read; {cure} claims it",
                self.dir.path_of(&owner),
                table.name
            ),
            Title::Unclaimed | Title::Unfinished => {
                let detail = format!("it says whose the folder is; {cure} writes it again");
                self.found(self.missing_or_altered(&owner)?, &owner, detail);
            }
        }
        Ok(())
    }

    /// Says whether all the directory's files are as they were committed.
    fn check_files(&mut self, known: &KnownDir) -> bool {
        let before = self.report.findings.len();
        for (place, file) in known.files() {
            self.report.files += 1;
            self.report.bytes += file.checksums.size;
            let path = self.dir.path_of(place.path());
            let opened = open_entry(&**self.dir.storage(), &path, file);
            let Err(error) = opened.and_then(|file| read_through(&*file, |_| Ok(()))) else {
                continue;
            };
            let why = error.to_string().replace(&path, "it");
            let why =
                if known.is_replaced { format!("{why} (only history needs it)") } else { why };
            let (kind, cure) = match self.missing_or_altered(place.path()) {
                Ok(DamageKind::Missing) => {
                    (DamageKind::Missing, "; restore it, or run FSCK REPAIR TABLE")
                }
                _ if error.kind() == ErrorKind::Io => (DamageKind::Unreadable, ""),
                _ => (DamageKind::Altered, "; restore it, or remove it and run FSCK REPAIR TABLE"),
            };
            self.found(kind, place.path(), format!("{why}{cure}"));
        }
        self.report.findings.len() == before
    }

    fn check_markers(&mut self, partition: &str, dir: &DirEntry) -> Result<()> {
        for (path, _) in markers::damaged(&self.dir, partition, dir)? {
            let detail = "Hive needs it and Skep does not; FSCK REPAIR TABLE writes it again";
            self.found(self.missing_or_altered(&path)?, &path, detail);
        }
        Ok(())
    }
}
