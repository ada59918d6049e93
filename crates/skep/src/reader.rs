//! A snapshot of the catalog and of the tables that it covers, with a transaction's own work on top.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use skep_core::{
    DirEntry, Error, PartitionDirs, PartitionPath, Result, TableDef, TableId, TableKind, TableName,
    TableSnapshot, ValidTxnList, ValidWriteIdList, bail,
};
use skep_delta::ForeignVersion;
use skep_layout::select;
use skep_reader::{Feed, ScanPlan, ScanRequest, partitions_named, plain};
use skep_txn::{AsOf, Scope};

use crate::Scan;
use crate::connection::Connection;
use crate::pin::Pin;
use crate::txn_state::{Pending, TxnState};

/// What a transaction had done to a table when the reader was made.
struct OwnWork {
    def: Option<Arc<TableDef>>,
    is_new: bool,
    dirs: Vec<(PartitionPath, Arc<DirEntry>)>,
}

impl OwnWork {
    fn of(pending: &Pending) -> Self {
        let adopted = pending.change.adopted.iter().flat_map(|manifest| &manifest.dirs);
        let adopted = adopted
            .filter(|dir| !dir.is_replaced)
            .map(|dir| (dir.partition.clone(), dir.entry.clone()));
        let dirs = adopted.chain(pending.change.dirs.iter().cloned()).collect();
        Self { def: pending.def.clone(), is_new: pending.is_new, dirs }
    }
}

/// Reads at one snapshot, whose files are kept for as long as a clone of it lives.
#[derive(Clone)]
pub struct Reader {
    pub(crate) pin: Arc<Pin>,
    own: Arc<BTreeMap<TableId, OwnWork>>,
}

/// Knows of a snapshot without keeping it.
#[derive(Clone, Default)]
pub struct Explainer(Weak<Pin>);

impl Explainer {
    /// The error of a read, unless the true cause is that the snapshot is no longer held.
    pub fn explain(&self, error: Error) -> Error {
        self.0.upgrade().iter().fold(error, |error, pin| pin.explain(error))
    }
}

/// A table as a reader sees it.
pub enum Contents {
    /// The directories that commits have recorded.
    Committed(TableSnapshot),
    /// Whatever its folder holds when a scan is planned.
    Plain(Arc<TableDef>),
    /// What a version of another writer's Delta log lists.
    Foreign(Arc<ForeignVersion>),
    /// What some of its versions changed. A scan of them takes no filter and has no row ids.
    Changes(Feed),
}

impl Connection {
    /// A snapshot of all that is durable.
    pub fn reader(self: &Arc<Self>, scope: Scope) -> Result<Reader> {
        self.pin(scope).map(Reader::at)
    }
}

impl TxnState {
    /// The transaction's snapshot with what it has written so far, and not what it writes later.
    pub fn reader(&self) -> Reader {
        self.reader_of(|_| true)
    }

    pub(crate) fn reader_of(&self, wanted: impl Fn(TableId) -> bool) -> Reader {
        let tables = self.tables.iter().filter(|(id, _)| wanted(**id));
        let own = tables.map(|(id, pending)| (*id, OwnWork::of(pending))).collect();
        Reader { pin: self.pin.clone(), own: Arc::new(own) }
    }
}

impl Reader {
    pub(crate) fn at(pin: Arc<Pin>) -> Self {
        Self { pin, own: Arc::default() }
    }

    /// The connection that it reads through.
    pub fn connection(&self) -> &Arc<Connection> {
        &self.pin.connection
    }

    /// What explains the errors of reads under this snapshot.
    pub fn explainer(&self) -> Explainer {
        Explainer(Arc::downgrade(&self.pin))
    }

    fn own_defs(&self) -> impl Iterator<Item = &Arc<TableDef>> {
        self.own.values().filter_map(|own| own.def.as_ref())
    }

    /// The definition of a table that the transaction has created.
    pub(crate) fn new_table(&self, id: TableId) -> Option<&Arc<TableDef>> {
        self.own.get(&id).filter(|own| own.is_new)?.def.as_ref()
    }

    /// The table or view of this name.
    pub fn find_table(&self, name: TableName) -> Result<Arc<TableDef>> {
        match self.own_defs().find(|def| def.name.folded() == name.folded()) {
            Some(own) => Ok(own.clone()),
            None => self.connection().metastore.find_table(Some(self.pin.id), name),
        }
    }

    /// The tables and views of a database, by name.
    pub fn tables(&self, database: &str) -> Result<Vec<Arc<TableDef>>> {
        let committed = self.connection().metastore.tables(Some(self.pin.id), database.into())?;
        let wanted = skep_core::fold_case(database);
        let own = self.own_defs().filter(|def| def.name.folded().database == wanted).cloned();
        let by_name: BTreeMap<_, _> =
            committed.into_iter().chain(own).map(|def| (def.name.folded(), def)).collect();
        Ok(by_name.into_values().collect())
    }

    /// Lets the cleaner at every other table. Only for a snapshot that one statement has to itself.
    pub fn narrow(&self, tables: BTreeSet<TableId>) -> Result<()> {
        self.connection().metastore.narrow(self.pin.id, tables)
    }

    /// A transactional table's directories.
    pub fn snapshot(&self, id: TableId) -> Result<TableSnapshot> {
        self.snapshot_in(id, None)
    }

    /// The same, perhaps without partitions in which the request can match nothing.
    pub(crate) fn snapshot_for(
        &self,
        table: &TableDef,
        request: &ScanRequest,
    ) -> Result<TableSnapshot> {
        // A serializable transaction has to note the partitions that it does not read.
        let named = self.pin.reads.get().is_none().then(|| partitions_named(table, request));
        self.snapshot_in(table.id, named.flatten())
    }

