//! `skep cat`: the rows of a Hive table's directory.

use std::path::PathBuf;

use clap::Args;
use skep::arrow::array::{ArrayRef, AsArray, RecordBatch};
use skep::arrow::datatypes::{DataType, Schema};

use crate::adopt::mapping;
use crate::failure::Failure;
use crate::messages;
use crate::output::{self, Format, Stdout};
use crate::progress::{Progress, Tally};

/// Print the rows of a Hive table directory. Needs no warehouse, and changes nothing
#[derive(Args)]
#[command(after_help = output::VALUES_HELP)]
pub(crate) struct Cat {
    /// The table's directory, local or s3://, or with --metastore its name. Partition columns are printed last
    dir: PathBuf,

    /// The Hive Metastore that gives the table's columns, partitions and snapshot
    #[arg(long, value_name = "thrift://HOST:PORT", conflicts_with = "valid_write_ids")]
    metastore: Option<String>,

    /// Look under NEW for what the metastore has under OLD. May be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = mapping, requires = "metastore")]
    map_location: Vec<(String, String)>,

    /// The snapshot to read, as TABLE:WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,… Without it, every write
    /// found is assumed committed
    #[arg(long, value_name = "LIST")]
    valid_write_ids: Option<String>,

    /// Print writeid, bucketid and rowid first
    #[arg(long)]
    row_ids: bool,

    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Cat {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let mut builder = skep::read_hive(&self.dir);
        if let Some(list) = &self.valid_write_ids {
            builder = builder.valid_write_ids(list);
        }
        if let Some(uri) = &self.metastore {
            builder = builder.metastore(uri);
        }
        builder =
            self.map_location.iter().fold(builder, |it, (old, new)| it.map_location(old, new));
        let scan = if self.row_ids { builder.row_ids() } else { builder }.read()?;
        if let Some(assumption) = scan.assumption() {
            messages::note(assumption);
        }
        let tally = Tally::default();
        let out = Stdout::after(Progress::of_rows("printed", &tally));
        let mut printer = self.format.printer(self.names(&scan.schema()), out)?;
        for batch in scan {
            let batch = batch?;
            printer.print(&self.columns(&batch), batch.num_rows())?;
            tally.add(batch.num_rows());
        }
        Ok(printer.finish().map(drop)?)
    }

    /// The scan returns row ids as one struct, whose parts are printed as columns.
    fn names(&self, schema: &Schema) -> Vec<String> {
        let fields = schema.fields().iter().enumerate();
        let fields = fields.flat_map(|(index, field)| match field.data_type() {
            DataType::Struct(parts) if self.row_ids && index == 0 => parts.iter().collect(),
            _ => vec![field],
        });
        fields.map(|field| field.name().clone()).collect()
    }

    fn columns(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        match batch.columns() {
            [ids, rest @ ..] if self.row_ids => [ids.as_struct().columns(), rest].concat(),
            all => all.to_vec(),
        }
    }
}
