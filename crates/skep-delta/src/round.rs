//! What a publisher does while it has a table's log.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use skep_core::{
    Column, DeltaSettings, ErrorKind, Millis, PartitionPath, Result, TableDef, TableSnapshot,
};
use skep_layout::{DELTA_DIRS, DELTA_LOG_DIR, DELTA_VECTORS_DIR};
use skep_metastore::Metastore;
use skep_txn::{LogClaim, LogNotes};
use uuid::Uuid;

use crate::actions::{Add, Fingerprint, Metadata, Protocol, actions, to_json, to_lines};
use crate::difference::{Comparison, Difference, Listed, Obstacle, PartitionNote};
use crate::entry::Entry;
use crate::log_dir::{LAST_CHECKPOINT, Log, checkpoint_file, entry_file};
use crate::metadata::{Presentation, has_physical_names};
use crate::tail::MOST_LISTED;
use crate::trim::Bounds;
use crate::vectors::VectorFile;
use crate::versions::Extra;
use crate::{Chore, checkpoint};

/// Delta's own default.
const CHECKPOINT_INTERVAL: u64 = 10;
/// A large table has checkpoints less often, so that they cost each version this many rows.
const CHECKPOINT_ROWS_PER_VERSION: u64 = 100;
/// The operation of an empty version that stands in for all before it.
const VACUUM: &str = "VACUUM";

/// The note on the log's last version.
#[derive(Clone, Serialize, Deserialize)]
struct Head {
    version: u64,
    checksum: u32,
    protocol: Protocol,
    metadata: Metadata,
    /// The table's own version then, unless this was read from the log.
    table_version: Option<u64>,
    /// Its columns then.
    columns: Vec<Column>,
    /// Of the files that it lists.
    files: Fingerprint,
    next_checkpoint: u64,
    /// Whether the log was too long to list for each version, when it was last trimmed.
    is_long: bool,
    /// Skep's first version, if those before it are another writer's.
    adopted_at: Option<u64>,
}

/// The log's last version, and the part of the table that is compared with it.
struct Footing {
    head: Option<Head>,
    listed: Listed,
    snapshot: TableSnapshot,
    is_whole: bool,
}

pub(crate) struct Round<'a> {
    pub(crate) metastore: &'a Metastore,
    pub(crate) claim: &'a LogClaim,
    pub(crate) table: &'a TableDef,
    pub(crate) settings: DeltaSettings,
    pub(crate) cleans_adopted: bool,
    pub(crate) log: Log,
}

