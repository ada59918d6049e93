//! Taking over another program's table where it lies.
//!
//! 1. The table is *described*: its definition, and a manifest entry for all that it has on disk.
//!    [`hive`] does that for a Hive table or a plain folder, and [`delta`] for a Delta table.
//! 2. [`Connection::adopt`] reads each live file for its checksums and bounds, and creates the table
//!    with those entries, as one is created again after a DROP.
//!
//! Nothing is written before the last step, and then only `_skep/owner` and an entry in a Delta log. So an
//! adoption that fails or is killed can be run again.

mod completeness;
mod delta;
mod described;
mod hive;
mod options;
mod plan;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

pub use options::AdoptOptions;
pub use plan::Plan;
use skep_catalog::parse_table_name;
use skep_core::{
    DirEntry, DirKind, ErrorKind, Ownership, Result, TableDef, TableId, TableKind, TableName, bail,
};
use skep_reader::adopt::measure;
use skep_txn::PortableManifest;

use crate::Warehouse;
use crate::connection::Connection;
use crate::ddl::as_text;
use crate::hive::catalog::hold;

/// What [`Warehouse::adopt`] took over, or in a dry run would.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Adoption {
    /// The table's directory.
    pub location: String,
    /// Its kind, its format and its columns, as a phrase for the user.
    pub description: String,
    /// The number of its partitions, or 0 if it has no partition columns.
    pub partitions: u64,
    /// The number of the data and delete files that it reads.
    pub files: u64,
    /// The size of those.
    pub bytes: u64,
    /// Its rows.
    pub rows: u64,
    /// Skep's writes get higher ids than this.
    pub last_write_id: i64,
    /// Whatever else the user should know, as sentences.
    pub notes: Vec<String>,
}

impl Warehouse {
    /// Makes an external, transactional table `name` of the Hive or Delta table or the folder of ORC or Parquet
    /// files at `source`, and creates its database if need be. No data is copied, but all of it is read.
    /// With a [metastore](AdoptOptions::metastore), `source` is the table's name there.
    ///
    /// ```no_run
    /// # let warehouse = skep::connect("warehouse")?;
    /// let options = skep::AdoptOptions::new().valid_write_ids("shop.orders:7:6:6:4");
    /// let adoption = warehouse.adopt("hive/shop.db/orders", "shop.orders", options)?;
    /// println!("{} rows", adoption.rows);
    /// # Ok::<(), skep::Error>(())
    /// ```
    pub fn adopt(
        &self,
        source: impl AsRef<Path>,
        name: &str,
        options: AdoptOptions,
    ) -> Result<Adoption> {
        let (connection, source) = (self.link.connection()?, as_text(source.as_ref())?);
        let name = parse_table_name(name)?;
        let Some(uri) = &options.metastore else {
            let location = connection.location_of(source)?;
            if connection.holds_foreign_log(&location)? {
                return connection.adopt_delta(location, name, &options);
            }
            return connection.adopt_directory(source, name, &options);
        };
        let (table, hold) = hold(uri, source)?;
        connection.adopt_described(&table, Some(&hold), name, &options)
    }
}

