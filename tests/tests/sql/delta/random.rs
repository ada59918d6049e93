//! Seeded random changes, schema changes and compactions. `SKEP_DELTA_SEEDS` says how many seeds.

use std::ops::Range;

use skep_delta::{Chore, ForeignVersion};
use skep_reader::Batches;
use skep_testkit::Dice;

use super::*;

const STEPS: usize = 40;
const NAMES: [&str; 6] = ["a", "b", "C", "d e", "f.g", "col-3"];

pub(super) struct Walk {
    pub(super) lake: Lake,
    dice: Dice,
    /// The columns between `id` and `p`, each with its index in [`TYPES`] and whether it has been widened.
    columns: Vec<(&'static str, usize, bool)>,
    partition_values: &'static [&'static str],
    last_id: u64,
}

impl Walk {
    pub(super) fn new(seed: u64) -> Self {
        println!("-- seed {seed}");
        let (lake, dice) = (Lake::new("n INT", ""), Dice::new(seed));
        let mut walk = Self { lake, dice, columns: Vec::new(), partition_values: &[], last_id: 0 };
        walk.replace();
        walk
    }

    /// Begins on a table that another writer has filled from the first lake, by `p` if it is told to.
    pub(super) fn adopted(seed: u64, copy: impl FnOnce(&Lake, &Lake, bool)) -> Self {
        let mut walk = Self::new(seed);
        (0..3).for_each(|_| walk.write("INTO"));
        walk.lake.publish();
        let source = std::mem::replace(&mut walk.lake, Lake::vacant());
        copy(&source, &walk.lake, walk.dice.percent(75));
        walk.lake.register();
        let rows = walk.lake.our_rows();
        walk.lake.adopt();
        assert_eq!(walk.lake.our_rows(), rows);
        for (_, ty, is_widened) in &mut walk.columns {
            *is_widened = TYPES[*ty].0.contains("CHAR");
        }
        walk
    }

    fn run(&mut self, statement: impl Into<String>) {
        let statement = statement.into();
        println!("{statement};");
        self.lake.run(statement);
    }

    fn any_type(&self) -> usize {
        self.dice.below(TYPES.len() as u64) as usize
    }

    fn replace(&mut self) {
        self.columns = NAMES[..3].iter().map(|name| (*name, self.any_type(), false)).collect();
        let columns = self.columns.iter().map(|(name, ty, _)| format!("`{name}` {}", TYPES[*ty].0));
        let columns = Vec::from_iter(columns).join(", ");
        let (ty, values) = self.dice.pick(&PARTITION_TYPES);
        self.partition_values = values;
        let layout = self.dice.pick(&["PARTITIONED BY (p)", "PARTITIONED BY (p)", ""]);
        let buckets = self.dice.pick(&["CLUSTERED BY (id) INTO 2 BUCKETS", ""]);
        let (vectors, kept) = (self.dice.percent(75), self.dice.pick(&["0s", "1h"]));
        self.run(format!(
            "CREATE OR REPLACE TABLE t (id BIGINT NOT NULL, {columns}, p {ty}) USING delta {layout} {buckets}
             TBLPROPERTIES ('delta.enableDeletionVectors'='{vectors}', 'skep.history.retention'='0s',
               'delta.deletedFileRetentionDuration'='{kept}')"
        ));
    }

