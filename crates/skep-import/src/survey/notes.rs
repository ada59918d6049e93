//! What the user should know of how the files were read.

use std::collections::HashSet;

use itertools::Itertools;
use skep_core::Type;

use super::evidence::Evidence;
use super::sheet::{Binding, Sheet};
use super::{Plan, Survey};
use crate::spelling::Topic;

const MOST_NOTES: usize = 30;

impl Survey<'_> {
    pub(crate) fn notes(&self, plan: &Plan) -> Vec<String> {
        let of_sheet = |sheet: &Sheet<'_>| {
            let notes = sheet.notes.iter().cloned().chain(self.on_columns(sheet, plan));
            let notes = notes.chain(self.on_values(sheet, plan));
            Vec::from_iter(notes.map(|note| format!("{}: {note}", sheet.file)))
        };
        let mut notes = self.sheets.iter().flat_map(of_sheet);
        let mut shown = Vec::from_iter(notes.by_ref().take(MOST_NOTES));
        shown.extend(
            Some(notes.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
        );
        shown
    }

    fn on_columns(&self, sheet: &Sheet<'_>, plan: &Plan) -> Vec<String> {
        if sheet.rows == 0 {
            return vec!["it has no rows".into()];
        }
        let present = HashSet::<usize>::from_iter(sheet.fields.iter().filter_map(|it| it.target()));
        let absent = plan.targets.iter().zip(&plan.columns).filter(|(at, _)| !present.contains(at));
        let ignored = sheet.fields.iter().filter(|field| field.binding == Binding::Ignored);
        let lists = [
            ("columns that it lacks are NULL", absent.map(|(_, column)| &column.name).join(", ")),
            ("columns that the table lacks are left out", ignored.map(|it| &it.name).join(", ")),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let nulled = "it quotes every field, so \"\" is read as NULL";
        let nulled = sheet.has_nulled_strings.then(|| nulled.into());
        lists.map(|(what, names)| format!("{what}: {names}")).chain(nulled).collect()
    }

    fn on_values(&self, sheet: &Sheet<'_>, plan: &Plan) -> Vec<String> {
        let fields = sheet.fields.iter().zip(sheet.conventions(self.import.options));
        let notes = fields.filter_map(|(field, convention)| {
            let column = &plan.columns[plan.targets.binary_search(&field.target()?).ok()?];
            let note = match Topic::of(&column.ty) {
                Some(_) => on_spelling(&field.evidence, convention.ok()?),
                None => self.on_strings(&field.evidence, &column.ty),
            };
            Some(format!("column '{}': {}", column.name, note?))
        });
        notes.collect()
    }

    fn on_strings(&self, evidence: &Evidence, ty: &Type) -> Option<String> {
        let guarded = evidence.guarded.as_ref().filter(|_| !self.import.options.spreadsheet);
        Some(match (&evidence.stray, guarded, &evidence.padded) {
            (Some(stray), ..) => {
                format!("it is {ty} because of {stray}; if that stands for NULL, give it as --null")
            }
            (_, Some(guarded), _) => {
                format!("{guarded} keeps its apostrophe; --spreadsheet removes it")
            }
            (.., padded) => format!("{} keeps its spaces; --trim removes them", padded.as_ref()?),
        })
    }
}

/// One example, and of all the one that could have been read otherwise.
fn on_spelling(evidence: &Evidence, convention: usize) -> Option<String> {
    let doubtful =
        evidence.ambiguous.as_ref().map(|(witness, spelt)| (witness, &spelt[convention]));
    let example = evidence.candidates[convention].example.as_ref().map(|(it, spelt)| (it, spelt));
    let (witness, spelt) = doubtful.filter(|(it, spelt)| it.text.trim() != *spelt).or(example)?;
    Some(format!("{witness} is read as {spelt}"))
}
