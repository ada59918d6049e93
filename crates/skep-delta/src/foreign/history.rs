//! What another writer's log says of its commits.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use skep_core::{Millis, Result, error};

use super::ForeignVersion;
use crate::log_dir::entry_file;

/// One commit. What its writer did not record is `None`.
pub struct ForeignCommit {
    /// Its number.
    pub version: u64,
    /// The time by which `TIMESTAMP AS OF` finds it.
    pub time: Millis,
    /// The writer's name for what it did.
    pub operation: Option<String>,
    /// The rows that it inserted, updated and deleted.
    pub rows: [Option<i64>; 3],
    /// An application, and its position in its input.
    pub app: Option<(String, i64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    commit_info: Option<Value>,
    txn: Option<Value>,
}

/// The names that Spark and delta-rs have for each count. A MERGE has several, and the first is right.
const METRICS: [&[&str]; 3] = [
    &["numTargetRowsInserted", "num_target_rows_inserted", "numOutputRows", "num_added_rows"],
    &["numTargetRowsUpdated", "num_target_rows_updated", "numUpdatedRows", "num_updated_rows"],
    &["numTargetRowsDeleted", "num_target_rows_deleted", "numDeletedRows", "num_deleted_rows"],
];

impl ForeignVersion {
    /// The last `limit` commits up to this one that can still be read, newest first.
    pub fn history(&self, limit: u64) -> Result<Vec<ForeignCommit>> {
        let first = self.snapshot.oldest()?.max((self.number + 1).saturating_sub(limit));
        let times = self.writing_times()?.into_iter().rev();
        let wanted = times.filter(|(version, _)| (first..=self.number).contains(version));
        wanted.map(|(version, time)| self.commit(version, time)).collect()
    }

    /// The last version up to this one that was committed by then.
    pub(super) fn version_at(&self, millis: i64) -> Result<Option<u64>> {
        if self.has_times_in_commits() {
            return self.snapshot.version_at(millis);
        }
        // The kernel would take the last entry's time as it is, even if the clock had gone back.
        let is_early = |time: Millis| Millis::try_from(millis).is_ok_and(|limit| time <= limit);
        let mut times = self.writing_times()?.into_iter();
        let found = times.rfind(|(version, time)| *version <= self.number && is_early(*time));
        Ok(found.map(|(version, _)| version))
    }

    fn has_times_in_commits(&self) -> bool {
        let property = self.table.properties.get("delta.enableInCommitTimestamps");
        property.is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    /// As Delta has them: when each entry's file was written, but after the one before.
    fn writing_times(&self) -> Result<BTreeMap<u64, Millis>> {
        let (mut times, mut earliest) = (self.log.entry_times()?, 0);
        for time in times.values_mut() {
            *time = earliest.max(*time);
            earliest = *time + 1;
        }
        Ok(times)
    }

    fn commit(&self, version: u64, written: Millis) -> Result<ForeignCommit> {
        let (path, mut info, mut app) = (self.log.dir.path_of(&entry_file(version)), None, None);
        let file = self.log.dir.storage().open(&path)?;
        for line in serde_json::Deserializer::from_slice(&file.read(0..file.size())?).into_iter() {
            let line: Line = line.map_err(|why| error!(Damaged, "{path}: {why}"))?;
            (info, app) = (info.or(line.commit_info), app.or(line.txn));
        }
        let (info, app) = (info.unwrap_or_default(), app.unwrap_or_default());
        let count = |name: &&str| match &info["operationMetrics"][name] {
            Value::String(digits) => digits.parse().ok(),
            other => other.as_i64(),
        };
        let recorded = info["inCommitTimestamp"].as_u64().filter(|_| self.has_times_in_commits());
        Ok(ForeignCommit {
            version,
            time: recorded.unwrap_or(written),
            operation: info["operation"].as_str().map(String::from),
            rows: METRICS.map(|names| names.iter().find_map(count)),
            app: app["appId"].as_str().map(String::from).zip(app["version"].as_i64()),
        })
    }
}
