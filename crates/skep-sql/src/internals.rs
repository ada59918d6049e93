//! What the program and the Python package build on. It is not part of the public interface, and may change in any
//! release.

use crate::Session;
pub use crate::expression::Expressions;
pub use crate::parser::KEYWORDS;

/// A session in the same database, with no transaction, that shares this one's threads and memory.
pub fn branch(session: &Session) -> Session {
    session.branch()
}

/// The full name of a table that may be named without its database.
pub fn qualify(session: &Session, name: &str) -> skep::Result<String> {
    Ok(skep_catalog::parse_table_name_in(session.database(), name)?.to_string())
}