impl Connection {
    /// Fails unless a table of this name could be adopted at this stored location. It is cheap, and is
    /// asked again by [`adopt`](Self::adopt). Returns the table that has the name and has to make way,
    /// since it only reads the Delta table there.
    pub fn check_adoptable(&self, name: &TableName, location: &str) -> Result<Option<TableId>> {
        let reading = match self.metastore.find_table(None, name.clone()) {
            Ok(existing) if existing.is_foreign() && existing.location == location => {
                Some(existing.id)
            }
            Ok(existing) => bail!(AlreadyExists, "table {} already exists", existing.name),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        self.check_may_create_in(location)?;
        let path = self.dir.path_of(location);
        if !self.dir.table(location).exists()? {
            bail!(NotFound, "{path} does not exist");
        }
        let (location, ownership) = (location.to_owned(), Ownership::External);
        let id = reading.unwrap_or(TableId(0));
        let table = TableDef { id, location, ownership, ..TableDef::new(name.clone(), Vec::new()) };
        // An adoption that was killed has the directory until the cleaner has seen to it.
        self.after_cleaning(|| {
            self.check_place(&table).and(self.check_has_no_owner(&table.location))
        })?;
        if self.dir.manifest_at(&table.location)?.is_some() {
            bail!(
                AlreadyExists,
                "{path} was left by one of Skep's tables, and needs no adopting: CREATE TABLE … \
                 LOCATION gives its rows again"
            );
        }
        Ok(reading)
    }

    /// The last step of any adoption. The table has its stored location, and its entries are as
    /// [`skep_reader::adopt`] describes them. Its creation is its version 0. `begin` makes the first
    /// change, once all has been read.
    pub fn adopt(
        self: &Arc<Self>,
        mut described: PortableManifest,
        dry_run: bool,
        begin: &dyn Fn() -> Result<()>,
    ) -> Result<Adoption> {
        let table = TableDef {
            id: TableId(0),
            ownership: Ownership::External,
            ..(*described.table).clone()
        };
        let reading = self.check_adoptable(&table.name, &table.location)?;
        let dir = self.dir.table(&table.location);
        for known in described.dirs.iter_mut().filter(|known| !known.is_replaced) {
            let (partition, entry, threads) =
                (&known.partition, &known.entry, self.options.threads);
            let files = entry
                .files
                .iter()
                .map(|it| measure(&described.table, &dir, partition, entry, it, threads));
            let files = files.collect::<Result<_>>()?;
            Arc::make_mut(&mut known.entry).files = files;
        }
        let adoption = Adoption { location: dir.path_of(""), ..summarise(&described) };
        if !dry_run {
            begin()?;
            reading.map_or(Ok(()), |id| self.drop_table(id, false))?;
            self.create_adopted(table, described, adoption.rows)?;
        }
        Ok(adoption)
    }

    fn create_adopted(
        self: &Arc<Self>,
        mut table: TableDef,
        manifest: PortableManifest,
        rows: u64,
    ) -> Result<()> {
        if self.metastore.database(table.name.database.clone()).is_err() {
            match self.create_database(table.name.database.clone(), None, |it| it) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created?,
            }
        }
        let mut txn = self.begin_ddl()?;
        table.name.database = txn.hold_database(&table.name)?.name;
        table.id = txn.reserve(&table, manifest.last_write_id)?;
        self.dir.create_table(table.id, &table.location, table.ownership)?;
        let id = txn.define(table);
        let change = &mut txn.tables.entry(id).or_default().change;
        (change.operations, change.counts.inserted) = (vec!["ADOPT".into()], rows);
        change.adopted = Some(Arc::new(manifest));
        txn.commit().map(drop)
    }
}

fn summarise(manifest: &PortableManifest) -> Adoption {
    let (table, live) = (&manifest.table, || manifest.dirs.iter().filter(|dir| !dir.is_replaced));
    let sum = |of: &dyn Fn(&DirEntry) -> u64| live().map(|dir| of(&dir.entry)).sum::<u64>();
    let deletes =
        |dir: &DirEntry| if dir.name.kind == DirKind::DeleteDelta { dir.rows() } else { 0 };
    let partitions = live().map(|dir| &dir.partition).filter(|path| !path.is_empty());
    let columns = table.columns.iter().map(|column| format!("{} {}", column.name, column.ty));
    let kind = if table.kind == TableKind::InsertOnly { "insert-only" } else { "full ACID" };
    let format = if table.is_delta { "delta".into() } else { table.format.to_string() };
    Adoption {
        description: format!("{kind} {format} ({})", Vec::from_iter(columns).join(", ")),
        partitions: BTreeSet::from_iter(partitions).len() as u64,
        files: sum(&|dir| dir.files.len() as u64),
        bytes: sum(&DirEntry::bytes),
        rows: sum(&DirEntry::rows).saturating_sub(2 * sum(&deletes)),
        last_write_id: manifest.last_write_id,
        ..Adoption::default()
    }
}
