//! What the names in a plain table's folder mean, whichever program chose them.

use std::slice;

use skep_core::{Column, DirName, Listed, Result, Storage, bail, fold_case, join};
use skep_text::parse_value;

use crate::partition::{self, NULL_VALUE};

const TRANSACTION_LOGS: [(&str, &str); 2] = [(crate::DELTA_LOG_DIR, "Delta"), (".hoodie", "Hudi")];
const DRAFT: &str = ".tmp";
const FOUNDING_DRAFT: &str = ".new.tmp";

/// The hidden name under which an insert writes the file `name`. It tells whether the insert has made
/// the folder, which is then no partition yet.
pub(super) fn draft_name(name: &str, is_in_new_folder: bool) -> String {
    format!(".{name}{}", if is_in_new_folder { FOUNDING_DRAFT } else { DRAFT })
}

/// Whether it is the unfinished file of one of Skep's inserts, and not of another program's.
pub fn is_draft(name: &str) -> bool {
    let id =
        || name.strip_prefix(".part-")?.strip_suffix(DRAFT)?.split_once('.')?.0.split_once('-');
    id().is_some_and(|(time, random)| {
        time.parse::<u64>().is_ok()
            && random.len() == 32
            && u128::from_str_radix(random, 16).is_ok()
    })
}

/// The paths of the files that Skep's inserts have staged under `root` in an object store, and not shown.
pub fn staged_drafts(storage: &dyn Storage, root: &str) -> Result<Vec<String>> {
    let mut paths = storage.unfinished_uploads(root)?;
    paths.retain(|path| {
        path.rsplit('/').next().is_some_and(|name| is_draft(&draft_name(name, false)))
    });
    Ok(paths)
}

/// Whether it is a draft whose insert made the folder that it is in.
pub fn is_founding_draft(name: &str) -> bool {
    is_draft(name) && name.ends_with(FOUNDING_DRAFT)
}

/// Refuses the folder at `path`, which has these entries, if it is a transactional table's.
pub fn check_is_plain(path: &str, entries: &[Listed]) -> Result<()> {
    for entry in entries.iter().filter(|entry| entry.is_dir) {
        let kind = match TRANSACTION_LOGS.iter().find(|(name, _)| *name == entry.name) {
            Some((_, kind)) => kind,
            None if matches!(DirName::parse(&entry.name), Ok(Some(_))) => "Hive ACID",
            None => continue,
        };
        bail!(
            Invalid,
            "{} is part of a {kind} table, not of a folder of plain files; read as such, it \
             would show deleted and uncommitted rows",
            join(path, &entry.name)
        );
    }
    Ok(())
}

/// The unescaped key and value of a name such as `dt=2026-10-09`. A value of `None` is NULL.
pub fn key_and_value(name: &str) -> Option<(String, Option<String>)> {
    let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescape(key), (value != NULL_VALUE).then(|| unescape(value))))
}

/// Hive escapes only ASCII, but pyarrow, DuckDB and Polars escape each byte of UTF-8.
fn unescape(text: &str) -> String {
    let as_bytes: String = text.bytes().map(char::from).collect();
    let bytes = partition::unescape(&as_bytes).chars().map(|byte| byte as u8).collect();
    String::from_utf8(bytes).unwrap_or_else(|_| partition::unescape(text))
}

/// Whether a folder is one of this partition column's.
pub fn is_of_column(name: &str, column: &Column) -> bool {
    key_and_value(name).is_some_and(|(key, _)| fold_case(&key) == fold_case(&column.name))
}

/// The name that Skep gives to the same partition, such as `month=1` for `Month=01`.
pub fn own_spelling(name: &str, column: &Column) -> Result<String> {
    let text = key_and_value(name).and_then(|(_, value)| value);
    let value = parse_value(column, text.as_deref())
        .map_err(|why| why.context(format!("column '{}'", column.name)))?;
    partition::path_of(slice::from_ref(column), &[value], 0)
}
