//! Compaction, cleaning and publishing that a caller waits for. The client of a server has them done there.

use skep_core::{PartitionPath, Result, TableDef};
use skep_delta::Chore;
use skep_metastore::remote::Errand;
use skep_txn::CompactionKind;

use crate::connection::Connection;

impl Connection {
    /// Runs an errand, in this process or in its server.
    pub fn run_errand(&self, errand: Errand) -> Result<()> {
        if let Some(outcome) = self.metastore.delegate(&errand) {
            return outcome;
        }
        match errand {
            Errand::Clean => self.upkeep.cleaner.step().map(drop),
            Errand::Vacuum(table, retention) => {
                self.upkeep.cleaner.vacuum(table, retention).map(drop)
            }
            Errand::Compact(table, partition, kind) => self.upkeep.compact(table, partition, kind),
            Errand::Relieve(crowded) => self.upkeep.relieve(&crowded),
            Errand::WriteRedo(table) => self.upkeep.write_redo(Some(table)),
            Errand::Maintain => self.maintain(),
            Errand::Publish(table) => self.publish(table, Chore::Follow),
            Errand::VacuumLog(table, retention) => {
                self.publish(table, retention.map_or(Chore::Tidy, Chore::Vacuum))
            }
            Errand::CompleteLog(table) => self.complete_log(&*self.metastore.table(None, table)?),
        }
    }

    /// Compacts these partitions in turn, or without `waits` only queues them. An error among them ends it.
    pub fn compact(
        &self,
        table: &TableDef,
        mut partitions: impl Iterator<Item = Result<PartitionPath>>,
        kind: CompactionKind,
        waits: bool,
    ) -> Result<()> {
        let outcome = self.publishing_around(table, || {
            partitions.try_for_each(|partition| match waits {
                true => self.run_errand(Errand::Compact(table.id, partition?, kind)),
                false => self.metastore.enqueue(table.id, partition?, kind, true).map(drop),
            })
        });
        self.wake_upkeep();
        outcome
    }

    /// As [`run_errand`](Self::run_errand), where a failure leaves the caller's own work standing.
    pub(crate) fn try_errand(&self, errand: Errand) {
        self.run_errand(errand).unwrap_or_else(|error| log::warn!("{error}"));
    }
}
