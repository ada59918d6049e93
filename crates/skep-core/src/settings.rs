//! The table properties that Skep acts on.

use crate::{Format, Millis, Result, TableDef, TableKind, bail, error, fold_case};

const DAY: Millis = 24 * 60 * 60 * 1000;

// Hive or Delta would act on these, so storing one that we do not know would be ignoring it.
const RESERVED_NAMESPACES: [&str; 8] = [
    "skep.",
    "serialization.",
    "delta.",
    "hive.",
    "compactor.",
    "compactorthreshold.",
    "orc.",
    "parquet.",
];
const RESERVED_KEYS: [&str; 11] = [
    "no_auto_compaction",
    "no_cleanup",
    "external.table.purge",
    "external",
    "auto.purge",
    "immutable",
    "skip.header.line.count",
    "skip.footer.line.count",
    "field.delim",
    "line.delim",
    "escape.delim",
];

const DELTA_LOG_KEYS: [&str; 4] = [
    "delta.enabledeletionvectors",
    "delta.deletedfileretentionduration",
    "delta.minreaderversion",
    "delta.minwriterversion",
];

/// The compression of data files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// None.
    None,
    /// Deflate: `zlib` in ORC and `gzip` in Parquet.
    Deflate,
    /// Snappy.
    Snappy,
    /// Zstandard.
    Zstd,
}

/// A table's properties, parsed, with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Whether the Initiator looks at the table.
    pub auto_compaction: bool,
    /// A minor compaction is due with more delta directories than this.
    pub delta_count_threshold: usize,
    /// A major compaction is due once the deltas exceed this share of the base. `None` if unset.
    pub delta_share_threshold: Option<f64>,
    /// How long replaced files are kept for history.
    pub retention: Millis,
    /// The compression of new files.
    pub codec: Codec,
    /// Whether dropping an external table removes its files.
    pub purge: bool,
    /// Whether files that the table adopted may be removed, once nothing needs them.
    pub cleans_adopted: bool,
    /// What applies to a table's Delta log.
    pub delta: DeltaSettings,
}

/// The properties of a table that was created `USING delta`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeltaSettings {
    /// Whether deletes are published as deletion vectors, and not through a compaction.
    pub deletion_vectors: bool,
    /// How long a file stays after its removal has been published.
    pub retention: Millis,
    /// The lowest reader version that the log may ask for.
    pub min_reader_version: u8,
    /// The same for writers.
    pub min_writer_version: u8,
}

impl Settings {
    /// Parses Skep's own keys. Refuses any other key in a namespace that is not the user's.
    pub fn parse(table: &TableDef) -> Result<Self> {
        let mut settings = Self {
            auto_compaction: true,
            delta_count_threshold: 10,
            delta_share_threshold: None,
            retention: 7 * DAY,
            codec: Codec::Snappy,
            purge: false,
            cleans_adopted: false,
            delta: DeltaSettings {
                deletion_vectors: true,
                retention: DAY / 24,
                min_reader_version: 1,
                min_writer_version: 2,
            },
        };
        // Those of another writer's table are addressed to that writer.
        for (key, value) in table.properties.iter().filter(|_| !table.is_foreign()) {
            let applied = settings.apply(table, &fold_case(key), &fold_case(value.trim()));
            applied.map_err(|why| why.context(format!("property '{key}'='{value}'")))?;
        }
        Ok(settings)
    }

    /// Whether a key is not the user's own, and so is matched in any case.
    pub fn is_reserved(key: &str) -> bool {
        let key = fold_case(key);
        RESERVED_KEYS.contains(&key.as_str())
            || RESERVED_NAMESPACES.iter().any(|namespace| key.starts_with(namespace))
    }

