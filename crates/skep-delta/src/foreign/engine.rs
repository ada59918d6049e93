//! The kernel's way to a log's files. It only reads, and only through the table's `Storage`.

use std::collections::HashMap;
use std::iter::once;
use std::sync::Arc;

use arrow::json::ReaderBuilder;
use bytes::{Buf, Bytes};
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::{arrow_utils, reader_options};
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSlice,
    FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use skep_core::{Error, ErrorKind, ReadFile, error};
use skep_layout::TableDir;
use url::Url;

use super::files::path_of_uri;

/// What the kernel calls the table's directory. Given a `file:` URL, it would look there itself.
pub(super) const ROOT: &str = "table://root/";

type Decoded = KernelResultIteratorStatic<ArrowEngineData>;

#[derive(Clone)]
pub(super) struct StorageEngine(pub(super) TableDir);

fn passed_on(error: Error) -> KernelError {
    match error.kind() {
        ErrorKind::NotFound => KernelError::file_not_found(error),
        _ => KernelError::generic_err(error),
    }
}

fn only_reads<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("this engine only reads"))
}

impl StorageEngine {
    fn path_of(&self, url: &Url) -> KernelResult<String> {
        let uri = url.as_str();
        path_of_uri(&self.0, uri.strip_prefix(ROOT).unwrap_or(uri)).map_err(passed_on)
    }

    fn open(&self, url: &Url) -> KernelResult<Arc<dyn ReadFile>> {
        self.0.storage().open(&self.path_of(url)?).map_err(passed_on)
    }

    fn read(&self, (url, range): FileSlice) -> KernelResult<Bytes> {
        let file = self.open(&url)?;
        file.read(range.unwrap_or(0..file.size())).map_err(passed_on)
    }

    /// Says that a file does not decode.
    fn blame(&self, url: &Url, why: KernelError) -> KernelError {
        let (path, why) = (self.path_of(url).unwrap_or(url.to_string()), why.without_backtrace());
        passed_on(error!(Damaged, "{path}: {why}"))
    }

    /// The batches of each file in turn, read when the kernel gets to it.
    fn batches(
        &self,
        files: &[FileMeta],
        decode: impl Fn(Bytes, String) -> KernelResult<Decoded> + Send + 'static,
    ) -> FileDataReadResultIterator {
        let (engine, urls) =
            (self.clone(), Vec::from_iter(files.iter().map(|it| it.location.clone())));
        Box::new(urls.into_iter().flat_map(move |url| -> FileDataReadResultIterator {
            let bytes = match engine.read((url.clone(), None)) {
                Ok(bytes) => bytes,
                Err(error) => return Box::new(once(Err(error))),
            };
            let batches = decode(bytes, url.to_string());
            let engine = engine.clone();
            Box::new(
                batches.unwrap_or_else(|why| Box::new(once(Err(why)))).map(move |batch| {
                    Ok(Box::new(batch.map_err(|why| engine.blame(&url, why))?) as _)
                }),
            )
        }))
    }
}

impl Engine for StorageEngine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(Files::new(self.clone()))
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

/// It keeps what it has read, since many deletion vectors share a file and the kernel reads all of it
/// for each.
pub(super) struct Files {
    engine: StorageEngine,
    kept: Mutex<HashMap<FileSlice, Bytes>>,
}

impl Files {
    pub(super) fn new(engine: StorageEngine) -> Self {
        Self { engine, kept: Mutex::default() }
    }

    fn read(&self, slice: FileSlice) -> KernelResult<Bytes> {
        let mut kept = self.kept.lock();
        if let Some(bytes) = kept.get(&slice) {
            return Ok(bytes.clone());
        }
        let bytes = self.engine.read(slice.clone())?;
        kept.insert(slice, bytes.clone());
        Ok(bytes)
    }
}

impl StorageHandler for Files {
    /// It leaves out the directories in a log. Their files are found by the actions that name them.
    fn list_from(&self, start: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let dir = start.join(".")?;
        let path = self.engine.path_of(&dir)?;
        let entries =
            self.engine.0.storage().list(path.trim_end_matches('/')).map_err(passed_on)?;
        let mut files = Vec::new();
        for entry in entries.into_iter().filter(|entry| !entry.is_dir) {
            let location = dir.join(&crate::actions::uri_of(&entry.name))?;
            files.push(FileMeta::new(location, entry.modified as i64, entry.size));
        }
        files.retain(|file| file.location > *start);
        files.sort();
        Ok(Box::new(files.into_iter().map(Ok)))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        Ok(Box::new(Vec::from_iter(files.into_iter().map(|slice| self.read(slice))).into_iter()))
    }

    fn head(&self, url: &Url) -> KernelResult<FileMeta> {
        let mut neighbours = self.list_from(&url.join(".")?)?.flatten();
        let found = neighbours.find(|file| file.location == *url);
        found.ok_or_else(|| KernelError::file_not_found(url))
    }

    fn copy_atomic(&self, _from: &Url, _to: &Url) -> KernelResult<()> {
        only_reads()
    }

    fn put(&self, _url: &Url, _data: Bytes, _overwrite: bool) -> KernelResult<()> {
        only_reads()
    }

    fn delete(&self, _url: &Url) -> KernelResult<()> {
        only_reads()
    }
}

impl JsonHandler for StorageEngine {
    fn parse_json(
        &self,
        texts: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        arrow_utils::parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _hint: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let stored = Arc::new(arrow_utils::json_arrow_schema(&schema)?);
        Ok(self.batches(files, move |bytes, url| {
            // The kernel would take it for a commit that changed nothing.
            if bytes.is_empty() {
                return Err(KernelError::MissingData("it has no actions".into()));
            }
            let order = arrow_utils::build_json_reorder_indices(&schema)?;
            let reader = ReaderBuilder::new(stored.clone()).with_coerce_primitive(true);
            let batches = reader.build(bytes.reader())?;
            Ok(Box::new(batches.map(move |rows| arrow_utils::fixup_json_read(rows?, &order, &url))))
        }))
    }

    fn write_json_file(
        &self,
        _url: &Url,
        _rows: KernelResultIterator<'_, FilteredEngineData>,
        _overwrite: bool,
    ) -> KernelResult<u64> {
        only_reads()
    }
}

impl ParquetHandler for StorageEngine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _hint: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        Ok(self.batches(files, move |bytes, url| {
            let (footer, schema) =
                (ArrowReaderMetadata::load(&bytes, reader_options())?, schema.clone());
            let (order, columns) = arrow_utils::parquet_read_plan(&schema, &footer)?;
            let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer);
            if let Some(columns) = columns {
                reader = reader.with_projection(columns);
            }
            Ok(Box::new(reader.build()?.map(move |rows| {
                arrow_utils::fixup_parquet_read(rows?, &order, None, Some(&url), Some(&schema))
            })))
        }))
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        let bytes = self.read((file.location.clone(), None))?;
        let footer = ArrowReaderMetadata::load(&bytes, reader_options())
            .map_err(|why| self.blame(&file.location, why.into()))?;
        Ok(ParquetFooter {
            schema: Arc::new(StructType::try_from_arrow(footer.schema().as_ref())?),
        })
    }

    fn write_parquet_file(
        &self,
        _url: Url,
        _rows: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<u64> {
        only_reads()
    }
}
