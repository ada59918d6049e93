//! Partition values as directory names: `column=value`, escaped as Hive escapes them.
//!
//! Hive stores NULL and the empty string under one name. Skep keeps them apart: the empty string is
//! `column=`, and a string that spells Hive's name for NULL has its first character escaped.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use skep_core::{Column, PartitionPath, Result, Type, bail, error, fold_case};

pub(crate) const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
const UTC_SUFFIX: &str = " UTC";
const MAX_NAME_BYTES: usize = 255;

/// Refuses a column whose name or values could not be a directory name that reads back exactly.
pub fn check_column(column: &Column) -> Result<()> {
    if matches!(column.ty, Type::Float | Type::Double | Type::Binary)
        || !column.ty.children().is_empty()
    {
        bail!(Invalid, "cannot partition by '{}', because it is a {}", column.name, column.ty);
    }
    if column.name.starts_with(['_', '.']) {
        bail!(
            Invalid,
            "cannot partition by '{}': Hive skips directories that start with '_' or '.'",
            column.name
        );
    }
    Ok(())
}

/// Escapes the characters that Hive escapes in a path.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            let _ = write!(escaped, "%{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Turns each `%` and two hex digits into that character, and leaves any other `%` alone.
pub fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits =
            piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let code = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        plain.push(code.map_or('%', char::from));
        plain.push_str(if code.is_some() { &piece[2..] } else { piece });
    }
    plain
}

/// How the names of a partition column's directories begin.
pub fn dir_prefix(column: &Column) -> String {
    prefix_for(&column.name)
}

fn prefix_for(column: &str) -> String {
    escape(&fold_case(column)) + "="
}

/// How many levels lie below `path` in a table partitioned by these columns. `None` if the path is
/// not a partition's or the beginning of one.
pub fn levels_below(columns: &[String], path: &str) -> Option<usize> {
    let mut columns = columns.iter();
    let mut names = path.split('/').filter(|name| !name.is_empty());
    let fits = names
        .all(|name| columns.next().is_some_and(|column| name.starts_with(&prefix_for(column))));
    fits.then_some(columns.len())
}

/// The path of the partition that holds `row`. `values` has one array for each column.
pub fn path_of(columns: &[Column], values: &[ArrayRef], row: usize) -> Result<PartitionPath> {
    let names = columns.iter().zip(values).map(|(column, values)| {
        let name = name_of(column, values, row)?;
        check_length(column, &name).map(|()| name)
    });
    Ok(names.collect::<Result<Vec<_>>>()?.join("/"))
}

/// Refuses a level of a partition's path that no directory could have as its name.
pub fn check_length(column: &Column, name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        bail!(
            Invalid,
            "a value of '{}' needs a directory name of {} bytes; the limit is {MAX_NAME_BYTES}",
            column.name,
            name.len()
        );
    }
    Ok(())
}

/// One level of a partition's path, even if it is too long for a directory.
pub fn name_of(column: &Column, values: &dyn Array, row: usize) -> Result<String> {
    Ok(dir_prefix(column) + &value_name(&column.ty, values, row)?)
}

fn value_name(ty: &Type, values: &dyn Array, row: usize) -> Result<String> {
    if values.is_null(row) {
        return Ok(NULL_VALUE.into());
    }
    let pattern = Some("%Y-%m-%d %H:%M:%S%.6f");
    let options =
        FormatOptions::new().with_timestamp_format(pattern).with_timestamp_tz_format(pattern);
    let text = ArrayFormatter::try_new(values, &options)?.value(row).try_to_string()?;
    let shortest = || text.trim_end_matches('0').trim_end_matches('.');
    Ok(match ty {
        Type::Timestamp => escape(shortest()),
        Type::TimestampWithLocalTimeZone => escape(shortest()) + UTC_SUFFIX,
        Type::Decimal { scale: 1.., .. } => shortest().into(),
        &Type::Char(length) => string_name(&format!("{text:<0$}", length as usize)),
        _ => string_name(&text),
    })
}

fn string_name(text: &str) -> String {
    if text == NULL_VALUE { text.replacen('_', "%5F", 1) } else { escape(text) }
}

