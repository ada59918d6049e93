//! One file of an import, which can be read more than once.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use skep_core::{Error, Result, bail, error};
use skep_storage::check_is_local;

use crate::watch::Watched;
use crate::western::Utf8OrWestern;
use crate::{FileFormat, Options, Watch};

pub(crate) const BUFFER_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const SNIFFED_BYTES: u64 = 4096;
/// How often a wait for a pipe looks whether it is to stop.
const POLL: Duration = Duration::from_millis(50);

pub(crate) type Bytes<'a> = Box<dyn Read + Send + 'a>;

/// A file, or a copy of what came through a pipe.
pub struct Input {
    /// As messages name it.
    pub(crate) name: String,
    pub(crate) format: FileFormat,
    size: u64,
    is_gzipped: bool,
    /// Set once its text has turned out to be Windows-1252.
    pub(crate) is_western: AtomicBool,
    place: Place,
}

enum Place {
    Path(PathBuf),
    /// It has no name, so that not even a killed process leaves it behind.
    Copy(File),
}

impl Input {
    /// The files at these paths, where `-` is standard input and a folder stands for the files in it.
    pub fn open_all(paths: &[PathBuf], options: &Options, watch: &Watch) -> Result<Vec<Self>> {
        let mut inputs = Vec::new();
        for given in paths {
            let hint =
                "for a file in S3, use CREATE TABLE … AS SELECT * FROM 's3://…' or INSERT … SELECT";
            check_is_local(&given.to_string_lossy())
                .map_err(|why| error!(Invalid, "{why}; {hint}"))?;
            for path in files_at(given).map_err(|why| why.context(given.display()))? {
                (watch.check)()?;
                let name =
                    if is_stdin(&path) { "standard input".into() } else { path.to_string_lossy() };
                let input = Self::open(&path, &name, options, watch);
                inputs.push(input.map_err(|why| why.context(&name))?);
            }
        }
        // With files of several formats, each heeds the flags that are for it.
        let idle = inputs.iter().map(|input| Some((input, options.idle_flag(input.format)?)));
        if let Some([(input, flag), ..]) = idle.collect::<Option<Vec<_>>>().as_deref() {
            bail!(Invalid, "{flag} is not for {}, which is {}", input.name, input.format.name());
        }
        Ok(inputs)
    }

    fn open(path: &Path, name: &str, options: &Options, watch: &Watch) -> Result<Self> {
        let is_file = !is_stdin(path) && fs::metadata(path).map_err(unreadable)?.is_file();
        let place =
            if is_file { Place::Path(path.into()) } else { Place::Copy(copy(path, watch)?) };
        let (file, mut magic) = (place.open()?, [0; 2]);
        let size = file.metadata()?.len();
        let is_gzipped = file.read_exact_at(&mut magic, 0).is_ok() && magic == GZIP_MAGIC;
        let (format, is_western) = (FileFormat::Csv, AtomicBool::new(false));
        let mut input = Self { name: name.into(), format, size, is_gzipped, is_western, place };
        input.format = match options.format {
            Some(format) => format,
            None => input.sniff(FileFormat::of_path(path).0, options, &Watch::new(watch.check))?,
        };
        Ok(input)
    }

    /// A file's first bytes say more than its extension.
    fn sniff(
        &self,
        named: Option<FileFormat>,
        options: &Options,
        watch: &Watch,
    ) -> Result<FileFormat> {
        let mut start = Vec::new();
        self.text(options, watch)?.take(SNIFFED_BYTES).read_to_end(&mut start)?;
        // A header may well begin with `ORC`.
        let is_binary = start.iter().any(|byte| *byte < b'\t');
        let is_json = match start.trim_ascii_start() {
            [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'}', ..]),
            [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b']', ..]),
            _ => false,
        };
        Ok(match named {
            _ if is_binary && start.starts_with(b"PAR1") => FileFormat::Parquet,
            _ if is_binary && start.starts_with(b"ORC") => FileFormat::Orc,
            Some(format) => format,
            None if is_json => FileFormat::Json,
            None => FileFormat::Csv,
        })
    }

    /// Its bytes on disk.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Where its [`bytes`](Self::bytes) are, if they are in a file as they are.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::Path(path) if !self.is_gzipped => Some(path),
            _ => None,
        }
    }

    /// Its bytes from the start, uncompressed.
    pub(crate) fn bytes<'a>(&self, watch: &'a Watch) -> Result<Bytes<'a>> {
        // What is added to a file after this would not have been surveyed.
        let file = Watched(self.place.open()?.take(self.size), watch);
        Ok(match self.is_gzipped {
            true => Box::new(MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, file))),
            false => Box::new(file),
        })
    }

    /// The same as UTF-8. Text that is said to be UTF-8 is not checked here, where no line is known.
    pub(crate) fn text<'a>(&'a self, options: &Options, watch: &'a Watch) -> Result<Bytes<'a>> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding.filter(|encoding| *encoding != UTF_8));
        decoder
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(options.encoding.is_none_or(|it| it == UTF_8));
        let text = Box::new(decoder.build(self.bytes(watch)?));
        Ok(match options.encoding {
            Some(_) => text,
            None => Box::new(Utf8OrWestern::new(text, &self.is_western)),
        })
    }
}

impl Place {
    fn open(&self) -> Result<File> {
        match self {
            Self::Path(path) => File::open(path).map_err(unreadable),
            Self::Copy(file) => {
                let mut file = file.try_clone()?;
                Ok(file.rewind().map(|()| file)?)
            }
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => error!(NotFound, "there is no such file"),
        _ => cause.into(),
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.path().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            bail!(
                Invalid,
                "it holds the folder {}; for partitions, use CREATE TABLE … USING … LOCATION and INSERT … SELECT",
                entry.file_name().display()
            );
        }
        if !matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]) {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        bail!(Invalid, "the folder has no files");
    }
    files.sort();
    Ok(files)
}

/// Copies a pipe to its end. Another thread waits for it, since that wait cannot be cut short.
fn copy(path: &Path, watch: &Watch) -> Result<File> {
    let failed =
        |cause| error!(Io, "cannot copy it to {}: {cause}", std::env::temp_dir().display());
    let file = tempfile::tempfile().map_err(failed)?;
    let (path, mut out, (done, outcome)) = (path.to_owned(), file.try_clone()?, mpsc::channel());
    thread::Builder::new().spawn(move || {
        done.send(match is_stdin(&path) {
            true => io::copy(&mut io::stdin().lock(), &mut out),
            false => File::open(path).and_then(|mut pipe| io::copy(&mut pipe, &mut out)),
        })
    })?;
    loop {
        let outcome = outcome.recv_timeout(POLL);
        // Ctrl-C also ends the program that writes the pipe, which looks like the end of its rows.
        (watch.check)()?;
        match outcome {
            Ok(copied) => return copied.map(|_| file).map_err(failed),
            Err(RecvTimeoutError::Timeout) => {}
            Err(stopped) => return Err(failed(io::Error::other(stopped))),
        }
    }
}
