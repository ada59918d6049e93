//! `app_version`: how far each application has come in a table. A commit only moves it on, and a
//! restore puts it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_core::{Result, Seq, TableId, bail};

use crate::state::State;
use crate::store::{Space, Store};
use crate::table::Table;
use crate::{CommitRequest, Manager, TableChange};

/// A position in an application's input, which may be committed only once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppVersion {
    /// The application.
    pub app_id: String,
    /// The position.
    pub version: i64,
}

/// Applications, each with its position in a table or with none.
pub type Positions = BTreeMap<String, Option<i64>>;

impl Manager {
    /// The last version that an application committed to the table.
    pub fn app_version(&self, table: TableId, app_id: String) -> Result<Option<i64>> {
        self.run_synced(|state| {
            let table = state.table(table)?;
            table.def()?;
            Ok((table.app_version(&state.store, &app_id)?, table.counters.last_commit))
        })
    }
}

impl State {
    pub(crate) fn check_app_version(
        &self,
        table: TableId,
        change: &TableChange,
        app: Option<&AppVersion>,
        snapshot: Seq,
    ) -> Result<()> {
        let Some(AppVersion { app_id, version }) = app else { return Ok(()) };
        let table = self.table(table)?;
        let rewound = change.rewinds.as_ref().and_then(|positions| positions.get(app_id).copied());
        match rewound
            .map_or_else(|| table.app_version(&self.store, app_id), Ok)?
            .filter(|last| last >= version)
        {
            Some(last) => bail!(
                AlreadyApplied,
                "'{app_id}' is at version {last} in {}, so {version} is not new",
                table.def()?.name
            ),
            None => table.check_not_rewound(&self.store, app_id, snapshot),
        }
    }

    /// For each table, where the applications are that the commit will move.
    pub(crate) fn positions_before(
        &self,
        request: &CommitRequest,
    ) -> Result<BTreeMap<TableId, Positions>> {
        let of_table = |(id, change): (&TableId, &Arc<TableChange>)| {
            let (table, rewound) =
                (self.table(*id)?, change.rewinds.iter().flat_map(Positions::keys));
            let apps = rewound.chain(request.app.iter().map(|app| &app.app_id));
            let positions = apps.map(|app| Ok((app.clone(), table.app_version(&self.store, app)?)));
            Ok((*id, positions.collect::<Result<_>>()?))
        };
        request.tables.iter().map(of_table).collect()
    }
}

impl Table {
    fn app_version(&self, store: &Store, app_id: &str) -> Result<Option<i64>> {
        store.get(Space::AppVersion.of(self.record.id).text(app_id))
    }

    pub(crate) fn set_position(&self, store: &mut Store, app_id: &str, position: Option<i64>) {
        let key = Space::AppVersion.of(self.record.id).text(app_id);
        match position {
            Some(version) => store.put(key, &version),
            None => store.remove(key),
        }
    }

    /// Else the input between the two positions would be skipped.
    fn check_not_rewound(&self, store: &Store, app: &str, snapshot: Seq) -> Result<()> {
        let mut commits = self.commits_since(store, snapshot)?.into_iter();
        match commits.find(|it| it.is_restore && it.earlier_positions.contains_key(app)) {
            Some(restore) => bail!(
                Conflict,
                "transaction {} restored {} and rewound '{app}'",
                restore.txn,
                self.def()?.name
            ),
            None => Ok(()),
        }
    }
}
