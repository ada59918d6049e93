//! What transactions should do, said with sets of rows. It has no ids, files or compaction.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

/// A partition's value.
pub type Zone = Option<u8>;

/// A version of a row. No two are ever equal, so a version is its own identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// What upserts match on. Appends may repeat it.
    pub key: i64,
    /// The partition, in a table that has them.
    pub zone: Zone,
    /// Set by an append and kept by all else. An upsert's frame lacks it.
    pub serial: Option<i64>,
    /// The statement that wrote this version.
    pub stamp: i64,
}

/// A table's contents.
pub type Rows = BTreeSet<Row>;

/// A write.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Adds rows with these keys and zones.
    Append(Vec<(i64, Zone)>),
    /// Deletes these keys.
    Delete(Range<i64>),
    /// Stamps these keys anew, and perhaps moves them to another zone.
    Update(Range<i64>, Option<Zone>),
    /// Gives each key its zone, or with `None` deletes it.
    Upsert(BTreeMap<i64, Option<Zone>>),
    /// Replaces all rows.
    Overwrite(Vec<(i64, Zone)>),
    /// Replaces the partitions that get rows.
    OverwritePartitions(Vec<(i64, Zone)>),
}

/// The rows that a statement with this stamp makes of keys and zones.
pub fn new_rows(given: &[(i64, Zone)], stamp: i64) -> Vec<Row> {
    given
        .iter()
        .zip(0..)
        .map(|(&(key, zone), index)| Row { key, zone, serial: Some(stamp * 100 + index), stamp })
        .collect()
}

impl Statement {
    /// Whether it needs the table to itself.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Self::Overwrite(_) | Self::OverwritePartitions(_))
    }
}

/// One transaction's work on one table.
#[derive(Clone, Debug)]
pub struct Draft {
    partitioned: bool,
    /// The table's version and rows at the snapshot.
    base: (usize, Rows),
    /// What the transaction sees now.
    pub rows: Rows,
    /// How many columns have been added to the table, as it sees it.
    pub added_columns: usize,
    alters: bool,
    /// `Some(true)` if it has the table to itself, and `Some(false)` if it shares it with other writers.
    pub exclusive: Option<bool>,
    changed: Rows,
    written: BTreeSet<Zone>,
    overwritten: BTreeSet<Zone>,
    replaces_table: bool,
    upserted: BTreeSet<i64>,
    /// The old and the new versions of the rows that it updated.
    images: [Rows; 2],
    /// Whether it took away one half of an update of its own.
    splits_updates: bool,
}