/// The values of `column`, which is the partition column at `depth`, in each of `paths`.
pub fn values_of<'a>(
    column: &Column,
    depth: usize,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<ArrayRef> {
    let texts = paths.into_iter().map(|path| {
        let name = path.split('/').nth(depth).and_then(|name| name.split_once('='));
        let (_, value) = name.ok_or_else(|| {
            error!(Damaged, "partition '{path}' has no value for '{}'", column.name)
        })?;
        let bare = match column.ty {
            Type::TimestampWithLocalTimeZone => value.strip_suffix(UTC_SUFFIX).unwrap_or(value),
            Type::Char(_) => value.trim_end_matches(' '),
            _ => value,
        };
        Ok((value != NULL_VALUE).then(|| unescape(bare)))
    });
    let texts = texts.collect::<Result<StringArray>>()?;
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let values = cast_with_options(&texts, column.field().data_type(), &strict);
    values.map_err(|why| {
        error!(Damaged, "a partition's value of '{}' is not a {}: {why}", column.name, column.ty)
    })
}

#[cfg(test)]
mod tests {
    use std::slice;
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, TimestampMicrosecondArray};
    use arrow::datatypes::Field;

    use super::*;

    fn round_trip(values: ArrayRef) -> Vec<String> {
        let column =
            [Column::from_field(&Field::new("Zone", values.data_type().clone(), true), &mut 1)
                .unwrap()];
        let values = [values];
        let paths: Vec<_> =
            (0..values[0].len()).map(|row| path_of(&column, &values, row).unwrap()).collect();
        assert_eq!(
            &values_of(&column[0], 0, paths.iter().map(String::as_str)).unwrap(),
            &values[0]
        );
        paths
    }

    #[test]
    fn any_string_is_one_name_of_its_own() {
        let values = [
            Some("p/q"),
            Some("p%2Fq"),
            Some(".."),
            Some("Łódź +}"),
            Some(""),
            None,
            Some(NULL_VALUE),
        ];
        let expected =
            ["p%2Fq", "p%252Fq", "..", "Łódź +}", "", NULL_VALUE, "%5F_HIVE_DEFAULT_PARTITION__"];
        assert_eq!(
            round_trip(Arc::new(StringArray::from(values.to_vec()))),
            expected.map(|name| format!("zone={name}"))
        );
        assert_eq!(unescape("9%/%zz%4%é%41"), "9%/%zz%4%éA");
    }

    #[test]
    fn timestamps_and_decimals_are_spelt_as_in_hive() {
        let times = TimestampMicrosecondArray::from(vec![0, 10_250_000, -62_135_596_800_000_000]);
        let expected =
            ["1970-01-01 00%3A00%3A00", "1970-01-01 00%3A00%3A10.25", "0001-01-01 00%3A00%3A00"];
        assert_eq!(
            round_trip(Arc::new(times.clone())),
            expected.map(|name| format!("zone={name}"))
        );
        assert_eq!(
            round_trip(Arc::new(times.with_timezone("UTC")))[0],
            "zone=1970-01-01 00%3A00%3A00 UTC"
        );
        let decimals = Decimal128Array::from(vec![-150, 10_000, 0]);
        let spell = |scale| {
            round_trip(Arc::new(decimals.clone().with_precision_and_scale(5, scale).unwrap()))
        };
        assert_eq!(spell(2), ["zone=-1.5", "zone=100", "zone=0"]);
        assert_eq!(spell(0), ["zone=-150", "zone=10000", "zone=0"]);
    }

    #[test]
    fn a_char_is_padded_as_in_hive() {
        let values: ArrayRef = Arc::new(StringArray::from(vec!["é/", "", "abcd"]));
        let column =
            Column { id: 1, name: "c".into(), ty: Type::Char(4), nullable: true, comment: None };
        let paths = ["c=é%2F  ", "c=    ", "c=abcd"];
        let path = |row| path_of(slice::from_ref(&column), slice::from_ref(&values), row).unwrap();
        assert_eq!([0, 1, 2].map(path), paths);
        assert_eq!(&values_of(&column, 0, paths).unwrap(), &values);
    }
}
