//! Looking up databases and tables, and committing changes to them.

use std::sync::Arc;

use skep_core::{
    CatalogChange, DatabaseDef, Result, Seq, TableDef, TableId, TableName, TxnId, bail, error,
    fold_case,
};

use crate::manifest::Moment;
use crate::past::alters_values;
use crate::state::State;
use crate::store::Space;
use crate::table::Table;
use crate::{Manager, Note, PinId, Site};

impl Manager {
    /// All databases, by name.
    pub fn databases(&self) -> Result<Vec<DatabaseDef>> {
        self.run_synced(|state| {
            Ok((state.databases.values().cloned().collect(), state.counters.seq))
        })
    }

    /// The database of this name.
    pub fn database(&self, name: String) -> Result<DatabaseDef> {
        self.run(|state| state.database(&name).cloned())
    }

    /// The tables of a database as the pin sees them, or now, by name.
    pub fn tables(&self, pin: Option<PinId>, database: String) -> Result<Vec<Arc<TableDef>>> {
        self.run(|state| {
            state.database(&database)?;
            Ok(state.tables_in(&database, state.seq_of(pin)?).cloned().collect())
        })
    }

    /// The table that has this name as the pin sees it, or now.
    pub fn find_table(&self, pin: Option<PinId>, name: TableName) -> Result<Arc<TableDef>> {
        self.run(|state| match state.find_table(&name, state.seq_of(pin)?) {
            Some(def) => Ok(def.clone()),
            None => state
                .database(&name.database)
                .and(Err(error!(NotFound, "there is no table {name}"))),
        })
    }

    /// A table's definition as the pin sees it, or now.
    pub fn table(&self, pin: Option<PinId>, table: TableId) -> Result<Arc<TableDef>> {
        self.run(|state| state.table(table)?.def_at(state.seq_of(pin)?).cloned())
    }
}

impl State {
    fn database(&self, name: &str) -> Result<&DatabaseDef> {
        self.databases
            .get(&fold_case(name))
            .ok_or_else(|| error!(NotFound, "there is no database {name}"))
    }

    /// The tables that have their listed name at `seq`, from `first` on.
    fn named_from(
        &self,
        first: TableName,
        while_same: impl Fn(&TableName) -> bool,
        seq: Seq,
    ) -> impl Iterator<Item = &Arc<TableDef>> {
        let listed =
            self.names.range((first, TableId(0))..).take_while(move |(name, _)| while_same(name));
        listed.filter_map(move |(name, id)| {
            self.tables.get(id)?.def_at(seq).ok().filter(|def| def.name.folded() == *name)
        })
    }

    fn find_table(&self, name: &TableName, seq: Seq) -> Option<&Arc<TableDef>> {
        let name = name.folded();
        self.named_from(name.clone(), move |other| *other == name, seq).next()
    }

    fn tables_in(&self, database: &str, seq: Seq) -> impl Iterator<Item = &Arc<TableDef>> {
        let first = TableName { database: fold_case(database), table: String::new() };
        self.named_from(first.clone(), move |other| other.database == first.database, seq)
    }

    /// Checks a commit's changes against the newest catalog.
    pub(crate) fn check_catalog(&self, txn: TxnId, changes: &[CatalogChange]) -> Result<()> {
        let is_dropped = |id| {
            changes.iter().any(
                |change| matches!(change, CatalogChange::DropTable { table, .. } if *table == id),
            )
        };
        for change in changes {
            match change {
                CatalogChange::CreateDatabase(database)
                    if self.database(&database.name).is_ok() =>
                {
                    bail!(AlreadyExists, "database {} already exists", database.name)
                }
                CatalogChange::CreateDatabase(_) => {}
                CatalogChange::DropDatabase(name) => {
                    self.database(name)?;
                    if let Some(table) =
                        self.tables_in(name, Seq::MAX).find(|table| !is_dropped(table.id))
                    {
                        bail!(
                            Invalid,
                            "database {name} still holds the table {}",
                            table.name.table
                        );
                    }
                }
                CatalogChange::PutTable(def) | CatalogChange::UndropTable(def) => {
                    let Table { record, site: held, .. } = self.table(def.id)?;
                    match change {
                        CatalogChange::PutTable(_) => self.check_unaltered(txn, def.id)?,
                        _ if record.dropped.is_some() && record.created_by == txn => {}
                        _ => bail!(Conflict, "another transaction brought {} back", def.name),
                    }
                    self.database(&def.name.database)?;
                    if self
                        .find_table(&def.name, Seq::MAX)
                        .is_some_and(|other| other.id != def.id && !is_dropped(other.id))
                    {
                        bail!(AlreadyExists, "table {} already exists", def.name);
                    }
                    let site = Site::of(def);
                    if (&site.location, site.purges) != (&held.location, held.purges) {
                        self.check_site(def.id, &site)?;
                    }
                }
                CatalogChange::DropTable { table, .. } => self.check_unaltered(txn, *table)?,
            }
        }
        Ok(())
    }

    pub(crate) fn apply_catalog(&mut self, change: CatalogChange, now: Moment) {
        match change {
            CatalogChange::CreateDatabase(database) => {
                let name = fold_case(&database.name);
                self.store.put(Space::Database.key().text(&name), &database);
                self.databases.insert(name, database);
            }
            CatalogChange::DropDatabase(name) => {
                self.store.remove(Space::Database.key().text(&fold_case(&name)));
                self.databases.remove(&fold_case(&name));
            }
            CatalogChange::PutTable(def) | CatalogChange::UndropTable(def) => self.define(def, now),
            CatalogChange::DropTable { table, purge } => self.drop_table(table, purge, now),
        }
    }

    fn define(&mut self, def: Arc<TableDef>, now: Moment) {
        let Some(table) = self.tables.get_mut(&def.id) else { return };
        let earlier = table.last_def().cloned();
        let record = &mut table.record;
        if earlier.as_ref().is_some_and(|earlier| alters_values(earlier, &def)) {
            record.lost_column = now.seq;
        }
        let moved_from = Some(table.site.location.clone()).filter(|old| *old != def.location);
        let was_dropped = record.dropped.take();
        record.absences.extend(was_dropped.map(|dropped| dropped.seq..now.seq));
        table.define(def.clone(), now.seq);
        table.save_record(&mut self.store);
        self.names.insert((def.name.folded(), def.id));
        if earlier.is_none() || was_dropped.is_some() || moved_from.is_some() {
            self.set_note(&def.location, None);
        }
        if let Some(location) = moved_from {
            self.set_note(&location, Some(Note::Left(def.name.clone(), now.time)));
        }
    }
}