    fn snapshot_in(
        &self,
        id: TableId,
        only: Option<BTreeSet<PartitionPath>>,
    ) -> Result<TableSnapshot> {
        let own = self.own.get(&id);
        let mut snapshot = match own {
            Some(OwnWork { def: Some(table), is_new: true, .. }) => TableSnapshot {
                table: table.clone(),
                version: 0,
                write_ids: ValidWriteIdList::all_valid(),
                txns: ValidTxnList::ALL_VALID,
                partitions: Vec::new(),
            },
            _ => self.connection().metastore.snapshot(self.pin.id, id, only.clone())?,
        };
        let Some(own) = own else { return Ok(snapshot) };
        snapshot.table = own.def.clone().unwrap_or(snapshot.table);
        for (path, dir) in
            own.dirs.iter().filter(|(path, _)| only.as_ref().is_none_or(|only| only.contains(path)))
        {
            let partitions = &mut snapshot.partitions;
            let found = partitions.binary_search_by(|partition| partition.path.cmp(path));
            let place = found.unwrap_or_else(|place| {
                partitions.insert(place, PartitionDirs { path: path.clone(), dirs: Vec::new() });
                place
            });
            partitions[place].dirs.push(dir.clone());
        }
        Ok(snapshot)
    }

    /// What there is to read of a table. An error if its directory is missing.
    pub fn contents(&self, id: TableId) -> Result<Contents> {
        self.contents_of(self.snapshot(id)?)
    }

    /// The same, for one request.
    pub fn contents_for(&self, table: &TableDef, request: &ScanRequest) -> Result<Contents> {
        self.contents_of(self.snapshot_for(table, request)?)
    }

    fn contents_of(&self, snapshot: TableSnapshot) -> Result<Contents> {
        let table = &snapshot.table;
        if table.kind == TableKind::View {
            bail!(Invalid, "{} is a view, which only SQL can read", table.name);
        }
        self.check_in_place(table)?;
        Ok(match table.kind {
            _ if table.is_foreign() => Contents::Foreign(self.foreign(table)?),
            TableKind::Plain => Contents::Plain(snapshot.table),
            _ => Contents::Committed(snapshot),
        })
    }

    pub(crate) fn contents_as_of(
        &self,
        id: TableId,
        as_of: Option<AsOf>,
        request: &ScanRequest,
    ) -> Result<Contents> {
        match as_of {
            Some(as_of) => Ok(self.past_contents(id, as_of)?.1),
            None if request.filter.is_none() => self.contents(id),
            None => match self.own.get(&id).and_then(|own| own.def.as_ref()) {
                Some(own) => self.contents_for(own, request),
                None => self.contents_for(
                    &*self.connection().metastore.table(Some(self.pin.id), id)?,
                    request,
                ),
            },
        }
    }

    pub(crate) fn check_in_place(&self, table: &TableDef) -> Result<()> {
        let dir = self.connection().dir.table(&table.location);
        if dir.exists()? { Ok(()) } else { Err(self.pin.explain(dir.missing_table(&table.name))) }
    }

    pub(crate) fn scan(
        self,
        id: TableId,
        contents: &Contents,
        request: &ScanRequest,
    ) -> Result<Scan> {
        let plan = self.plan(contents, request)?;
        self.touch_table(id);
        Ok(Scan::new(plan, self.connection().options.threads, Some(self.pin)))
    }

    /// Records when the table was last read. That is approximate, and never worth a failed query.
    pub fn touch_table(&self, id: TableId) {
        let _ = self.connection().metastore.touch_table(id);
    }

    /// Plans a scan. Its splits may be opened only while this reader lives.
    pub fn plan(&self, contents: &Contents, request: &ScanRequest) -> Result<ScanPlan> {
        let warehouse = &self.connection().dir;
        match contents {
            Contents::Committed(snapshot) => self.pin.plan(snapshot, request),
            Contents::Changes(feed) => {
                self.pin.note_read(&feed.snapshot, &ScanRequest::default())?;
                feed.plan(
                    &warehouse.table(&feed.snapshot.table.location),
                    request.columns.as_deref(),
                )
            }
            Contents::Foreign(version) => version.plan(request),
            Contents::Plain(table) if request.row_ids => {
                bail!(Invalid, "{} is a table of plain files, whose rows have no ids", table.name)
            }
            Contents::Plain(table) => {
                let root = warehouse.path_of(&table.location);
                plain::plan_plain_scan(warehouse.storage().clone(), &root, table, request)
            }
        }
    }

    /// The paths of a table's partitions, in order.
    pub fn partitions(&self, id: TableId) -> Result<Vec<PartitionPath>> {
        let warehouse = &self.connection().dir;
        let snapshot = self.snapshot(id)?;
        if snapshot.table.is_foreign() {
            return self.foreign(&snapshot.table)?.partitions();
        }
        if snapshot.table.kind == TableKind::Plain {
            let root = warehouse.path_of(&snapshot.table.location);
            return plain::list_partitions(&**warehouse.storage(), &root, &snapshot.table);
        }
        self.pin.note_read(&snapshot, &ScanRequest::default())?;
        let mut paths = Vec::new();
        for partition in &snapshot.partitions {
            let selection = select(&partition.dirs, &snapshot.write_ids, &snapshot.txns)?;
            paths.extend(selection.to_read().next().map(|_| partition.path.clone()));
        }
        Ok(paths)
    }
}
