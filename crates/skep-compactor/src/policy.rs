//! What is worth merging. Pure functions of a partition's directories.
//!
//! **Minor.** Deltas are cut into runs at open write ids and at ranges that another Worker has taken.
//! Within a run, a stretch is merged once it has more directories than the table's threshold and no
//! one of them is over a quarter of its bytes. A byte is so rewritten only into a directory several
//! times larger, which makes the total work n log n. If open ids cut the runs too short for that and
//! the directories pile up, the cheapest stretch of each run is merged anyway.
//!
//! **Major.** It takes all below the lowest open or taken write id, once the deltas or the deleted rows
//! come to the table's share of the base. With no base, the first delta stands in for one. Unless the
//! share was set by hand they must also come to 256 KiB, or a tiny base would be rewritten every few
//! commits.

use std::ops::Range;
use std::sync::Arc;

use skep_core::{
    DirEntry, DirKind, DirName, Format, Purpose, Result, Settings, TableSnapshot, TxnId,
};
use skep_layout::select;
use skep_txn::{CompactionKind, Merge, PartitionStatus};

const DEFAULT_DELTA_SHARE: f64 = 0.1;
const MIN_MAJOR_CHURN_BYTES: f64 = 256.0 * 1024.0;
/// Below this, a directory's cost is in opening it and not in its size.
const MIN_DIR_WEIGHT: u64 = 8 * 1024;
const TIER_FACTOR: u64 = 4;
const PILED_UP: usize = 64;

type Dirs<'a> = [&'a Arc<DirEntry>];

/// The merges to carry out: those that are due, or if `by_hand` all that are possible. `txn` is the
/// compaction's own.
pub fn merges(
    status: &PartitionStatus,
    kind: CompactionKind,
    by_hand: bool,
    txn: TxnId,
) -> Result<Vec<Merge>> {
    let snapshot = &status.snapshot;
    let dirs = snapshot.partitions.first().map_or(&[][..], |partition| &partition.dirs);
    let settings = snapshot.table.settings()?;
    let thresholds = (!by_hand).then_some(&settings);
    if !by_hand && !settings.auto_compaction {
        return Ok(Vec::new());
    }
    // Hive 3.1 cannot read a name with a `_v` suffix.
    let visibility = (snapshot.table.format != Format::Orc).then_some(txn);
    let merge = |inputs: &Dirs, outputs: &[DirName]| Merge {
        inputs: inputs.iter().map(|dir| dir.name).collect(),
        outputs: outputs.iter().map(|name| DirName { visibility, ..*name }).collect(),
    };
    let is_free = |dir: &DirEntry| !status.busy.iter().any(|ids| ids.contains(&dir.name.last));
    if kind == CompactionKind::Major {
        let below_open = snapshot.write_ids.clone().for_purpose(Purpose::Compactor);
        let selection = select(dirs, &snapshot.write_ids, &snapshot.txns)?;
        let inputs: Vec<_> = selection
            .to_read()
            .take_while(|dir| dir.name.last <= below_open.high_watermark() && is_free(dir))
            .collect();
        // As in Hive, originals alone are worth making a base of.
        let is_originals = |dir: &DirEntry| dir.name == DirEntry::name_of_originals();
        let last = inputs.last().filter(|last| {
            last.name.kind != DirKind::Base || (is_originals(last) && !last.files.is_empty())
        });
        let is_due = thresholds.is_none_or(|settings| has_churned(&inputs, settings));
        return Ok(last
            .filter(|_| is_due)
            .map(|last| merge(&inputs, &[DirName::base(last.name.last.max(0))]))
            .into_iter()
            .collect());
    }

    let deltas = select(dirs, &snapshot.write_ids, &snapshot.txns)?.deltas;
    let runs = deltas.chunk_by(|a, b| {
        is_free(a) && is_free(b) && snapshot.write_ids.is_settled(&(a.name.first..=b.name.last))
    });
    let stretches =
        runs.filter_map(|run| match thresholds.map(|settings| settings.delta_count_threshold) {
            None => Some(run).filter(|run| shrinks(run)),
            Some(threshold) => {
                let piled_up = deltas.len() > PILED_UP.max(threshold);
                tier(run, threshold)
                    .or_else(|| cheapest(run, threshold).filter(|_| piled_up))
                    .map(|stretch| &run[stretch])
            }
        });
    let to_merge = |inputs: &Dirs| {
        let (first, last) = (inputs.first()?.name.first, inputs.last()?.name.last);
        Some(merge(
            inputs,
            &[DirKind::DeleteDelta, DirKind::Delta]
                .map(|kind| DirName::spanning(kind, first, last)),
        ))
    };
    Ok(stretches.filter_map(to_merge).collect())
}

