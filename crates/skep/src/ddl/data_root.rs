//! A data root: the place in S3 that holds the directories of a warehouse's databases.
//!
//! Their locations are stored whole, so each table there has an owner file, as any outside the warehouse
//! does, and that decides who may write and clean it. The root has one too, with the table id 0. It is put
//! there conditionally, into an empty root, and decides who may create tables and reclaim orphans.

use std::path::Path;
use std::sync::Arc;

use skep_core::{
    ErrorKind, Ownership, Result, S3_SCHEME, Storage, TableId, bail, error, is_s3, is_within,
};
use skep_layout::{HIDDEN_DIR, Title, WarehouseDir};
use skep_metastore::Metastore;
use skep_txn::Tenure;

use crate::Options;
use crate::connection::Connection;

const ROOT: TableId = TableId(0);

fn title_to(dir: &WarehouseDir, root: &str) -> Result<Title> {
    dir.title_to(ROOT, root, Ownership::External)
}

/// Fails unless a warehouse may take `root`.
fn check_is_free(dir: &WarehouseDir, root: &str) -> Result<()> {
    let taken = |path: &str, owner| {
        let within = if path == root { String::new() } else { format!(" lies in {path}, which") };
        error!(AlreadyExists, "the data root {root}{within} belongs to the warehouse at {owner}")
    };
    match title_to(dir, root)? {
        Title::Ours => return Ok(()),
        Title::Theirs(_, owner) => return Err(taken(root, owner)),
        _ if dir.table(root).list("")?.is_some_and(|entries| !entries.is_empty()) => {
            bail!(AlreadyExists, "a data root must be empty, and {root} is not")
        }
        _ => {}
    }
    match enclosing(dir, root)? {
        Some((path, owner)) => Err(taken(path, owner)),
        None => Ok(()),
    }
}

