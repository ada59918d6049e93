//! Which table may have which directory, and the paths that the warehouse has notes on.

use serde::{Deserialize, Serialize};
use skep_core::{
    Millis, Ownership, Result, TableDef, TableId, TableKind, TableName, TxnId, WriteId, bail,
    overlap,
};

use crate::Manager;
use crate::state::State;
use crate::store::{Key, Space};
use crate::table::{Table, TableCounters, TableRecord};

/// What Skep may do in a table's directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tenure {
    /// Anything.
    Managed,
    /// Write base and delta directories, and remove those.
    External,
    /// Read the user's files.
    Plain,
    /// Nothing: the table is a view.
    None,
}

/// Where a table's files are. The cleaner needs it even if the table never gets a definition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// Its directory.
    pub location: String,
    /// Its rights there.
    pub tenure: Tenure,
    /// Whether dropping an external table removes its files.
    pub purges: bool,
    /// Whether the files that it adopted may be removed.
    pub cleans_adopted: bool,
    /// The names of its partition columns, and of those that it had before being replaced.
    pub layouts: Vec<Vec<String>>,
}

impl Site {
    /// The site of a table that has only ever had this definition.
    pub fn of(table: &TableDef) -> Self {
        let tenure = match (table.kind, table.ownership) {
            (TableKind::View, _) => Tenure::None,
            (TableKind::Plain, _) => Tenure::Plain,
            (_, Ownership::Managed) => Tenure::Managed,
            (_, Ownership::External) => Tenure::External,
        };
        let settings = table.settings().ok();
        Self {
            location: table.location.clone(),
            tenure,
            purges: settings.as_ref().is_some_and(|settings| settings.purge),
            cleans_adopted: settings.is_some_and(|settings| settings.cleans_adopted),
            layouts: vec![table.partition_columns().map(|column| column.name.clone()).collect()],
        }
    }

    /// Whether the two could harm each other's files if their directories overlapped.
    pub fn excludes(&self, other: &Self) -> bool {
        let only_reads = |site: &Self| site.tenure == Tenure::Plain && !site.purges;
        self.tenure != Tenure::None
            && other.tenure != Tenure::None
            && !(only_reads(self) && only_reads(other))
    }
}

/// A directory that a table has, or keeps for its readers after being dropped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tenancy {
    /// The table.
    pub table: TableId,
    /// Its last name. `None` while it is being created.
    pub name: Option<TableName>,
    /// The directory.
    pub site: Site,
    /// Whether the table has been dropped.
    pub is_dropped: bool,
}

impl std::fmt::Display for Tenancy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.name, self.is_dropped) {
            (Some(name), false) => write!(f, "the table {name}"),
            (Some(name), true) => write!(f, "the dropped table {name}, which is still in use"),
            (None, _) => f.write_str("a table that is being created"),
        }
    }
}

/// What `skep audit` remembers about a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// A table's files were left there at that time.
    Left(TableName, Millis),
    /// The user does not want to hear of it.
    Ignored,
}

fn note_key(location: &str) -> Key {
    Space::Note.key().text(location)
}

impl Manager {
    /// Takes an id and a directory for a table that the transaction creates, with write ids above
    /// `last_write_id`. This is durable, so the cleaner finds the directory if the transaction never
    /// commits. `AlreadyExists` if the directory overlaps another table's.
    pub fn reserve_table(&self, txn: TxnId, site: Site, last_write_id: WriteId) -> Result<TableId> {
        crate::ranges::check_adopted(last_write_id)?;
        self.run_synced(|state| {
            let id = TableId(state.counters.table + 1);
            state.check_site(id, &site)?;
            let table =
                Table::new(TableRecord::new(id, site, txn), TableCounters::new(id, last_write_id))?;
            state.update_txn(txn, |txn| txn.tables.insert(id))?;
            state.counters.table = id.0;
            let seq = state.next_seq();
            table.save_record(&mut state.store);
            table.save_counters(&mut state.store);
            state.tables.insert(id, table);
            Ok((id, seq))
        })
    }

    /// Every directory that is taken.
    pub fn tenancies(&self) -> Result<Vec<Tenancy>> {
        self.run(|state| Ok(state.tenants().map(Table::tenancy).collect()))
    }

    /// Every location that has a note, with that note.
    pub fn notes(&self) -> Result<Vec<(String, Note)>> {
        self.run(|state| state.store.scan(Space::Note.key()))
    }

    /// Replaces or removes the note on a location.
    pub fn set_note(&self, location: String, note: Option<Note>) -> Result<()> {
        self.run_synced(|state| {
            state.set_note(&location, note);
            Ok(((), state.next_seq()))
        })
    }
}

impl Table {
    fn tenancy(&self) -> Tenancy {
        Tenancy {
            table: self.record.id,
            name: self.last_def().map(|def| def.name.clone()),
            site: self.site.clone(),
            is_dropped: self.record.dropped.is_some(),
        }
    }
}

impl State {
    fn tenants(&self) -> impl Iterator<Item = &Table> {
        self.tables.values().filter(|table| table.site.tenure != Tenure::None && !table.has_left())
    }

    pub(crate) fn check_site(&self, id: TableId, site: &Site) -> Result<()> {
        let clashes = |other: &&Table| {
            let theirs = &other.site;
            other.record.id != id
                && theirs.excludes(site)
                && overlap(&theirs.location, &site.location)
        };
        match self.tenants().find(clashes) {
            Some(other) => bail!(
                AlreadyExists,
                "{} overlaps the directory of {}",
                site.location,
                other.tenancy()
            ),
            None => Ok(()),
        }
    }

    pub(crate) fn set_note(&mut self, location: &str, note: Option<Note>) {
        match note {
            Some(note) => self.store.put(note_key(location), &(location, note)),
            None => self.store.remove(note_key(location)),
        }
    }
}
