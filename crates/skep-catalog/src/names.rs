//! Names as users type them, and as directories.

use std::fmt::Write;

use skep_core::{Result, TableName, bail, fold_case};

const MAX_NAME_CHARS: usize = 255;
/// Leaves room for a suffix within a file system's 255 bytes.
const MAX_DIR_BYTES: usize = 200;

/// Parses `table` or `database.table`. Backticks or double quotes protect a part's dots.
pub fn parse_table_name(text: &str) -> Result<TableName> {
    parse_table_name_in(TableName::DEFAULT_DATABASE, text)
}

/// As [`parse_table_name`], where a table that is named alone is in the database `current`.
pub fn parse_table_name_in(current: &str, text: &str) -> Result<TableName> {
    let mut parts = parts(text)?;
    if parts.len() == 3 && parts[0].eq_ignore_ascii_case("spark_catalog") {
        parts.remove(0);
    }
    match (parts.pop(), parts.pop(), parts.is_empty()) {
        (Some(table), database, true) => {
            Ok(TableName { database: database.unwrap_or(current.into()), table })
        }
        _ => bail!(Invalid, "'{text}' is not a table's name: expected TABLE or DATABASE.TABLE"),
    }
}

/// Parses a database's name, quoted or not.
pub fn parse_database_name(text: &str) -> Result<String> {
    match <[String; 1]>::try_from(parts(text)?) {
        Ok([name]) => Ok(name),
        Err(_) => {
            bail!(Invalid, "'{text}' is not a database's name: put backticks around one with a dot")
        }
    }
}

fn parts(text: &str) -> Result<Vec<String>> {
    let (mut parts, mut part, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match quote {
            Some(open) if character == open && characters.next_if_eq(&open).is_none() => {
                quote = None
            }
            None if part.is_empty() && matches!(character, '`' | '"') => quote = Some(character),
            None if character == '.' => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    if let Some(quote) = quote {
        bail!(Invalid, "a {quote} is not closed in the name '{text}'");
    }
    parts.push(part);
    parts.iter().try_for_each(|part| check_name(part))?;
    Ok(parts)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
        let shown: String = name.chars().take(40).collect();
        bail!(
            Invalid,
            "{shown:?} cannot be a name: it must have 1 to {MAX_NAME_CHARS} characters, none of them control characters"
        );
    }
    Ok(())
}

/// One visible directory name, whatever the name holds. Long names may share one.
pub(crate) fn dir_name(name: &str) -> String {
    let mut dir = String::new();
    for character in fold_case(name).chars() {
        if !character.is_ascii()
            || character.is_alphanumeric()
            || character == '-'
            || (character == '_' && !dir.is_empty())
        {
            dir.push(character);
        } else {
            let _ = write!(dir, "%{:02X}", character as u32);
        }
    }
    dir.truncate(dir.floor_char_boundary(MAX_DIR_BYTES));
    dir
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_back_from_how_they_print() {
        for (database, table) in [("default", "Orders"), ("a.b", "c`d"), ("\"", "../x y")] {
            let name = TableName { database: database.into(), table: table.into() };
            assert_eq!(parse_table_name(&name.to_string()).unwrap(), name);
        }
        assert_eq!(parse_table_name("\"a.b\"").unwrap().to_string(), "default.`a.b`");
        for text in ["", "a.", ".a", "a.b.c", "`a", "a\nb", &"x".repeat(256)] {
            assert!(parse_table_name(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_directory_name_stays_in_its_parent_and_is_not_hidden() {
        assert_eq!(
            ["Order_Lines", "..", "_t", "a/b", "Łódź"].map(dir_name),
            ["order_lines", "%2E%2E", "%5Ft", "a%2Fb", "łódź"]
        );
    }
}
