//! The `--format` of `import` and `export`.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use skep_import::FileFormat;

pub(crate) fn parser() -> impl TypedValueParser<Value = FileFormat> {
    let values =
        FileFormat::NAMES.map(|(_, names)| PossibleValue::new(names[0]).aliases(&names[1..]));
    PossibleValuesParser::new(values)
        .try_map(|name| FileFormat::named(&name).ok_or("no such format"))
}