    fn apply(&mut self, table: &TableDef, key: &str, value: &str) -> Result<()> {
        let expected = |what: &str| error!(Invalid, "expected {what}");
        let flag = || value.parse::<bool>().map_err(|_| expected("true or false"));
        let version = |most: u8| {
            let version = value.parse().ok().filter(|version| (1..=most).contains(version));
            version.ok_or_else(|| expected(&format!("a version from 1 to {most}")))
        };
        let format = table.format;
        match (key, format) {
            _ if !Self::is_reserved(key) => {}
            _ if table.kind == TableKind::View => bail!(Invalid, "a view has no files"),
            ("external", _) => bail!(
                Invalid,
                "a table is external if it was created with a LOCATION, and stays as it is"
            ),
            ("external.table.purge", _) => self.purge = flag()?,
            ("parquet.compression", Format::Parquet) => self.codec = codec(value, "gzip")?,
            ("orc.compress", Format::Orc) => self.codec = codec(value, "zlib")?,
            ("parquet.compression" | "orc.compress", _) => {
                bail!(Invalid, "the table's format is {format}")
            }
            _ if table.kind == TableKind::Plain => {
                bail!(Invalid, "it does not apply to a table of plain files")
            }
            ("no_auto_compaction", _) => self.auto_compaction &= !flag()?,
            ("compactorthreshold.hive.compactor.delta.num.threshold", _) => {
                let count = value.parse().ok().filter(|count| *count > 0);
                self.delta_count_threshold =
                    count.ok_or_else(|| expected("a whole number above 0"))?;
            }
            ("compactorthreshold.hive.compactor.delta.pct.threshold", _) => {
                let share =
                    value.parse::<f64>().ok().filter(|share| share.is_finite() && *share >= 0.0);
                self.delta_share_threshold =
                    Some(share.ok_or_else(|| expected("a share such as 0.1"))?);
            }
            ("skep.clean.adopted", _) => self.cleans_adopted = flag()?,
            ("skep.history.retention", _) => {
                self.retention = duration(value)
                    .ok_or_else(|| expected("a duration such as 0s, 30m, 24h or 7d"))?;
            }
            // Small files are merged anyway, so only turning that off has an effect.
            ("delta.autooptimize.autocompact", _) => self.auto_compaction &= flag()?,
            // A statement always writes one file for each partition and bucket, and every table
            // records what a change feed needs.
            ("delta.autooptimize.optimizewrite" | "delta.enablechangedatafeed", _) => drop(flag()?),
            _ if DELTA_LOG_KEYS.contains(&key) && !table.is_delta => {
                bail!(Invalid, "it applies only to a table created USING delta")
            }
            ("delta.enabledeletionvectors", _) => self.delta.deletion_vectors = flag()?,
            ("delta.deletedfileretentionduration", _) => {
                self.delta.retention = interval(value)
                    .ok_or_else(|| expected("an interval such as 'interval 7 days'"))?;
            }
            ("delta.minreaderversion", _) => self.delta.min_reader_version = version(3)?,
            ("delta.minwriterversion", _) => self.delta.min_writer_version = version(7)?,
            _ => bail!(Invalid, "Skep does not support this property"),
        }
        Ok(())
    }
}

fn codec(value: &str, deflate: &str) -> Result<Codec> {
    match value {
        "none" | "uncompressed" => Ok(Codec::None),
        "snappy" => Ok(Codec::Snappy),
        "zstd" => Ok(Codec::Zstd),
        _ if value == deflate => Ok(Codec::Deflate),
        _ => bail!(Invalid, "expected none, snappy, zstd or {deflate}"),
    }
}

fn duration(text: &str) -> Option<Millis> {
    let units = [("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", DAY)];
    let (count, unit) =
        units.into_iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    count.trim_end().parse::<Millis>().ok()?.checked_mul(unit)
}

/// Delta's spelling, `interval 2 hours`, or Skep's own.
fn interval(text: &str) -> Option<Millis> {
    let words = Vec::from_iter(text.strip_prefix("interval").unwrap_or(text).split_whitespace());
    let [count, unit] = words[..] else { return duration(text) };
    let unit = match unit.trim_end_matches('s') {
        "second" => 1000,
        "minute" => 60_000,
        "hour" => 3_600_000,
        "day" => DAY,
        "week" => 7 * DAY,
        _ => return None,
    };
    count.parse::<Millis>().ok()?.checked_mul(unit)
}
