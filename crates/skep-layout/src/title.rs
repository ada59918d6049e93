//! Whose a table's directory is.

use serde::{Deserialize, Serialize};
use skep_core::{Ownership, Result, TableDef, TableId, bail, error, is_absolute, is_s3};

use crate::{TableDir, WarehouseDir};

pub(crate) const OWNER_FILE: &str = "_skep/owner";

#[derive(Serialize, Deserialize)]
struct Owner {
    version: u32,
    warehouse: String,
    table_id: u64,
    /// In S3, where warehouses of one path on several machines can meet, this counts instead of the path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instance: Option<String>,
}

/// What an owner file of any version has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Whose a table's directory says that it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Title {
    /// This table's.
    Ours,
    /// No table's.
    Unclaimed,
    /// Its owner file was never written whole, so no row was written either.
    Unfinished,
    /// That table's, of the warehouse at that path.
    Theirs(TableId, String),
    /// Anyone's: a link has been put in its path within the warehouse.
    Linked,
}

pub(crate) fn has_owner_file(location: &str, ownership: Ownership) -> bool {
    is_absolute(location) || ownership == Ownership::External
}

impl WarehouseDir {
    /// The directory of a table that is to be changed. One outside the warehouse must name this
    /// warehouse as its owner, or a copy of the warehouse would clean away the original's files.
    pub fn owned_table(&self, table: TableId, location: &str) -> Result<TableDir> {
        let dir = self.table(location);
        let claim = match dir.is_s3() {
            true => "ALTER TABLE … SET LOCATION claims it, and `skep claim` all of a data root",
            false => "ALTER TABLE … SET LOCATION claims it",
        };
        match self.title_to(table, location, Ownership::Managed)? {
            Title::Ours => Ok(dir),
            Title::Linked => {
                bail!(Invalid, "{} is reached through a link; {claim}", dir.path_of(""))
            }
            Title::Theirs(_, warehouse) => {
                bail!(
                    Invalid,
                    "{location} belongs to a table of the warehouse at {warehouse}; {claim}"
                )
            }
            _ if !dir.exists()? => Err(dir.missing()),
            _ => bail!(Damaged, "{} is missing or damaged; {claim}", dir.path_of(OWNER_FILE)),
        }
    }

    /// What a plain table at `location` records in place of an owner file, since its folder is the user's.
    pub fn claim_on(&self, location: &str) -> Option<String> {
        match is_s3(location) {
            true => Some(format!("{} ({})", self.path(), self.instance)),
            false => is_absolute(location).then(|| self.path().to_owned()),
        }
    }

    /// Fails if this is a copy of the warehouse that may change a plain table's folder.
    pub fn check_claim(&self, table: &TableDef) -> Result<()> {
        let is_ours = |claim: &str| match is_s3(&table.location) {
            true => claim.ends_with(&format!(" ({})", self.instance)),
            false => claim == self.path(),
        };
        match table.claimed_by.as_ref().filter(|claim| !is_ours(claim)) {
            Some(warehouse) => bail!(
                Invalid,
                "{} belongs to a table of the warehouse at {warehouse}; ALTER TABLE … SET LOCATION claims it",
                table.location
            ),
            None => Ok(()),
        }
    }

    /// Whose a table's directory is.
    pub fn title_to(&self, table: TableId, location: &str, ownership: Ownership) -> Result<Title> {
        if !is_absolute(location) && self.table("").is_linked(location)? {
            return Ok(Title::Linked);
        }
        if !has_owner_file(location, ownership) {
            return Ok(Title::Ours);
        }
        let Some(text) = self.table(location).read_file(OWNER_FILE)? else {
            return Ok(Title::Unclaimed);
        };
        if let Ok(Versioned { version: version @ 2.. }) = serde_json::from_slice(&text) {
            let path = self.table(location).path_of(OWNER_FILE);
            bail!(Invalid, "{path} has version {version}, which needs a newer Skep");
        }
        Ok(match serde_json::from_slice::<Owner>(&text) {
            Err(_) => Title::Unfinished,
            Ok(owner) if owner.table_id == table.0 && self.is_named(&owner, location) => {
                Title::Ours
            }
            Ok(owner) if owner.warehouse == self.path() && !self.is_named(&owner, location) => {
                let other =
                    format!("{} (on another machine, or before it was replaced)", self.path());
                Title::Theirs(TableId(owner.table_id), other)
            }
            Ok(owner) => Title::Theirs(TableId(owner.table_id), owner.warehouse),
        })
    }

    fn is_named(&self, owner: &Owner, location: &str) -> bool {
        let is_this = match is_s3(location) {
            true => owner.instance.as_ref() == Some(&self.instance),
            false => owner.warehouse == self.path(),
        };
        // A directory inside the warehouse has moved with it.
        (owner.version == 1 && is_this) || !is_absolute(location)
    }

    pub(crate) fn owner_text(&self, table: TableId, location: &str) -> Result<Vec<u8>> {
        let instance = is_s3(location).then(|| self.instance.clone());
        let owner =
            Owner { version: 1, warehouse: self.path().to_owned(), table_id: table.0, instance };
        serde_json::to_vec(&owner).map_err(|why| error!(Io, "{why}"))
    }
}
