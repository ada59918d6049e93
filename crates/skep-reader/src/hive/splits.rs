//! Gives the chosen files of one unit their row ids, and makes splits of them.
//!
//! A file without ids has the write id and statement of its directory, or 0 outside any, and the
//! bucket in its name. Its rows are numbered on from those of that directory's earlier files of the
//! same bucket, where earlier means by path as a string.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use skep_core::{
    BucketProperty, Coverage, DirKind, DirName, Result, RowId, ValidWriteIdList, WriteId, bail,
};

use super::file_name::FileName;
use super::footer::{Footer, Ids};
use crate::Split;
use crate::file_scan::{FileScan, PartitionScan, Places};
use crate::merge::EventMerge;
use crate::split::Chunk;

/// What a snapshot reads in one unit.
#[derive(Default)]
pub(super) struct Chosen {
    /// The originals or the base, and then each delta.
    pub(super) dirs: Vec<ChosenDir>,
    /// Each with the name of its directory.
    pub(super) deletes: Vec<(DirName, Footer)>,
}

pub(super) struct ChosenDir {
    /// `None` for the originals.
    pub(super) name: Option<DirName>,
    /// By path, each with the number of its shape.
    pub(super) files: Vec<(Footer, usize)>,
}

/// `None` if the name does not say, or says more than a row id can hold.
pub(super) fn bucket_of(footer: &Footer) -> Option<u16> {
    let bucket = FileName::parse(&footer.path).bucket()?;
    u16::try_from(bucket).ok().filter(|bucket| *bucket <= BucketProperty::MAX_PART)
}

impl Chosen {
    pub(super) fn data_files(&self) -> impl Iterator<Item = &Footer> {
        self.dirs.iter().flat_map(|dir| &dir.files).map(|(footer, _)| footer)
    }

    pub(super) fn delete_files(&self) -> impl Iterator<Item = &Footer> {
        self.deletes.iter().map(|(_, footer)| footer)
    }

    /// Whether a data file updates or deletes rows, as before Hive 3.
    pub(super) fn must_merge(&self) -> bool {
        self.data_files().filter_map(Footer::events).any(|events| !events.only_inserts)
    }

    pub(super) fn numbering<'a>(&self, write_ids: &'a ValidWriteIdList) -> Numbering<'a> {
        let has_changes = self.must_merge() || !self.deletes.is_empty();
        Numbering { write_ids, plain_buckets: self.has_plain_buckets(), has_changes }
    }

    /// Whether originals have plain bucket numbers. They must if the events that change them do.
    fn has_plain_buckets(&self) -> bool {
        let events = || self.data_files().chain(self.delete_files()).filter_map(Footer::events);
        let telling = events().filter(|events| !events.only_inserts).last().or(events().last());
        telling.is_some_and(|events| events.plain_buckets)
    }

    pub(super) fn to_splits(
        &self,
        partition: &Arc<PartitionScan>,
        places: &[Places],
    ) -> Result<Vec<Split>> {
        let planner =
            Planner { partition, places, numbering: self.numbering(&partition.write_ids) };
        let mut streams = Vec::new();
        for dir in &self.dirs {
            streams.extend(planner.streams_of(dir)?);
        }
        if !self.must_merge() {
            return Ok(streams.into_iter().flatten().map(Split::of_chunk).collect());
        }
        // An event file with a name of its own could be about any bucket.
        let by_bucket =
            self.data_files().all(|file| file.events().is_none() || bucket_of(file).is_some());
        let mut buckets: BTreeMap<u16, Vec<_>> = BTreeMap::new();
        for stream in streams {
            let bucket = stream.first().filter(|_| by_bucket).map_or(0, |chunk| chunk.file.bucket);
            buckets.entry(bucket).or_default().push(stream);
        }
        let merge =
            |(bucket, streams)| EventMerge { partition: partition.clone(), bucket, streams };
        Ok(buckets.into_iter().map(merge).map(Split::of_merge).collect())
    }
}

pub(super) struct Numbering<'a> {
    write_ids: &'a ValidWriteIdList,
    plain_buckets: bool,
    /// Whether any event updates or deletes a row.
    has_changes: bool,
}

/// A file that has rows.
pub(super) struct Numbered<'a> {
    pub(super) footer: &'a Footer,
    pub(super) shape: usize,
    /// `None` if it stores its ids.
    pub(super) first_id: Option<RowId>,
}