/// A row of the change feed: its version, its `_change_type` and the row.
pub type Change = (usize, &'static str, Row);

impl Draft {
    fn partition(&self, row: &Row) -> Zone {
        row.zone.filter(|_| self.partitioned)
    }

    fn rows_where(&self, test: impl Fn(&Row) -> bool) -> Vec<Row> {
        self.rows.iter().copied().filter(test).collect()
    }

    /// Returns how many rows it inserted, updated and deleted.
    pub fn apply(&mut self, statement: &Statement, stamp: i64) -> [usize; 3] {
        self.exclusive = Some(statement.is_exclusive() || self.exclusive == Some(true));
        let (old, new, updated): (Vec<Row>, Vec<Row>, usize) = match statement {
            Statement::Append(given) => (Vec::new(), new_rows(given, stamp), 0),
            Statement::Delete(keys) => {
                (self.rows_where(|row| keys.contains(&row.key)), Vec::new(), 0)
            }
            Statement::Update(keys, zone) => {
                let old = self.rows_where(|row| keys.contains(&row.key));
                (
                    old.clone(),
                    old.iter()
                        .map(|row| Row { zone: zone.unwrap_or(row.zone), stamp, ..*row })
                        .collect(),
                    old.len(),
                )
            }
            Statement::Upsert(zones) => {
                self.upserted.extend(zones.keys());
                let old = self.rows_where(|row| zones.contains_key(&row.key));
                let mut new: Vec<_> = old
                    .iter()
                    .filter_map(|row| Some(Row { zone: zones[&row.key]?, stamp, ..*row }))
                    .collect();
                let (updated, absent) = (
                    new.len(),
                    zones.iter().filter(|(key, _)| old.iter().all(|row| row.key != **key)),
                );
                new.extend(absent.filter_map(|(&key, &zone)| {
                    Some(Row { key, zone: zone?, serial: None, stamp })
                }));
                (old, new, updated)
            }
            Statement::Overwrite(given) | Statement::OverwritePartitions(given) => {
                let whole = matches!(statement, Statement::Overwrite(_)) || !self.partitioned;
                self.replaces_table |= whole;
                let new = new_rows(given, stamp);
                let old =
                    self.rows_where(|row| whole || new.iter().any(|new| new.zone == row.zone));
                (old, new, 0)
            }
        };
        let partitions: BTreeSet<_> =
            old.iter().chain(&new).map(|row| self.partition(row)).collect();
        match statement.is_exclusive() {
            true => self.overwritten.extend(&partitions),
            false => self.changed.extend(&old),
        }
        self.follow_updates(statement, &old, &new[..updated], !partitions.is_empty());
        self.written.extend(partitions);
        self.rows.retain(|row| !old.contains(row));
        self.rows.extend(&new);
        [new.len() - updated, updated, old.len() - updated]
    }

    fn follow_updates(&mut self, statement: &Statement, old: &[Row], new: &[Row], writes: bool) {
        let [before, after] = &mut self.images;
        self.splits_updates |= statement.is_exclusive() && writes && !after.is_empty();
        for row in old.iter().filter(|_| !statement.is_exclusive()) {
            let is_updated = new.iter().any(|new| new.key == row.key);
            self.splits_updates |= !self.base.1.contains(row) && after.contains(row) != is_updated;
            before.extend(is_updated.then_some(row));
        }
        after.extend(new);
    }

    /// Adds a column that stays NULL.
    pub fn add_column(&mut self) {
        (self.exclusive, self.alters) = (Some(true), true);
        self.added_columns += 1;
    }

    /// Whether committing it makes a new version.
    pub fn has_changes(&self) -> bool {
        !self.written.is_empty() || self.replaces_table || self.alters
    }

    /// A new table that begins with what this transaction sees.
    pub fn into_table(self) -> Table {
        Table { rows: self.rows, added_columns: self.added_columns, ..Table::new(self.partitioned) }
    }
}

/// A table and its commits.
#[derive(Clone, Debug, Default)]
pub struct Table {
    partitioned: bool,
    /// The committed rows.
    pub rows: Rows,
    added_columns: usize,
    commits: Vec<Draft>,
    /// The rows and the added columns of each version but the latest.
    earlier: Vec<(Rows, usize)>,
}

impl Table {
    /// An empty table, partitioned by zone or not at all.
    pub fn new(partitioned: bool) -> Self {
        Self { partitioned, ..Self::default() }
    }

    /// The number of commits since its creation.
    pub fn version(&self) -> usize {
        self.commits.len()
    }

    /// Starts a transaction's work on it.
    pub fn draft(&self) -> Draft {
        self.draft_at(self.version())
    }

    /// As [`draft`](Self::draft), for a transaction whose snapshot has this version.
    pub fn draft_at(&self, version: usize) -> Draft {
        let earlier = self.earlier.get(version).cloned();
        let (rows, added_columns) =
            earlier.unwrap_or_else(|| (self.rows.clone(), self.added_columns));
        let (exclusive, changed, written, overwritten, replaces_table, upserted) =
            Default::default();
        let (partitioned, base) = (self.partitioned, (version, rows.clone()));
        Draft {
            partitioned,
            base,
            rows,
            added_columns,
            alters: false,
            exclusive,
            changed,
            written,
            overwritten,
            replaces_table,
            upserted,
            images: Default::default(),
            splits_updates: false,
        }
    }

    /// The rows of a version.
    pub fn rows_at(&self, version: usize) -> &Rows {
        self.earlier.get(version).map_or(&self.rows, |(rows, _)| rows)
    }

    /// The change feed of these versions, in order.
    pub fn changes(&self, versions: RangeInclusive<usize>) -> Vec<Change> {
        let mut changes = Vec::new();
        for version in versions {
            let Some(draft) = version.checked_sub(1).map(|last| &self.commits[last]) else {
                changes.extend(self.rows_at(0).iter().map(|row| (0, "insert", *row)));
                continue;
            };
            let sides = [self.rows_at(version - 1), self.rows_at(version)];
            let types = [["delete", "update_preimage"], ["insert", "update_postimage"]];
            for side in [0, 1] {
                let changed = sides[side].iter().filter(|row| {
                    !sides[1 - side].contains(row)
                        || draft.overwritten.contains(&draft.partition(row))
                });
                let is_update = |row| !draft.splits_updates && draft.images[side].contains(row);
                changes.extend(
                    changed.map(|row| (version, types[side][is_update(row) as usize], *row)),
                );
            }
        }
        changes.sort();
        changes
    }

    /// Commits the rows of an earlier version, by overwriting each partition that was written since.
    pub fn restore(&mut self, version: usize) {
        let written =
            BTreeSet::from_iter(self.commits[version..].iter().flat_map(|it| it.written.clone()));
        let rows = self.rows_at(version).clone();
        let overwritten = written.clone();
        self.commit(Draft { rows, written, overwritten, replaces_table: true, ..self.draft() });
    }

    /// Whether the draft must fail to commit.
    pub fn conflicts_with(&self, draft: &Draft) -> bool {
        let lost_to = |winner: &Draft| {
            winner.alters
                || !draft.changed.is_disjoint(&winner.changed)
                || draft
                    .changed
                    .iter()
                    .any(|row| winner.overwritten.contains(&draft.partition(row)))
                || winner
                    .written
                    .iter()
                    .any(|zone| draft.replaces_table || draft.overwritten.contains(zone))
        };
        let key_was_added =
            self.rows.difference(&draft.base.1).any(|row| draft.upserted.contains(&row.key));
        draft.has_changes() && (key_was_added || self.commits[draft.base.0..].iter().any(lost_to))
    }

    /// Commits a draft that does not conflict.
    pub fn commit(&mut self, draft: Draft) {
        if draft.has_changes() {
            self.earlier.push((self.rows.clone(), self.added_columns));
            self.added_columns = draft.added_columns;
            self.rows.retain(|row| draft.rows.contains(row) || !draft.base.1.contains(row));
            self.rows.extend(draft.rows.difference(&draft.base.1));
            self.commits.push(draft);
        }
    }
}
