//! The table as the log has it: the last checkpoint, and the entries since.

use std::collections::BTreeMap;

use skep_core::{Millis, Result, bail};

use crate::actions::{
    Action, Add, Descriptor, Fingerprint, Metadata, Protocol, Remove, actions, from_lines,
};
use crate::checkpoint;
use crate::log_dir::{Log, checkpoint_file, entry_file};

/// What all actions so far come to.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) protocol: Option<Protocol>,
    pub(crate) metadata: Option<Metadata>,
    /// By path.
    pub(crate) files: BTreeMap<String, Add>,
    tombstones: BTreeMap<(String, Option<Descriptor>), Remove>,
}

impl State {
    fn apply(&mut self, actions: Vec<Action>) {
        for action in actions {
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            if let Some(remove) = action.remove {
                let is_it = |add: &Add| add.deletion_vector == remove.deletion_vector;
                if self.files.get(&remove.path).is_some_and(is_it) {
                    self.files.remove(&remove.path);
                }
                self.tombstones
                    .insert((remove.path.clone(), remove.deletion_vector.clone()), remove);
            }
            if let Some(add) = action.add {
                self.tombstones.remove(&(add.path.clone(), add.deletion_vector.clone()));
                self.files.insert(add.path.clone(), add);
            }
        }
    }

    fn fingerprint(&self) -> Result<Fingerprint> {
        Fingerprint::of(self.files.values())?.with(&(&self.protocol, &self.metadata))
    }

    /// The rows of its checkpoint, with the removals that are not yet `retention` old.
    pub(crate) fn into_actions(self, retention: Millis, now: Millis) -> Vec<Action> {
        let recent = self.tombstones.into_values();
        let recent = recent.filter(|it| now.saturating_sub(it.deletion_timestamp) < retention);
        let removes = recent.map(|remove| Remove { data_change: false, ..remove });
        let adds = self.files.into_values().map(|add| Add { data_change: false, ..add });
        actions(self.protocol, self.metadata, removes, adds).collect()
    }
}

impl Log {
    /// Another program's counts only if it has the fingerprint of Skep's entry.
    pub(crate) fn checkpoint(&self, version: u64) -> Result<State> {
        let (file, mut state) = (checkpoint_file(version), State::default());
        let decoded = checkpoint::decode(self.read(&file)?);
        let (actions, is_own) = decoded.map_err(|why| self.damaged(&file, why))?;
        state.apply(actions);
        if !is_own && self.entry(version)?.info.skep_fingerprint != Some(state.fingerprint()?) {
            bail!(
                Damaged,
                "{} is another program's checkpoint, and not of the version that Skep wrote; move \
                 it out of the Delta log and run `skep maintain`",
                self.dir.path_of(&file)
            );
        }
        Ok(state)
    }

    /// The last version and its state, or `None` if the log is empty. It fails on another writer's commit.
    pub(crate) fn replay(&self) -> Result<Option<(u64, State)>> {
        let versions = self.versions()?;
        let Some(last) = versions.last() else { return Ok(None) };
        self.check_tail(&versions)?;
        // Skep's first entry needs nothing from before it.
        let start = self.entry(last)?.info.skep_adopted_at.unwrap_or(0);
        let (first, mut state) = match versions.checkpoints.range(start..).next_back() {
            Some(&version) => (version + 1, self.checkpoint(version)?),
            None => (start, State::default()),
        };
        for version in first..=last {
            let actions = from_lines(&self.entry(version)?.body);
            state.apply(actions.map_err(|why| self.damaged(&entry_file(version), why))?);
        }
        Ok(Some((last, state)))
    }
}