/// The merge that writes a Parquet table's base again, in the table's present types.
pub(crate) fn base_alone(snapshot: &TableSnapshot, txn: TxnId) -> Result<Option<Merge>> {
    let dirs = snapshot.partitions.first().map_or(&[][..], |partition| &partition.dirs);
    let base = select(dirs, &snapshot.write_ids, &snapshot.txns)?.base.map(|base| base.name);
    let can_be_rewritten = |base: &DirName| {
        snapshot.table.format == Format::Parquet
            && snapshot.write_ids.accepts_compacted_base(base.last)
    };
    Ok(base.filter(can_be_rewritten).map(|base| Merge {
        inputs: vec![base],
        outputs: vec![DirName { visibility: Some(txn), ..DirName::base(base.last.max(0)) }],
    }))
}

fn has_churned(inputs: &Dirs, settings: &Settings) -> bool {
    let Some((base, deltas)) = inputs.split_first() else { return false };
    let delta_bytes: u64 = deltas.iter().map(|dir| dir.bytes()).sum();
    let deleted: u64 = deltas
        .iter()
        .filter(|dir| dir.name.kind == DirKind::DeleteDelta)
        .map(|dir| dir.rows())
        .sum();
    let dead_bytes = base.bytes() as f64 * (deleted as f64 / base.rows().max(1) as f64).min(1.0);
    let churn = dead_bytes.max(delta_bytes as f64);
    match settings.delta_share_threshold {
        Some(share) => churn > share * base.bytes() as f64,
        None => churn > DEFAULT_DELTA_SHARE * base.bytes() as f64 && churn >= MIN_MAJOR_CHURN_BYTES,
    }
}

/// Whether merging these would leave fewer directories.
fn shrinks(dirs: &Dirs) -> bool {
    dirs.len() > 2 || matches!(dirs, [a, b] if a.name.kind == b.name.kind)
}

fn weight(dir: &DirEntry) -> u64 {
    dir.bytes().max(MIN_DIR_WEIGHT)
}

/// Whether a stretch may begin or end here. Directories of one write id go together, since the
/// output would hide any that were left out.
fn is_boundary(run: &Dirs, index: usize) -> bool {
    index == 0 || index == run.len() || run[index - 1].name.last < run[index].name.first
}

/// The first, and then longest, stretch of more than `threshold` directories of like size.
fn tier(run: &Dirs, threshold: usize) -> Option<Range<usize>> {
    (0..run.len().saturating_sub(threshold)).filter(|start| is_boundary(run, *start)).find_map(
        |start| {
            let (mut total, mut largest, mut best) = (0, 0, None);
            for end in start + 1..=run.len() {
                (total, largest) =
                    (total + weight(run[end - 1]), weight(run[end - 1]).max(largest));
                // A low threshold leaves too few directories for the full factor.
                let factor = TIER_FACTOR.min((end - start).div_ceil(2) as u64);
                if end - start > threshold
                    && largest * factor <= total
                    && is_boundary(run, end)
                    && shrinks(&run[start..end])
                {
                    best = Some(start..end);
                }
            }
            best
        },
    )
}

/// The lightest stretch of more than `threshold` directories, or all of a shorter run.
fn cheapest(run: &Dirs, threshold: usize) -> Option<Range<usize>> {
    let length = threshold.saturating_add(1).max(3).min(run.len());
    let starts = (0..=run.len() - length).filter(|start| is_boundary(run, *start));
    let stretches = starts.filter_map(|start| {
        Some(start..(start + length..=run.len()).find(|end| is_boundary(run, *end))?)
    });
    let bytes =
        |stretch: &Range<usize>| run[stretch.clone()].iter().map(|dir| weight(dir)).sum::<u64>();
    stretches.filter(|stretch| shrinks(&run[stretch.clone()])).min_by_key(bytes)
}
