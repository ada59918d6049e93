//! Adopting another writer's Delta table. Its log goes on as the one that Skep publishes.

use std::sync::Arc;

use skep_catalog::set_properties;
use skep_core::{Clock, Result, SystemClock, TableDef, TableName, bail};

use super::{AdoptOptions, Adoption};
use crate::connection::Connection;

impl Connection {
    /// Adopts the newest version of the table at this stored location.
    pub(super) fn adopt_delta(
        self: &Arc<Self>,
        location: String,
        name: TableName,
        options: &AdoptOptions,
    ) -> Result<Adoption> {
        let texts =
            [&options.write_ids, &options.txns, &options.columns, &options.partition_columns];
        if texts.iter().any(|text| text.is_some())
            || options.spec.cluster_by.is_some()
            || options.allow_missing
            || !options.locations.is_empty()
        {
            bail!(Invalid, "a Delta table's log says what it has, so only properties can be given");
        }
        self.check_adoptable(&name, &location)?;
        let path = self.dir.path_of(&location);
        let blame = |why: skep_core::Error| why.context(format!("the Delta table at {path}"));
        let version =
            self.latest_foreign(&TableDef { location, ..TableDef::new(name, Vec::new()) })?;
        let mut takeover = version.take_over().map_err(blame)?;
        let given = options.spec.properties.clone().into_iter().map(|(key, it)| (key, Some(it)));
        takeover.table = set_properties(&takeover.table, &Vec::from_iter(given))?;

        let mut notes = vec![format!(
            "version {} of its Delta log becomes version 0; Delta readers keep the earlier ones",
            version.number
        )];
        if !takeover.dropped_properties.is_empty() {
            let keys = takeover.dropped_properties.join(", ");
            notes.push(format!("these properties are not kept: {keys}"));
        }
        if !takeover.has_vectors && takeover.table.settings()?.delta.deletion_vectors {
            notes.push(
                "its readers will need deletion vectors from the first delete or update on, unless \
                 'delta.enableDeletionVectors'='false' is set before that"
                    .into(),
            );
        }
        let manifest = takeover.manifest().map_err(blame)?;
        let begin_log = || takeover.begin_log(SystemClock.now());
        Ok(Adoption { notes, ..self.adopt(manifest, options.dry_run, &begin_log)? })
    }
}