    fn value(&self, choices: &[&'static str]) -> &'static str {
        if self.dice.percent(15) { "NULL" } else { self.dice.pick(choices) }
    }

    fn write(&mut self, verb: &str) {
        let (mut rows, mut partition) = (Vec::new(), self.value(self.partition_values));
        for _ in 0..=self.dice.below(6) {
            self.last_id += 1;
            if self.dice.percent(25) {
                partition = self.value(self.partition_values);
            }
            let values = Vec::from_iter(self.columns.iter().map(|it| self.value(TYPES[it.1].1)));
            rows.push(format!("({}, {}, {partition})", self.last_id, values.join(", ")));
        }
        let names = Vec::from_iter(self.columns.iter().map(|it| it.0)).join("`, `");
        self.run(format!("INSERT {verb} t (id, `{names}`, p) VALUES {}", rows.join(", ")));
    }

    fn change(&mut self) {
        let some = format!("id % 4 = {}", self.dice.below(4));
        let (name, ty, _) = self.dice.pick(&self.columns);
        match self.dice.below(5) {
            0 => self.run(format!("DELETE FROM t WHERE {some}")),
            1 => self
                .run(format!("UPDATE t SET `{name}` = {} WHERE {some}", self.value(TYPES[ty].1))),
            _ => self.write("INTO"),
        }
    }

    fn alter(&mut self) {
        let at = self.dice.below(self.columns.len() as u64) as usize;
        let (name, ty, is_widened) = self.columns[at];
        let free =
            Some(self.dice.pick(&NAMES)).filter(|new| self.columns.iter().all(|it| it.0 != *new));
        match (self.dice.below(4), free) {
            (0, Some(new)) => {
                self.columns[at].0 = new;
                self.run(format!("ALTER TABLE t RENAME COLUMN `{name}` TO `{new}`"));
            }
            (1, _) if self.columns.len() > 1 => {
                self.columns.remove(at);
                self.run(format!("ALTER TABLE t DROP COLUMN `{name}`"));
            }
            _ if !is_widened && !TYPES[ty].2.is_empty() => {
                self.columns[at].2 = true;
                let wider = self.dice.pick(TYPES[ty].2);
                self.run(format!("ALTER TABLE t ALTER COLUMN `{name}` TYPE {wider}"));
            }
            (_, Some(new)) => {
                let ty = self.any_type();
                self.columns.push((new, ty, false));
                self.run(format!("ALTER TABLE t ADD COLUMNS (`{new}` {})", TYPES[ty].0));
            }
            _ => {}
        }
    }

    fn step(&mut self) {
        match self.dice.below(100) {
            0..50 => self.change(),
            50..56 => {
                self.run("BEGIN");
                (0..3).for_each(|_| self.change());
                self.run(self.dice.pick(&["COMMIT", "COMMIT", "ROLLBACK"]));
            }
            56..76 => self.alter(),
            76..83 => self.run("ALTER TABLE t COMPACT 'minor' AND WAIT"),
            83..88 => self.run("OPTIMIZE t"),
            88..91 => self.write("OVERWRITE"),
            91..94 => self.run("VACUUM t RETAIN 0 HOURS"),
            94..96 => {
                let vectors = self.dice.percent(50);
                self.run(format!(
                    "ALTER TABLE t SET TBLPROPERTIES ('delta.enableDeletionVectors'='{vectors}')"
                ));
            }
            96..98 => {
                self.run("DROP TABLE t");
                self.run(format!("CREATE TABLE t USING delta {}", self.lake.location()));
            }
            98 => self.run("TRUNCATE TABLE t"),
            _ => self.replace(),
        }
    }

    /// Publishes, with no compaction unless the log needs one.
    fn compare(&self, judge: &Peer) {
        let connection = internals::connection(&self.lake.warehouse).unwrap();
        let table = internals::table_id(&self.lake.warehouse.table("t").unwrap());
        let outcome = connection.publisher().publish(table, Chore::Follow, Default::default());
        if outcome.unwrap().into_lag().is_some() {
            self.lake.publish();
        }
        connection.upkeep.cleaner.step().unwrap();
        println!("-- published");
        let ours = self.lake.our_rows();
        assert_eq!(judge.rows(&self.lake.folder).unwrap(), ours);

        // Skep gets the same from the log, when it takes that for another writer's.
        let entry = connection.metastore.table(None, table).unwrap();
        let logged = ForeignVersion::latest(connection.dir.table(&entry.location), &entry).unwrap();
        let batches = Batches::new(logged.plan(&Default::default()).unwrap(), 1);
        let mut rows =
            Vec::from_iter(batches.flat_map(|it| skep_testkit::lines(&it.unwrap()).unwrap()));
        rows.sort();
        assert_eq!(rows, ours);
    }

    /// Takes its steps, and has the judge look after this share of them and at the end.
    pub(super) fn take(&mut self, judge: &Peer, percent: u64) {
        for _ in 0..STEPS {
            self.step();
            if self.dice.percent(percent) {
                self.compare(judge);
            }
        }
        self.compare(judge);
    }
}

pub(super) fn seeds(usual: u64) -> Range<u64> {
    0..std::env::var("SKEP_DELTA_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

#[test]
fn delta_rs_reads_the_same_rows_after_random_changes() {
    for seed in seeds(6) {
        let mut walk = Walk::new(seed);
        walk.take(&DELTA_RS, 50);
        assert_eq!(walk.lake.theirs("wrongly_skipped"), NO_ROWS);
        // It passes only if the fingerprint has followed every change.
        walk.lake.theirs("checkpoint");
        walk.lake.assert_clean();
    }
}
