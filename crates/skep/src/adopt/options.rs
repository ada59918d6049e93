use skep_catalog::TableSpec;
use skep_core::fold_case;

use crate::hive::catalog::Locations;
use crate::options::names;

/// What [`Warehouse::adopt`](crate::Warehouse::adopt) cannot tell from a table's files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdoptOptions {
    pub(super) metastore: Option<String>,
    pub(super) locations: Locations,
    pub(super) write_ids: Option<String>,
    pub(super) txns: Option<String>,
    pub(super) columns: Option<String>,
    pub(super) partition_columns: Option<String>,
    pub(super) spec: TableSpec,
    pub(super) allow_missing: bool,
    pub(super) dry_run: bool,
}

impl AdoptOptions {
    /// Nothing is known, which is enough for a folder of plain files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the table's directory, definition and snapshot from the Hive Metastore at `thrift://HOST:PORT`.
    pub fn metastore(self, uri: &str) -> Self {
        Self { metastore: Some(uri.into()), ..self }
    }

    /// Looks under `new` for what the metastore has under `old`.
    pub fn map_location(mut self, old: &str, new: &str) -> Self {
        self.locations.add(old, new);
        self
    }

    /// Which writes had committed, as [`read_hive`](crate::HiveScanBuilder::valid_write_ids) takes them.
    /// The others never count.
    pub fn valid_write_ids(self, list: &str) -> Self {
        Self { write_ids: Some(list.into()), ..self }
    }

    /// Which compactions had, as `WATERMARK:LOWEST_OPEN:OPEN,…:ABORTED,…` of Hive's transactions.
    pub fn valid_txns(self, list: &str) -> Self {
        Self { txns: Some(list.into()), ..self }
    }

    /// The columns that the files hold, as in `id BIGINT, name`. One with no type has that of the files.
    pub fn columns(self, columns: &str) -> Self {
        Self { columns: Some(columns.into()), ..self }
    }

    /// The types of partition columns, as in `dt DATE`. Without a metastore the others are strings.
    pub fn partition_columns(self, columns: &str) -> Self {
        Self { partition_columns: Some(columns.into()), ..self }
    }

    /// How Hive bucketed the table, so that new rows go where it would look for them.
    pub fn clustered_by(
        mut self,
        columns: impl IntoIterator<Item: Into<String>>,
        buckets: u32,
    ) -> Self {
        self.spec.cluster_by = Some((names(columns), buckets));
        self
    }

    /// As [`TableOptions::property`](crate::TableOptions::property). `transactional_properties` says
    /// whether the table is to be `insert_only` or, with `default`, full ACID.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.properties.insert(key.into(), value.into());
        self
    }

    /// Goes on in spite of signs that committed files are missing, which become notes.
    pub fn allow_missing(self) -> Self {
        Self { allow_missing: true, ..self }
    }

    /// Reads and checks everything, and changes nothing.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Whether a property says if the table is to be insert-only.
    pub(super) fn says_kind(&self) -> bool {
        self.spec.properties.keys().any(|key| fold_case(key) == "transactional_properties")
    }
}
