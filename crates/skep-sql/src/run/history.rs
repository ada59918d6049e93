//! DESCRIBE HISTORY and RESTORE.

use datafusion::sql::sqlparser::ast::TableVersion;
use skep_core::Result;
use skep_txn::LockKind;

use super::{Run, check_transactional};
use crate::Output;
use crate::parser::ast::Name;

impl Run<'_> {
    pub(super) fn describe_history(&self, name: &Name, limit: Option<u64>) -> Result<Output> {
        let lookup = self.lookup()?;
        let table = self.find_in(&lookup, name)?;
        Ok(Output::Rows(lookup.reader()?.history(table.id, limit.unwrap_or(u64::MAX))?.into()))
    }

    pub(super) fn restore(&self, name: &Name, version: &TableVersion) -> Result<Output> {
        let table = self.find(name)?;
        check_transactional(&table, "RESTORE")?;
        self.write(table.id, LockKind::ExclusiveWrite, |txn| {
            let as_of = self.planning_in(txn.reader(), |planner| {
                self.release_other_tables(planner, Some(table.id))?;
                planner.as_of(version)
            })?;
            txn.restore(table.id, as_of, self.txn.is_none(), &|| self.progress.check())
        })
    }
}
