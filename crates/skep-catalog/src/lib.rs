//! Checks DDL and turns it into table and database definitions. It does no I/O: the transaction
//! manager checks, at commit, whatever depends on other tables.

mod alter;
mod create;
mod foreign;
mod names;
mod restore;

pub use alter::{
    add_columns, drop_column, edit_column, rename, rename_column, set_properties, widen_column,
};
pub use create::{
    TableSpec, check_agrees, check_columns, define_again, define_database, define_replacement,
    define_table, define_view, locations_for,
};
pub use foreign::check_describes;
pub use names::{parse_database_name, parse_table_name, parse_table_name_in};
pub use restore::define_restored;
