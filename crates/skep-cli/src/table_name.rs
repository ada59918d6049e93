//! A table that an argument names.

use skep::Error;
pub(crate) use skep_catalog::parse_table_name as parse;
use skep_core::TableName;

/// The query for all of the table's rows.
pub(crate) fn select_all(name: &TableName) -> String {
    format!("SELECT * FROM {}.{}", quoted(&name.database), quoted(&name.table))
}

pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// For an error in a statement that the user never typed.
pub(crate) fn without_excerpt(error: &Error) -> Error {
    Error::new(error.kind(), error.to_string())
}