/// A table or a data root of another warehouse that `location` lies in, with that warehouse.
fn enclosing<'a>(dir: &WarehouseDir, location: &'a str) -> Result<Option<(&'a str, String)>> {
    for (end, _) in location.match_indices('/').filter(|(end, _)| *end > S3_SCHEME.len()) {
        match title_to(dir, &location[..end]) {
            Ok(Title::Theirs(_, owner)) if owner != dir.path() => {
                return Ok(Some((&location[..end], owner)));
            }
            // The keys may be good only for the location.
            Err(error) if !error.to_string().contains("AccessDenied") => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// Makes a free root this warehouse's.
pub(crate) fn take_root(dir: &WarehouseDir, root: &str) -> Result<()> {
    match check_is_free(dir, root).and_then(|()| dir.create_table(ROOT, root, Ownership::External))
    {
        // Another process of this same warehouse may have taken it meanwhile.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => match title_to(dir, root)? {
            Title::Ours => Ok(()),
            _ => check_is_free(dir, root).and(Err(error)),
        },
        taken => taken,
    }
}

/// The stored form of a data root that a user gave.
pub(crate) fn resolve_root(storage: &dyn Storage, given: &str) -> Result<String> {
    let root = storage.resolve(given)?;
    if !is_s3(&root) {
        bail!(Invalid, "a data root must be an s3:// path, and {given} is not");
    } else if root.split('/').any(|name| name == HIDDEN_DIR) {
        bail!(Invalid, "the data root {root} is in a directory that Skep keeps for itself");
    }
    Ok(root)
}

impl Options {
    fn resolved_root(&self, storage: &dyn Storage) -> Result<Option<String>> {
        self.data_root.as_ref().map(|given| resolve_root(storage, given)).transpose()
    }

    /// Refuses what can be refused before a warehouse is created at `path`. One that was created without
    /// its data root would keep its tables on the local disk.
    pub(crate) fn check_before_creating(
        &self,
        path: &str,
        storage: &Arc<dyn Storage>,
    ) -> Result<()> {
        let dir = WarehouseDir::new(storage.clone(), path.into());
        let is_absent = || !Path::new(path).join(HIDDEN_DIR).exists();
        match self.resolved_root(&**storage)? {
            // Another process may be creating the same warehouse.
            Some(root) if is_absent() => check_is_free(&dir, &root)
                .or_else(|why| if is_absent() { Err(why) } else { Ok(()) }),
            _ => Ok(()),
        }
    }
}

/// The directory of the warehouse at `path`, which this process need not be able to see. A new warehouse
/// takes the data root that the options name.
pub fn warehouse_dir(
    metastore: &Metastore,
    path: String,
    storage: Arc<dyn Storage>,
    options: &Options,
) -> Result<WarehouseDir> {
    let placement = metastore.placement()?;
    let mut dir = WarehouseDir::new(storage, path).with_instance(placement.instance.clone());
    if metastore.is_remote() && !metastore.premises()?.is_in_sight() {
        if placement.data_root.is_none() {
            bail!(
                Invalid,
                "the server keeps its tables in {}, which this machine does not share; \
                 a warehouse for many machines needs a data root on S3",
                dir.path()
            );
        }
        dir = dir.seen_from_afar();
    }
    let Some(root) = options.resolved_root(&**dir.storage())? else { return Ok(dir) };
    placement.check_root(&root)?;
    if placement.data_root.is_none() {
        if metastore.is_read_only() {
            bail!(
                Invalid,
                "the warehouse has no data root, and cannot take {root} while it is read-only"
            );
        }
        take_root(&dir, &root)?;
        metastore.set_data_root(root)?;
    }
    Ok(dir)
}

impl Connection {
    pub(crate) fn data_root(&self) -> Result<Option<String>> {
        Ok(self.metastore.placement()?.data_root)
    }

    pub(crate) fn owns_data_root(&self, root: &str) -> Result<bool> {
        Ok(title_to(&self.dir, root)? == Title::Ours)
    }

    /// Fails if `location` is in a data root or a table that is not this warehouse's, as in a copy.
    pub(crate) fn check_may_create_in(&self, location: &str) -> Result<()> {
        let root = if is_s3(location) { self.data_root()? } else { None };
        let Some(root) = root.filter(|root| is_within(location, root)) else {
            return match if is_s3(location) { enclosing(&self.dir, location)? } else { None } {
                Some((path, owner)) => bail!(
                    AlreadyExists,
                    "{location} lies in {path}, which belongs to the warehouse at {owner}"
                ),
                None => Ok(()),
            };
        };
        match title_to(&self.dir, &root)? {
            Title::Ours => Ok(()),
            Title::Theirs(_, owner) => bail!(
                Invalid,
                "the data root {root} belongs to the warehouse at {owner}; if this one replaces that, run `skep claim`"
            ),
            _ => bail!(
                Damaged,
                "{root}/{HIDDEN_DIR}/owner is missing or damaged; `skep claim` writes it again"
            ),
        }
    }

    /// Takes the data root and its transactional tables from the warehouse of which this is a copy, and
    /// returns the root. Nothing is taken unless each table is as this warehouse knows it.
    pub fn claim_data_root(self: &Arc<Self>) -> Result<String> {
        let root =
            self.data_root()?.ok_or_else(|| error!(Invalid, "the warehouse has no data root"))?;
        // Refused if the warehouse is read-only.
        self.metastore.set_data_root(root.clone())?;
        let mut due = Vec::new();
        for tenancy in self.metastore.tenancies()? {
            let (table, site) = (tenancy.table, &tenancy.site);
            if site.tenure == Tenure::Plain || !is_within(&site.location, &root) {
                continue;
            }
            match self.dir.title_to(table, &site.location, Ownership::External)? {
                Title::Theirs(id, _) if id == table => {}
                Title::Ours => continue,
                _ if tenancy.is_dropped => continue,
                _ => bail!(
                    Invalid,
                    "{} is no longer the directory of {tenancy}; drop that table first",
                    site.location
                ),
            }
            let known = self.metastore.inventory(table)?;
            self.check_holds(&site.location, site, &known.dirs, known.last_write_id)?;
            due.push((table, site.location.clone()));
        }
        // The root goes last, so that a claim that was stopped is not taken for a whole one.
        for (table, location) in due.iter().chain([&(ROOT, root.clone())]) {
            self.dir.claim(*table, location, Ownership::External)?;
        }
        Ok(root)
    }
}
