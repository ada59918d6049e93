//! Tables that a metastore has described, to be adopted one by one: at once, or from a copy of their
//! files when that metastore is out of reach.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{ErrorKind, Result, Storage, TableName, bail, error};
use skep_hms::{HiveTable, Hold};
use skep_layout::select;
use skep_reader::hive::list_partition;

use super::completeness::files_read;
use super::{AdoptOptions, Adoption};
use crate::connection::Connection;
use crate::hive::catalog::{columns_of, snapshot_of};

const VERSION: u32 = 1;

/// What `skep adopt --save-plan` records.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    skep_plan: u32,
    /// The tables, each at its own snapshot.
    pub tables: Vec<HiveTable>,
}

impl Default for Plan {
    fn default() -> Self {
        Self { skep_plan: VERSION, tables: Vec::new() }
    }
}

impl Plan {
    /// Adds a table, with the files of each partition that can be listed from here. Says whether all can.
    pub fn add(
        &mut self,
        mut table: HiveTable,
        hold: &Hold,
        storage: &dyn Storage,
        options: &AdoptOptions,
    ) -> Result<bool> {
        // So that what would be refused for its types is not copied first.
        columns_of(&table.columns).and(columns_of(&table.partition_columns))?;
        let (write_ids, txns) = snapshot_of(&table)?;
        for partition in &mut table.partitions {
            let dir = match options.locations.path_of(&partition.location) {
                Err(_) if options.locations.is_empty() => continue,
                dir => dir?,
            };
            let unit = match list_partition(storage, &storage.resolve(&dir)?, "") {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                unit => unit?,
            };
            let selection =
                select(&unit.dirs, &write_ids, &txns).map_err(|why| why.context(&dir))?;
            partition.files = Some(files_read(&unit, &selection));
        }
        hold.check()?;
        let is_listed = table.partitions.iter().all(|partition| partition.files.is_some());
        self.tables.push(table);
        Ok(is_listed)
    }

    /// As JSON.
    pub fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(|why| error!(Invalid, "{why}"))
    }

    /// The reverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            skep_plan: u32,
        }
        let unreadable = |why| error!(Invalid, "it is not a plan that --save-plan wrote: {why}");
        let Head { skep_plan } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if skep_plan != VERSION {
            bail!(
                Invalid,
                "it is a plan of version {skep_plan}, and this Skep reads version {VERSION}"
            );
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }
}

impl Connection {
    /// Adopts a table that a metastore has described, just now if there is a `hold`. `None` if an
    /// earlier run has.
    pub fn adopt_once(
        self: &Arc<Self>,
        table: &HiveTable,
        hold: Option<&Hold>,
        name: TableName,
        options: &AdoptOptions,
    ) -> Result<Option<Adoption>> {
        let location = self.location_of(&options.locations.path_of(&table.location)?)?;
        let existing = self.metastore.find_table(None, name.clone());
        if existing.is_ok_and(|it| it.location == location && it.kind.is_transactional()) {
            return Ok(None);
        }
        self.adopt_described(table, hold, name, options).map(Some)
    }
}
