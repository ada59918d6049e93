//! The columns of CSV files, from every one of their values.

use std::collections::HashSet;
use std::io::BufRead;

use arrow::datatypes::Field;
use skep_core::{Result, bail, fold_case};

use super::file::CsvFile;
use crate::CsvOptions;
use crate::guess::Guess;

/// The columns of the files seen so far.
#[derive(Default)]
pub struct CsvSchema {
    columns: Vec<(String, Guess)>,
}

impl CsvSchema {
    /// Reads a file to its end, or only its first line if types are not to be inferred.
    pub fn add_file(&mut self, input: impl BufRead, options: &CsvOptions) -> Result<()> {
        let mut file = CsvFile::open(input, options, false)?;
        file.check_delimiter()?;
        let (mut seen, mut positions) = (HashSet::new(), Vec::new());
        for name in file.names() {
            let folded = fold_case(&name);
            let known = self.columns.iter().position(|(known, _)| fold_case(known) == folded);
            if !seen.insert(folded) {
                bail!(Invalid, "its header has column '{name}' twice");
            }
            positions.push(known.unwrap_or(self.columns.len()));
            self.columns.extend(known.is_none().then_some((name, Guess::Nothing)));
        }
        while options.infer_types && file.advance()? > 0 {
            for (index, position) in positions.iter().enumerate() {
                let guess = &mut self.columns[*position].1;
                for text in file.column(index).flatten() {
                    if matches!(guess, Guess::Text) {
                        break;
                    }
                    *guess = guess.and(Guess::of(text.trim_ascii()));
                }
            }
        }
        Ok(())
    }

    /// The columns in the order in which they were first seen. All accept NULL.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|(name, guess)| Field::new(name, guess.data_type(), true)).collect()
    }
}
