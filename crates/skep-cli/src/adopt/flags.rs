use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueHint};
use skep::AdoptOptions;

use crate::output::Format;

const AFTER_HELP: &str = "\
Examples:
  skep adopt /data/clicks --table clicks --partition-columns 'day DATE'
  skep adopt /hive/shop.db/orders --table shop.orders --valid-write-ids shop.orders:7:6:6:4
  skep adopt shop.orders --metastore thrift://localhost:9083 --dry-run
  skep adopt --database shop --metastore thrift://localhost:9083 --save-plan shop.json
  skep adopt --plan shop.json --map-location hdfs://nn:8020/warehouse=/data

Stop the table's writers and compactions first. The table is external, and Skep removes none of the files
that it finds until 'skep.clean.adopted'='true' is set.";

/// Take over a Hive or Delta table, or a folder of ORC or Parquet files, where it lies
#[derive(Args)]
#[command(after_help = AFTER_HELP, group = ArgGroup::new("described").args(["metastore", "plan"]))]
pub(crate) struct Adopt {
    /// The table's directory, or with --metastore or --plan its name there
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(required_unless_present_any = ["table", "database", "plan"])]
    pub(super) source: Option<String>,

    /// Its name in Skep, as TABLE or DATABASE.TABLE [default: its name in Hive]
    #[arg(long, value_name = "T", required_unless_present = "described")]
    #[arg(conflicts_with = "save_plan")]
    pub(super) table: Option<String>,

    /// Read and check everything, say what would happen, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// The Hive Metastore that gives the directory, the columns and the snapshot
    #[arg(long, value_name = "thrift://HOST:PORT")]
    pub(super) metastore: Option<String>,

    /// Take every table of this database
    #[arg(long, value_name = "DB", requires = "metastore", conflicts_with_all = ["source", "table", "plan"])]
    pub(super) database: Option<String>,

    /// Record what the metastore says, to adopt a copy of the files later, and adopt nothing
    #[arg(long, value_name = "FILE", requires = "metastore")]
    #[arg(conflicts_with_all = ["plan", "dry_run", "partition_columns", "properties", "allow_missing"])]
    pub(super) save_plan: Option<PathBuf>,

    /// Adopt the tables that --save-plan recorded, as they were then
    #[arg(long, value_name = "FILE")]
    pub(super) plan: Option<PathBuf>,

    /// Look under NEW for what Hive has under OLD. May be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = mapping, requires = "described")]
    map_location: Vec<(String, String)>,

    /// The writes that committed, as TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…
    #[arg(long, value_name = "LIST", conflicts_with = "described")]
    valid_write_ids: Option<String>,

    /// The transactions that committed, as WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…
    #[arg(long, value_name = "LIST", conflicts_with = "described")]
    valid_txns: Option<String>,

    /// The columns in the files, as 'id, name' or 'id BIGINT, name STRING' [default: the files' own]
    #[arg(long, value_name = "COLS", conflicts_with = "described")]
    columns: Option<String>,

    /// The types of partition columns, as 'day DATE' [default: the metastore's, or STRING]
    #[arg(long, value_name = "COLS")]
    partition_columns: Option<String>,

    /// The columns by which Hive bucketed the table
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        requires = "buckets",
        conflicts_with = "described"
    )]
    clustered_by: Vec<String>,

    /// The number of its buckets
    #[arg(long, value_name = "N", requires = "clustered_by")]
    buckets: Option<u32>,

    /// A table property, such as transactional_properties=insert_only. May be repeated
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = pair)]
    properties: Vec<(String, String)>,

    /// Go on in spite of signs that committed files are missing
    #[arg(long)]
    allow_missing: bool,

    /// How to print the report on each table
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("it needs a name and an '='")
}

/// A partition's path has an `=` too, so this parts at the one before a full path, if there is one.
pub(crate) fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let at = text.find("=/").or(text.find("=s3://")).or(text.find('='));
    let parts = at.map(|at| (&text[..at], &text[at + 1..]));
    let parts = parts.filter(|(old, new)| !old.is_empty() && !new.is_empty());
    parts.map(|(old, new)| (old.into(), new.into())).ok_or("it needs two locations and an '='")
}

impl Adopt {
    /// The argument, unless it is a table's name. With a metastore or a plan, only a `/` makes it a path.
    pub(super) fn dir(&self) -> Option<&str> {
        let is_described = self.metastore.is_some() || self.plan.is_some();
        self.source.as_deref().filter(|source| !is_described || source.contains('/'))
    }

    pub(super) fn options(&self) -> AdoptOptions {
        let mut options = AdoptOptions::new();
        let texts: [(_, fn(_, &str) -> _); 4] = [
            (&self.valid_write_ids, AdoptOptions::valid_write_ids),
            (&self.valid_txns, AdoptOptions::valid_txns),
            (&self.columns, AdoptOptions::columns),
            (&self.partition_columns, AdoptOptions::partition_columns),
        ];
        for (text, set) in texts {
            options = text.iter().fold(options, |options, text| set(options, text));
        }
        options =
            self.map_location.iter().fold(options, |it, (old, new)| it.map_location(old, new));
        options = self.properties.iter().fold(options, |it, (key, value)| it.property(key, value));
        if let Some(buckets) = self.buckets {
            options = options.clustered_by(&self.clustered_by, buckets);
        }
        options = if self.allow_missing { options.allow_missing() } else { options };
        if self.dry_run { options.dry_run() } else { options }
    }
}
