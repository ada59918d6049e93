//! All that the rows read so far say of the columns to write, and of how each file spells them.

mod binding;
mod evidence;
mod notes;
mod plan;
mod shape;
mod sheet;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use skep_core::{Column, Result, Type, bail};

pub use self::plan::Plan;
use self::plan::{Summary, summarise};
use self::sheet::{Binding, Sheet};
use crate::convert::{self, TextColumn};
use crate::read::{Block, Body, Syntax};
use crate::spelling::{Convention, Topic};
use crate::{Import, NewColumns};

pub(crate) struct Survey<'a> {
    import: &'a Import<'a>,
    conventions: [Convention; 2],
    /// The table's columns, and then any others in the order in which they appeared.
    targets: Vec<Target>,
    /// For each target, what the files before the latest say of it.
    summaries: Vec<Summary>,
    /// One for each file that has been begun.
    sheets: Vec<Sheet<'a>>,
}

/// A column of the rows that are written.
struct Target {
    name: String,
    /// `None` if its type is inferred.
    column: Option<Column>,
    role: Role,
    /// Whether some file has it.
    is_seen: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    InTable,
    Added,
    /// It only says which of an upsert's rows is last.
    Ordering,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(import: &'a Import<'a>) -> Result<Self> {
        let targets = Vec::from_iter(import.table.iter().map(|column| Target {
            name: column.name.clone(),
            column: Some(column.clone()),
            role: Role::InTable,
            is_seen: false,
        }));
        let (conventions, summaries) =
            (Convention::candidates(import.options), vec![Summary::default(); targets.len()]);
        let survey = Self { import, conventions, targets, summaries, sheets: Vec::new() };
        survey.check_types().map(|()| survey)
    }

    /// Takes in the next block.
    pub(crate) fn observe(&mut self, block: &Block) -> Result<()> {
        let (file, options) = (self.import.inputs[block.input].name.as_str(), self.import.options);
        let is_first = block.input == self.sheets.len();
        if is_first {
            self.sheets
                .last()
                .into_iter()
                .for_each(|last| summarise(&mut self.summaries, last, options));
            let (syntax, fields, rows, has_nulled_strings, notes) = Default::default();
            self.sheets.push(Sheet { file, syntax, fields, rows, has_nulled_strings, notes });
        }
        self.bind(block).and_then(|()| self.weigh(block)).map_err(|why| why.context(file))?;
        // Only in JSON can a name appear later, and a slip in a flag should not cost a whole reading.
        let is_json = self.sheets[block.input].syntax == Some(Syntax::Json);
        if is_first && !is_json && self.sheets.len() == self.import.inputs.len() {
            self.named_columns()?;
        }
        Ok(())
    }

    fn weigh(&mut self, block: &Block) -> Result<()> {
        let sheet = &mut self.sheets[block.input];
        sheet.rows += block.rows;
        sheet.notes.extend_from_slice(&block.notes);
        for (index, field) in sheet.fields.iter_mut().enumerate() {
            let Binding::Target(target) = field.binding else { continue };
            let texts = match &block.body {
                Body::Texts(texts) => texts,
                Body::Typed(batch, _) => {
                    field.stored =
                        Some(Column::from_field(batch.schema_ref().field(index), &mut 0)?.ty);
                    continue;
                }
            };
            let values = texts.values(index, &self.import.options.nulls).flatten();
            match self.targets[target]
                .column
                .as_ref()
                .map(|column| (&column.ty, Topic::of(&column.ty)))
            {
                None => field.evidence.infer(values, &self.conventions),
                Some((_, Some(topic))) => {
                    field.evidence.check(values, topic, &self.conventions, &field.name)?
                }
                Some((Type::String | Type::Varchar(_), _)) => field.evidence.note_strings(values),
                Some(_) => {}
            }
        }
        if let Body::Texts(texts) = &block.body {
            sheet.syntax = Some(texts.syntax);
        }
        Ok(())
    }

    /// The rows of a block that has been observed, in this reading or an earlier one.
    pub(crate) fn convert(&mut self, block: &Block, plan: &Plan) -> Result<RecordBatch> {
        let file = &self.import.inputs[block.input].name;
        let columns = self.columns(block, plan).map_err(|why| why.context(file))?;
        Ok(RecordBatch::try_new(plan.schema.clone(), columns)?)
    }

    fn columns(&mut self, block: &Block, plan: &Plan) -> Result<Vec<ArrayRef>> {
        let (options, sheet) = (self.import.options, &mut self.sheets[block.input]);
        if !block.names.iter().eq(sheet.fields.iter().take(block.names.len()).map(|it| &it.name)) {
            bail!(Invalid, "it has changed while it was read");
        }
        let mut places = vec![None; self.targets.len()];
        for (index, field) in sheet.fields.iter().enumerate().take(block.names.len()) {
            if let Binding::Target(target) = field.binding {
                places[target] = Some(index);
            }
        }
        let (chosen, quotes_all) = (sheet.conventions(options), sheet.quotes_all());
        let column_of = |(target, column): (&usize, &Column)| {
            let Some(index) = places[*target] else {
                if block.rows > 0 {
                    check_may_lack(column, sheet.syntax, plan)?;
                }
                return Ok(new_null_array(column.field().data_type(), block.rows));
            };
            let field = &mut sheet.fields[index];
            let texts = match &block.body {
                Body::Texts(texts) => texts,
                Body::Typed(batch, before) => {
                    return convert::typed(batch.column(index), column, *before);
                }
            };
            let chosen = Topic::of(&column.ty).zip(chosen[index].as_ref().ok().copied());
            field.relied_on =
                chosen.map(|(_, it)| it).filter(|_| field.evidence.ambiguous.is_some());
            let respelling =
                chosen.filter(|(_, it)| field.evidence.candidates[*it].needs_respelling);
            let mut values = Vec::from_iter(texts.values(index, &options.nulls));
            for value in values.iter_mut().filter(|_| quotes_all) {
                let was_empty = value.take_if(|value| value.text.is_empty()).is_some();
                sheet.has_nulled_strings |= was_empty && convert::is_string(&column.ty);
            }
            let texts = TextColumn {
                name: &field.name,
                values,
                line_of: &|row| texts.columns[index][row].line,
                respelling: respelling.map(|(topic, it)| (topic, self.conventions[it])),
                unguards: options.spreadsheet,
                drops_unknown_fields: options.new_columns == NewColumns::Ignore,
            };
            texts.parse(column)
        };
        plan.targets.iter().zip(&plan.columns).map(column_of).collect()
    }
}

/// Refuses a file that lacks a column, if NULL will not do for it.
fn check_may_lack(column: &Column, syntax: Option<Syntax>, plan: &Plan) -> Result<()> {
    let name = &column.name;
    if !column.nullable {
        bail!(Invalid, "it lacks the column '{name}', which cannot be NULL");
    }
    if !plan.key.is_empty() && syntax != Some(Syntax::Json) {
        bail!(
            Invalid,
            "it lacks the column '{name}', which another file has, so the upsert would make that \
             NULL; import them one at a time"
        );
    }
    Ok(())
}
