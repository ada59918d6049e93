//! Hive's spelling of types, such as `map<string,array<decimal(10,2)>>`.

use skep_core::{Column, Result, Type, bail, error};

const MAX_DEPTH: usize = 32;
const DEFAULT_DECIMAL_DIGITS: u8 = 10;

/// The type that the text spells. Nested columns have no ids yet, and lengths are not checked.
pub fn parse_type(text: &str) -> Result<Type> {
    let mut parser = Parser { rest: text };
    let parsed = parser.ty(0).and_then(|ty| parser.end().map(|()| ty));
    parsed.map_err(|why| why.context(format!("the type '{}'", start_of(text))))
}

/// Names that each may have a type, as in `id BIGINT, name`. Backticks quote a name.
pub fn parse_columns(text: &str) -> Result<Vec<(String, Option<Type>)>> {
    let (mut parser, mut columns) = (Parser { rest: text }, Vec::new());
    let mut parse = || loop {
        let name = parser.name()?;
        let has_type =
            !parser.rest.trim_start().is_empty() && !parser.rest.trim_start().starts_with(',');
        columns.push((name, has_type.then(|| parser.ty(0)).transpose()?));
        if !parser.take(',') {
            return parser.end();
        }
    };
    parse().map_err(|why| why.context(format!("the columns '{}'", start_of(text))))?;
    Ok(columns)
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn take(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<()> {
        if self.take(mark) {
            Ok(())
        } else {
            bail!(Invalid, "expected '{mark}' at '{}'", start_of(self.rest))
        }
    }

    fn end(&self) -> Result<()> {
        match self.rest.trim() {
            "" => Ok(()),
            rest => bail!(Invalid, "'{}' is left over", start_of(rest)),
        }
    }

    /// Empty if there is none.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|it: char| it.is_whitespace() || "<>(),:`".contains(it));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    /// Takes these words if they come next.
    fn words(&mut self, words: &[&str]) -> bool {
        let mut ahead = Parser { rest: self.rest };
        let found = words.iter().all(|word| ahead.word().eq_ignore_ascii_case(word));
        self.rest = if found { ahead.rest } else { self.rest };
        found
    }

    fn name(&mut self) -> Result<String> {
        if self.take('`') {
            let (name, rest) = self
                .rest
                .split_once('`')
                .ok_or_else(|| error!(Invalid, "a backtick is not closed"))?;
            self.rest = rest;
            return Ok(name.into());
        }
        match self.word() {
            "" => bail!(Invalid, "expected a name at '{}'", start_of(self.rest)),
            name => Ok(name.into()),
        }
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let word = self.word();
        word.parse().map_err(|_| {
            error!(Invalid, "'{}' is not a length or a number of digits", start_of(word))
        })
    }

    fn length(&mut self) -> Result<u32> {
        self.expect('(')?;
        let length = self.number()?;
        self.expect(')').map(|()| length)
    }

    fn child(&mut self, name: &str, depth: usize) -> Result<Column> {
        Ok(Column {
            id: 0,
            name: name.into(),
            ty: self.ty(depth + 1)?,
            nullable: true,
            comment: None,
        })
    }

    fn ty(&mut self, depth: usize) -> Result<Type> {
        if depth > MAX_DEPTH {
            bail!(Invalid, "it is nested more than {MAX_DEPTH} deep");
        }
        let word = self.word().to_ascii_lowercase();
        Ok(match word.as_str() {
            "boolean" => Type::Boolean,
            "tinyint" => Type::TinyInt,
            "smallint" => Type::SmallInt,
            "int" | "integer" => Type::Int,
            "bigint" => Type::BigInt,
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "binary" => Type::Binary,
            "date" => Type::Date,
            "char" => Type::Char(self.length()?),
            "varchar" => Type::Varchar(self.length()?),
            "decimal" if self.take('(') => {
                let precision = self.number()?;
                let scale = if self.take(',') { self.number()? } else { 0 };
                self.expect(')').map(|()| Type::Decimal { precision, scale })?
            }
            "decimal" => Type::Decimal { precision: DEFAULT_DECIMAL_DIGITS, scale: 0 },
            "timestamp" if self.words(&["with", "local", "time", "zone"]) => {
                // Hive may add the zone in which it shows the values.
                if self.take('(') {
                    self.word();
                    self.expect(')')?;
                }
                Type::TimestampWithLocalTimeZone
            }
            "timestamp" => Type::Timestamp,
            "array" | "map" | "struct" => {
                self.expect('<')?;
                let ty = self.nested(&word, depth)?;
                self.expect('>').map(|()| ty)?
            }
            other => bail!(Invalid, "Skep has no type '{}'", start_of(other)),
        })
    }

    fn nested(&mut self, kind: &str, depth: usize) -> Result<Type> {
        match kind {
            "array" => Ok(Type::Array(Box::new(self.child("item", depth)?))),
            "map" => {
                let key = Box::new(Column { nullable: false, ..self.child("key", depth)? });
                self.expect(',')?;
                Ok(Type::Map { key, value: Box::new(self.child("value", depth)?) })
            }
            _ => {
                let mut fields = Vec::new();
                while fields.is_empty() || self.take(',') {
                    let name = self.name()?;
                    self.expect(':')?;
                    fields.push(self.child(&name, depth)?);
                }
                Ok(Type::Struct(fields))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_as_it_prints() {
        let nested =
            "MAP<VARCHAR(3),ARRAY<STRUCT<a:DECIMAL(10,2),b:TIMESTAMP WITH LOCAL TIME ZONE>>>";
        let simple =
            "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE STRING CHAR(2) BINARY DATE TIMESTAMP";
        for text in simple.split(' ').chain([nested]) {
            assert_eq!(parse_type(&text.to_lowercase()).unwrap().to_string(), text);
        }
        assert_eq!(parse_type(" decimal ").unwrap().to_string(), "DECIMAL(10,0)");
    }

    #[test]
    fn what_is_no_type_of_skeps_is_refused_by_name() {
        let deep = "array<".repeat(10_000);
        for (text, cause) in [
            ("uniontype<int,string>", "'uniontype'"),
            ("array<int", "expected '>'"),
            ("int int", "left over"),
            ("decimal(300)", "'300'"),
            ("struct<>", "expected a name"),
            (&deep, "nested"),
        ] {
            let error = parse_type(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_column_may_lack_its_type() {
        let columns = parse_columns("id, `a b` decimal(5, 1) ,c").unwrap();
        let decimal = Some(Type::Decimal { precision: 5, scale: 1 });
        assert_eq!(columns, [("id".into(), None), ("a b".into(), decimal), ("c".into(), None)]);
        assert!(parse_columns("a,,b").is_err() && parse_columns("").is_err());
    }
}
