//! The columns to write, from all that the survey has seen.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use skep_core::{Column, Error, Result, Type, bail};
use skep_reader::widen;
use skep_text::parts::Guess;

use super::shape::Shape;
use super::sheet::{Binding, Sheet};
use super::{Role, Survey};
use crate::{Options, names};

/// The rows that an import is about to write. Its names are spelt as in those rows.
#[derive(PartialEq)]
pub struct Plan {
    pub(super) targets: Vec<usize>,
    pub(super) columns: Vec<Column>,
    /// The schema of the batches.
    pub schema: SchemaRef,
    /// The columns that the table needs and lacks, which are all of them if it is to be created.
    pub added: Vec<Column>,
    /// Whether the files have not even a header.
    pub is_blank: bool,
    /// The columns of `--key`.
    pub key: Vec<String>,
    /// The columns of `--order-by`.
    pub order_by: Vec<String>,
    /// The columns of `--partition-by`.
    pub partition_by: Vec<String>,
}

/// What some files say of one column.
#[derive(Clone, Default)]
pub(super) struct Summary {
    guess: Guess,
    is_convincing: bool,
    shape: Shape,
    stored: Option<Type>,
    /// What the user must settle, unless the column comes to be one of strings.
    question: Option<Error>,
}

/// Adds a file to the summary of each target.
pub(super) fn summarise(summaries: &mut [Summary], sheet: &Sheet<'_>, options: &Options) {
    for (field, convention) in sheet.fields.iter().zip(sheet.conventions(options)) {
        let Binding::Target(target) = field.binding else { continue };
        let (summary, evidence) = (&mut summaries[target], &field.evidence);
        let standing = usize::from(!evidence.stands()[0]);
        summary.guess =
            summary.guess.and(evidence.guess(*convention.as_ref().unwrap_or(&standing)));
        summary.is_convincing |= evidence.is_convincing;
        summary.shape.merge(&evidence.shape);
        summary.stored = wider(summary.stored.take(), field.stored.clone());
        summary.question = summary.question.take().or(convention.err());
    }
}

fn wider(one: Option<Type>, other: Option<Type>) -> Option<Type> {
    match (one, other) {
        (Some(one), Some(other)) => Some(widen(&one, &other).unwrap_or(Type::String)),
        (one, other) => one.or(other),
    }
}

pub(super) fn nullable(name: &str, ty: Type) -> Column {
    Column { id: 0, name: name.into(), ty, nullable: true, comment: None }
}

impl Summary {
    fn ty(&self) -> Result<Type> {
        let data_type = match (self.guess, &self.shape) {
            (Guess::Nothing, Shape::Nothing) => None,
            (Guess::Nothing, nested) => Some(nested.data_type()),
            (guess, Shape::Nothing) if self.is_convincing => Some(guess.data_type()),
            _ => Some(Guess::Text.data_type()),
        };
        let of_texts = data_type.map(|it| Column::from_field(&Field::new("", it, true), &mut 0));
        let of_texts = of_texts.transpose()?.map(|column| column.ty);
        Ok(wider(self.stored.clone(), of_texts).unwrap_or(Type::String))
    }
}

impl Survey<'_> {
    /// An error may be cleared up by rows that have not been seen yet.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let options = self.import.options;
        let [key, order_by, partition_by] = self.named_columns()?;
        let mut summaries = self.summaries.clone();
        self.sheets.last().into_iter().for_each(|last| summarise(&mut summaries, last, options));
        let (mut targets, mut columns, mut added) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (target, summary)) in self.targets.iter().zip(summaries).enumerate() {
            // An upsert keeps the old values of a column that it is not given.
            if !target.is_seen && !key.is_empty() {
                continue;
            }
            let mut column = match &target.column {
                Some(column) => column.clone(),
                None => nullable(&target.name, summary.ty()?),
            };
            if let Some(question) = summary.question.filter(|_| column.ty != Type::String) {
                let or_text = format!("; or keep the text with --type '{}=STRING'", column.name);
                bail!(Invalid, "{question}{}", if target.column.is_none() { &or_text } else { "" });
            }
            added.extend((target.role == Role::Added).then(|| column.clone()));
            column.nullable &= !key.contains(&column.name);
            targets.push(index);
            columns.push(column);
        }
        if columns.is_empty() {
            bail!(Invalid, "{} is empty, so there are no columns for a table", self.files());
        }
        let fields = columns.iter().map(|column| column.field().with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let is_blank = !self.targets.iter().any(|target| target.is_seen);
        Ok(Plan { targets, columns, schema, added, is_blank, key, order_by, partition_by })
    }

    /// Whether the rows converted so far would be converted the same way now.
    pub(crate) fn still_gives(&self, plan: &Plan) -> bool {
        let is_upheld = |sheet: &Sheet<'_>| {
            let mut chosen = sheet.fields.iter().zip(sheet.conventions(self.import.options));
            chosen.all(|(field, now)| field.relied_on.is_none_or(|then| now == Ok(then)))
                && (sheet.quotes_all() || !sheet.has_nulled_strings)
        };
        self.sheets.last().is_none_or(is_upheld) && self.plan().as_ref() == Ok(plan)
    }

    /// The columns of `--key`, `--order-by` and `--partition-by`, once every flag's are known to exist.
    pub(super) fn named_columns(&self) -> Result<[Vec<String>; 3]> {
        let options = self.import.options;
        let all = self.targets.iter().map(|target| target.name.as_str());
        let resolve =
            |flag: &str, name: &String, must_be_seen: bool| match names::find(all.clone(), name)
                .map(|index| &self.targets[index])
            {
                Some(target) if target.is_seen || !must_be_seen => Ok(target.name.clone()),
                _ => bail!(
                    Invalid,
                    "{flag} names the column '{name}', which is not in {}",
                    self.files()
                ),
            };
        for (name, _) in options.types.iter().filter(|(name, _)| name != "*") {
            resolve("--type", name, false)?;
        }
        let each = |flag, names: &[String], must_be_seen| {
            names.iter().map(|name| resolve(flag, name, must_be_seen)).collect::<Result<Vec<_>>>()
        };
        Ok([
            each("--key", &options.key, true)?,
            each("--order-by", &options.order_by, true)?,
            each("--partition-by", &options.partition_by, false)?,
        ])
    }

    fn files(&self) -> &str {
        match self.import.inputs {
            [only] => &only.name,
            _ => "the set of files",
        }
    }
}
