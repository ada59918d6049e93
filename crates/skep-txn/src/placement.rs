//! Where the warehouse keeps its managed tables, and how an object store knows it.

use serde::{Deserialize, Serialize};
use skep_core::{Result, TableName, bail, is_s3, join};

use crate::Manager;
use crate::state::State;
use crate::store::Space;

/// What a connection must know before it touches S3.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// The `s3://` path that holds the databases' directories. `None` if the warehouse's own directory does.
    pub data_root: Option<String>,
    /// Whether it has never had a table or a second database.
    pub is_new: bool,
    /// See [`Kv::instance`](skep_core::Kv::instance).
    pub instance: Option<String>,
}

impl Placement {
    /// Fails unless `root` is the data root, or can become it.
    pub fn check_root(&self, root: &str) -> Result<()> {
        match &self.data_root {
            _ if !is_s3(root) => bail!(Invalid, "a data root must be an s3:// path"),
            Some(own) if own != root => {
                bail!(Invalid, "the warehouse's data root is {own}, and cannot become {root}")
            }
            None if !self.is_new => bail!(
                Invalid,
                "a data root is chosen when a warehouse is created, and this one has none; \
                 CREATE DATABASE … LOCATION '{root}' puts new tables there"
            ),
            _ => Ok(()),
        }
    }
}

impl Manager {
    /// The warehouse's placement.
    pub fn placement(&self) -> Result<Placement> {
        self.run_repeatable(|state| self.placement_in(state))
    }

    fn placement_in(&self, state: &State) -> Result<Placement> {
        Ok(Placement {
            data_root: state.store.get(Space::DataRoot.key())?,
            is_new: state.counters.table == 0 && state.databases.len() == 1,
            instance: self.kv.instance()?,
        })
    }

    /// Gives a new warehouse its data root, durably, and moves the default database there.
    pub fn set_data_root(&self, root: String) -> Result<()> {
        self.run_synced(|state| {
            let placement = self.placement_in(state)?;
            placement.check_root(&root)?;
            let name = TableName::DEFAULT_DATABASE;
            if let (None, Some(database)) = (placement.data_root, state.databases.get_mut(name)) {
                database.location = join(&root, &database.location);
                state.store.put(Space::Database.key().text(name), &*database);
                state.store.put(Space::DataRoot.key(), &root);
            }
            Ok(((), state.next_seq()))
        })
    }
}
