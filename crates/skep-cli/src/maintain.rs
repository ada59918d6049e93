//! `skep maintain`: the compaction and cleaning that short-lived processes leave undone.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep::internals::{self, Connection};
use skep_core::TxnId;
use skep_text::printable;

use crate::failure::Failure;
use crate::messages::{self, count};
use crate::progress::Progress;
use crate::settings::Settings;

pub(crate) fn run(settings: &Settings) -> Result<(), Failure> {
    let warehouse = settings.existing_warehouse()?;
    let connection = internals::connection(&warehouse)?;
    let earlier = published(&connection)?;
    let watched = Arc::clone(&connection);
    let progress = Progress::start(move || at_work(&watched).unwrap_or_else(|| "cleaning".into()));
    warehouse.maintain()?;
    drop(progress);
    messages::status(match published(&connection)?.difference(&earlier).count() {
        0 => "ran the cleaner; no compaction was due".into(),
        done => format!("ran {} and the cleaner", count(done as u64, "compaction")),
    });
    Ok(())
}

/// The transactions of the compactions on record whose output became visible.
fn published(connection: &Connection) -> skep::Result<BTreeSet<TxnId>> {
    let requests = connection.compactions()?;
    Ok(requests.iter().filter_map(|request| request.committed.and(request.txn)).collect())
}

fn at_work(connection: &Connection) -> Option<String> {
    let mut requests = connection.compactions().ok()?;
    requests.retain(|request| request.is_active());
    let request = requests.first()?;
    let table = connection.name_of(request.table).ok()??;
    let place = format!("{table} {}", request.partition);
    Some(printable(&format!("compacting {} ({} to go)", place.trim_end(), requests.len())))
}