impl Round<'_> {
    /// Brings the log up to the claim's snapshot, unless the partitions returned are in the way.
    pub(crate) fn run(&self, chore: Chore) -> Result<BTreeMap<PartitionPath, Obstacle>> {
        if !self.table.is_delta {
            return self.end_log().map(|()| BTreeMap::new());
        }
        let noted = self.noted_head()?;
        let mut footing = match self.by_notes(noted.as_ref())? {
            Some(footing) => footing,
            None => self.by_log(noted.as_ref())?,
        };
        let metadata = footing.head.as_ref().map(|head| &head.metadata);
        let mut table = Presentation {
            table: self.table,
            settings: self.settings,
            log_id: metadata.and_then(|it| it.id.parse().ok()).unwrap_or_else(Uuid::new_v4),
            is_mapped: metadata.is_some_and(Metadata::is_mapped) || has_physical_names(self.table),
        };
        let (mut found, mut vectors) = self.compare(table, &footing)?;
        if found.needs_mapping && !table.is_mapped && found.obstacles.is_empty() {
            // Every file's statistics and partition values then go under new names.
            table.is_mapped = true;
            if !footing.is_whole {
                footing = self.by_log(noted.as_ref())?;
            }
            (found, vectors) = self.compare(table, &footing)?;
        }
        if !found.obstacles.is_empty() {
            return Ok(found.obstacles);
        }

        let mut partitions = BTreeMap::new();
        for (path, note) in &found.notes {
            partitions
                .insert(path.clone(), (!note.dirs.is_empty()).then(|| to_json(note)).transpose()?);
        }
        let mut head = self.add_version(table, &footing, found, &vectors)?;
        // The version stands whatever becomes of the rest.
        let tidied = self.tidy(&mut head, chore);
        let notes = LogNotes { head: Some(to_json(&head)?), partitions };
        self.metastore.published(self.claim.pin, self.table.id, notes, footing.is_whole)?;
        tidied.map(|()| BTreeMap::new())
    }

    /// The noted version, if it is the log's last. Fails if anything is in the way of the next.
    fn noted_head(&self) -> Result<Option<Head>> {
        let head = self.claim.notes.head.as_ref().map(|note| serde_json::from_str::<Head>(note));
        let Some(Ok(head)) = head else { return self.log.make_ready().map(|_| None) };
        let is_there = match self.log.entry(head.version) {
            Err(error) if error.kind() == ErrorKind::Damaged => false,
            entry => entry?.info.skep_checksum == head.checksum,
        };
        let is_last =
            (is_there && head.is_long && self.log.seems_to_end_before(head.version + 1)?)
                || self.log.make_ready()? == Some(head.version);
        Ok((is_there && is_last).then_some(head))
    }

    /// The changed partitions. `None` if the notes do not do, or a column has changed in all partitions.
    fn by_notes(&self, head: Option<&Head>) -> Result<Option<Footing>> {
        let shapes = |columns: &[Column]| {
            BTreeSet::from_iter(
                columns.iter().map(|it| (it.id, it.name.clone(), it.ty.to_string())),
            )
        };
        let head = head.filter(|it| shapes(&it.columns).is_subset(&shapes(&self.table.columns)));
        let Some(head) = head else { return Ok(None) };
        let (notes, mut listed) = (&self.claim.notes.partitions, Listed::default());
        for (path, note) in notes.iter().filter_map(|(path, note)| Some((path, note.as_ref()?))) {
            let Ok(note) = serde_json::from_str::<PartitionNote>(note) else { return Ok(None) };
            listed.files.extend(note.files.into_iter().map(|add| (add.file(), add)));
            listed.dirs.insert(path.clone(), note.dirs);
        }
        let changed = Some(notes.keys().cloned().collect());
        let snapshot = self.metastore.snapshot(self.claim.pin, self.table.id, changed)?;
        Ok(Some(Footing { head: Some(head.clone()), listed, snapshot, is_whole: false }))
    }

    /// The whole table, and all that the log itself says.
    fn by_log(&self, noted: Option<&Head>) -> Result<Footing> {
        let snapshot = self.metastore.snapshot(self.claim.pin, self.table.id, None)?;
        let mut footing =
            Footing { head: None, listed: Listed::default(), snapshot, is_whole: true };
        let Some((version, state)) = self.log.replay()? else { return Ok(footing) };
        let Some((protocol, metadata)) = state.protocol.zip(state.metadata) else {
            return Err(self.log.damaged(&entry_file(version), "the log describes no table"));
        };
        // Its writer may have been stopped before it could sync.
        self.log.sync(DELTA_LOG_DIR)?;
        footing.listed.files = state.files.into_values().map(|add| (add.file(), add)).collect();
        let last = self.log.entry(version)?.info;
        let adopted = (last.skep_adopted_at == Some(version)).then_some(0);
        footing.head = Some(Head {
            version,
            checksum: last.skep_checksum,
            protocol,
            metadata,
            table_version: noted.map_or(adopted, |head| head.table_version),
            columns: Vec::new(),
            files: Fingerprint::of(footing.listed.files.values())?,
            // Or in the middle of a checkpoint.
            next_checkpoint: noted.map_or(version, |head| head.next_checkpoint),
            is_long: false,
            adopted_at: last.skep_adopted_at,
        });
        Ok(footing)
    }

    fn compare(&self, table: Presentation, footing: &Footing) -> Result<(Difference, VectorFile)> {
        let comparison = Comparison {
            log: &self.log,
            table,
            snapshot: &footing.snapshot,
            now: self.claim.now,
            listed: footing.listed.clone(),
            vectors: VectorFile::new(table.log_id, footing.next_version()),
            found: Difference::default(),
        };
        comparison.run()
    }

    /// Writes an entry, if there is anything to say.
    fn add_version(
        &self,
        table: Presentation,
        footing: &Footing,
        found: Difference,
        vectors: &VectorFile,
    ) -> Result<Head> {
        let (old, now) = (footing.head.as_ref(), self.claim.now);
        let before = old.map(|head| head.protocol.clone()).unwrap_or_default();
        let protocol = table.protocol(&before, !vectors.is_empty());
        let files = old.map(|head| head.files).unwrap_or_default().replacing(
            Fingerprint::of(footing.listed.files.values())?,
            Fingerprint::of(found.notes.values().flat_map(|note| &note.files))?,
        );
        let mut head = Head {
            version: old.map_or(0, |head| head.version),
            checksum: old.map_or(0, |head| head.checksum),
            metadata: table.metadata(&protocol, old.map(|head| &head.metadata), now),
            protocol,
            table_version: Some(footing.snapshot.version),
            columns: self.table.columns.clone(),
            files,
            next_checkpoint: old.map_or(CHECKPOINT_INTERVAL, |head| head.next_checkpoint),
            is_long: old.is_some_and(|head| head.is_long),
            adopted_at: old.and_then(|head| head.adopted_at),
        };
        // Compactions make no version of the table.
        let data_change = old.is_none_or(|old| old.table_version != head.table_version);
        let operation = match (old, data_change) {
            (None, _) => "CREATE TABLE",
            _ if found.removed.is_empty() && found.added.iter().all(|add| !add.data_change) => {
                "ALTER TABLE"
            }
            (_, true) => "WRITE",
            (_, false) => "OPTIMIZE",
        };
        let adds = found.added.into_iter();
        let body = to_lines(actions(
            Some(head.protocol.clone()).filter(|new| *new != before),
            Some(head.metadata.clone()).filter(|new| old.is_none_or(|old| old.metadata != *new)),
            found.removed.into_iter().map(|add| add.removal(now, data_change)),
            adds.map(|add| Add { data_change: add.data_change && data_change, ..add }),
        ))?;

        if old.is_none() {
            self.log.dir.remove("", [DELTA_VECTORS_DIR.into()])?;
            self.log.create_dir(DELTA_LOG_DIR)?;
        }
        if !vectors.is_empty() {
            vectors.write(&self.log)?;
        }
        if !found.to_hold.is_empty() {
            self.metastore.announce(self.claim.pin, self.table.id, found.to_hold)?;
        }
        if !body.is_empty() {
            self.append(&mut head, footing.next_version(), operation, body)?;
        }
        Ok(head)
    }

    fn append(&self, head: &mut Head, version: u64, operation: &str, body: String) -> Result<()> {
        let fingerprint = head.files.with(&(&head.protocol, &head.metadata))?;
        let place = (head.table_version.unwrap_or(0), head.adopted_at);
        let entry = Entry::new(self.claim.now, operation, place, fingerprint, body)?;
        self.log.append(version, &entry)?;
        (head.version, head.checksum) = (version, entry.info.skep_checksum);
        Ok(())
    }

    /// Writes a checkpoint if one is due, and removes what has expired.
    fn tidy(&self, head: &mut Head, chore: Chore) -> Result<()> {
        let retention = match chore {
            Chore::Vacuum(retention) if self.seal(head, retention)? => {
                head.next_checkpoint = head.version;
                0
            }
            Chore::Vacuum(retention) => retention,
            Chore::Follow | Chore::Tidy => self.settings.retention,
        };
        let is_due = head.version >= head.next_checkpoint;
        if is_due {
            let rows = self.write_checkpoint(retention)?;
            let interval = CHECKPOINT_INTERVAL.max(rows / CHECKPOINT_ROWS_PER_VERSION);
            head.next_checkpoint = head.version + interval;
        } else if chore != Chore::Follow {
            // Finds a checkpoint that misleads readers.
            self.log.replay()?;
        }
        if is_due || chore != Chore::Follow {
            head.is_long =
                self.log.trim(self.bounds(head), retention, self.claim.now)? > MOST_LISTED;
        }
        Ok(())
    }

    fn bounds(&self, head: &Head) -> Bounds {
        let first_own = head.adopted_at.unwrap_or(0);
        Bounds { first_own, first_removable: if self.cleans_adopted { 0 } else { first_own } }
    }

    /// If even the last version is older than the retention, adds an empty one and says so. An entry
    /// names what it removes, and the last one has to stay, with other programs' files about it.
    fn seal(&self, head: &mut Head, retention: Millis) -> Result<bool> {
        let last = self.log.entry(head.version)?.info;
        let is_old = self.claim.now.saturating_sub(last.timestamp) >= retention;
        let is_removable = |it: &Extra| *it.covers.start() >= self.bounds(head).first_removable;
        if is_old
            && (last.operation != VACUUM || self.log.versions()?.extras.iter().any(is_removable))
        {
            self.append(head, head.version + 1, VACUUM, String::new())?;
        }
        Ok(is_old)
    }

    /// Returns the number of its rows.
    fn write_checkpoint(&self, retention: Millis) -> Result<u64> {
        let Some((version, state)) = self.log.replay()? else { return Ok(0) };
        let rows = state.into_actions(retention, self.claim.now);
        self.log.replace(&checkpoint_file(version), &checkpoint::encode(&rows)?)?;
        let pointer = json!({ "version": version, "size": rows.len() });
        self.log.replace(LAST_CHECKPOINT, pointer.to_string().as_bytes())?;
        Ok(rows.len() as u64)
    }

    /// For a table that another kind has replaced. Its log would go on showing the old rows.
    fn end_log(&self) -> Result<()> {
        self.log.check_tail(&self.log.versions()?)?;
        self.log.dir.remove("", DELTA_DIRS.map(String::from))?;
        self.metastore.published(self.claim.pin, self.table.id, LogNotes::default(), true)
    }
}

impl Footing {
    fn next_version(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.version + 1)
    }
}