impl Numbering<'_> {
    /// The directory's files by bucket.
    pub(super) fn files_of<'a>(&self, dir: &'a ChosenDir) -> Result<Vec<Numbered<'a>>> {
        let mut files = Vec::from_iter(dir.files.iter().filter(|(footer, _)| footer.rows() > 0));
        // Files of no bucket join the end of bucket 0, where they shift no id that Hive gave.
        files.sort_by_key(|(footer, _)| {
            bucket_of(footer).map_or((0, true), |bucket| (bucket, false))
        });
        let (mut numbered, mut next_id) = (Vec::new(), None::<RowId>);
        for (footer, shape) in files {
            let bucket = bucket_of(footer).unwrap_or(0);
            let first_id = match footer.ids {
                Ids::Implied => {
                    self.check_implied(dir.name, footer)?;
                    let follows = next_id.filter(|next| next.bucket.bucket() == bucket);
                    let first = follows.unwrap_or_else(|| self.first_id(dir.name, bucket));
                    next_id = Some(RowId { row: first.row + footer.rows() as i64, ..first });
                    Some(first)
                }
                Ids::Stored | Ids::Events(_) => None,
            };
            numbered.push(Numbered { footer, shape: *shape, first_id });
        }
        Ok(numbered)
    }

    fn first_id(&self, dir: Option<DirName>, bucket: u16) -> RowId {
        let bucket = match dir {
            None if self.plain_buckets => BucketProperty(bucket.into()),
            _ => BucketProperty::new(bucket, dir.and_then(|dir| dir.statement).unwrap_or(0)),
        };
        RowId { write_id: dir.map_or(0, |dir| dir.first), bucket, row: 0 }
    }

    /// Refuses a file without ids where the right rows could only be guessed.
    fn check_implied(&self, dir: Option<DirName>, footer: &Footer) -> Result<()> {
        let path = &footer.path;
        if dir.is_some_and(|dir| {
            dir.kind == DirKind::Delta && !self.write_ids.is_settled(&dir.write_ids())
        }) {
            bail!(
                Invalid,
                "Not enough history available: {path} mixes writes that the snapshot sees with \
                 others, and its rows do not say which is which"
            );
        }
        if self.has_changes
            && FileName::parse(path).bucket().is_some()
            && bucket_of(footer).is_none()
        {
            bail!(
                Invalid,
                "{path} has a bucket number too high to match its rows with their deletes"
            );
        }
        Ok(())
    }
}

struct Planner<'a> {
    partition: &'a Arc<PartitionScan>,
    places: &'a [Places],
    numbering: Numbering<'a>,
}

impl Planner<'_> {
    /// The directory's chunks by bucket, in lists that are each in row id order.
    fn streams_of(&self, dir: &ChosenDir) -> Result<Vec<Vec<Chunk>>> {
        let mut streams = Vec::<Vec<Chunk>>::new();
        for Numbered { footer, shape, first_id } in self.numbering.files_of(dir)? {
            let chunks = Chunk::all_of(
                self.file_scan(dir.name, footer, shape, first_id),
                &footer.chunk_rows,
            );
            let follows = first_id.is_some_and(|first| first.row > 0);
            let is_implied =
                |stream: &&mut Vec<Chunk>| stream.iter().any(|chunk| chunk.file.first_id.is_some());
            match streams.last_mut().filter(|_| follows).filter(is_implied) {
                Some(stream) => stream.extend(chunks),
                None => streams.push(chunks.collect()),
            }
        }
        Ok(streams)
    }

    fn file_scan(
        &self,
        dir: Option<DirName>,
        footer: &Footer,
        shape: usize,
        first_id: Option<RowId>,
    ) -> FileScan {
        let named = dir.map_or(WriteId::MIN..=WriteId::MAX, |dir| dir.write_ids());
        let write_ids = match (first_id, footer.events()) {
            (Some(first), _) => first.write_id..=first.write_id,
            (None, Some(events)) => {
                *named.start().min(events.write_ids.start())
                    ..=*named.end().max(events.write_ids.end())
            }
            (None, None) => named,
        };
        FileScan {
            partition: self.partition.clone(),
            file: footer.stored_file(),
            bucket: bucket_of(footer).unwrap_or(0),
            first_id,
            // A file without ids is visible as a whole. Others may hold open or aborted writes.
            check_write_ids: first_id.is_none()
                && self.partition.write_ids.coverage(&write_ids) != Coverage::All,
            write_ids,
            places: self.places.get(shape).cloned(),
            decoder: OnceLock::new(),
            verdicts: OnceLock::new(),
        }
    }
}
