//! Which column each of a file's fields goes to.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use skep_core::{Result, Type, bail, fold_case};
use skep_text::parts::{shortened, unnamed};

use super::plan::{Summary, nullable};
use super::sheet::{Binding, Field};
use super::{Role, Survey, Target};
use crate::read::{Block, Body};
use crate::{NewColumns, names};

/// A table can have no more.
const MAX_COLUMNS: usize = 10_000;

impl Survey<'_> {
    /// Finds a place for each field that has come to have a name or a value.
    pub(super) fn bind(&mut self, block: &Block) -> Result<()> {
        let fields = &mut self.sheets[block.input].fields;
        let new = block.names.iter().skip(fields.len());
        fields.extend(new.map(|name| Field { name: name.clone(), ..Field::default() }));
        if fields.len() > MAX_COLUMNS {
            bail!(Invalid, "it has over {MAX_COLUMNS} columns");
        }
        let has_value = |index| match &block.body {
            Body::Texts(texts) => {
                texts.values(index, &[]).flatten().any(|it| !it.text.trim().is_empty())
            }
            Body::Typed(..) => true,
        };
        let unbound = fields.iter().enumerate().filter(|(_, field)| field.binding == Binding::None);
        let mut waiting = Vec::from_iter(unbound.filter_map(|(index, field)| {
            match &*field.name {
                "" => has_value(index).then(|| (index, unnamed(index))),
                name => Some((
                    index,
                    self.targets
                        .get(index)
                        .filter(|_| is_by_position(block))
                        .map_or(name, |it| &it.name)
                        .into(),
                )),
            }
        }));
        if waiting.is_empty() {
            return Ok(());
        }
        // A name that is spelt alike has the first claim on a column.
        for spelling in [fold_case, names::loose] {
            let taken = HashSet::<usize>::from_iter(fields.iter().filter_map(Field::target));
            let free =
                self.targets.iter().enumerate().filter(|(target, _)| !taken.contains(target));
            let mut free: HashMap<_, _> =
                free.map(|(at, it)| (spelling(&it.name), at)).into_group_map();
            waiting.retain(|(index, name)| match free.remove(&spelling(name)).as_deref() {
                Some(&[target]) => {
                    (fields[*index].binding, self.targets[target].is_seen) =
                        (Binding::Target(target), true);
                    false
                }
                _ => true,
            });
        }
        if !self.import.table.is_empty() && fields.iter().all(|field| field.target().is_none()) {
            let theirs = shortened(&waiting.iter().map(|(_, name)| name).join(", "));
            let ours = shortened(&self.import.table.iter().map(|column| &column.name).join(", "));
            bail!(
                Invalid,
                "none of its columns ({theirs}) is one of the table's ({ours}); for CSV, give \
                 --no-header if those are values, or --columns to rename them"
            );
        }
        for (index, name) in waiting {
            self.sheets[block.input].fields[index].binding = self.admit(name)?;
        }
        Ok(())
    }

    /// Decides on a column that neither the table nor an earlier file has.
    fn admit(&mut self, name: String) -> Result<Binding> {
        let options = self.import.options;
        let orders = names::find(options.order_by.iter().map(String::as_str), &name).is_some();
        let role = match options.new_columns {
            _ if self.import.table.is_empty() => Role::Added,
            NewColumns::Add => Role::Added,
            _ if orders => Role::Ordering,
            NewColumns::Ignore => return Ok(Binding::Ignored),
            NewColumns::Refuse => bail!(
                Invalid,
                "it has the column '{name}', which the table lacks; give --new-columns add or \
                 --new-columns ignore"
            ),
        };
        let column = self.given_type(&name).map(|ty| nullable(&name, ty.clone()));
        self.targets.push(Target { name, column, role, is_seen: true });
        self.summaries.push(Summary::default());
        Ok(Binding::Target(self.targets.len() - 1))
    }

    fn given_type(&self, name: &str) -> Option<&Type> {
        let types = &self.import.options.types;
        let find = |name| names::find(types.iter().map(|(name, _)| name.as_str()), name);
        find(name).or_else(|| find("*")).map(|index| &types[index].1)
    }

    /// Refuses a `--type` that cannot be honoured, since the column has a type already.
    pub(super) fn check_types(&self) -> Result<()> {
        let table = self.import.table;
        for (name, given) in &self.import.options.types {
            let column =
                names::find(table.iter().map(|it| it.name.as_str()), name).map(|at| &table[at]);
            if let Some(column) = column.filter(|column| column.ty.to_string() != given.to_string())
            {
                bail!(
                    Invalid,
                    "--type says that '{name}' is {given}, but in the table it is {}",
                    column.ty
                );
            }
        }
        Ok(())
    }
}

impl Field {
    pub(super) fn target(&self) -> Option<usize> {
        match self.binding {
            Binding::Target(target) => Some(target),
            _ => None,
        }
    }
}

/// Hive leaves the names out of some ORC files, and then only positions say which column is which.
fn is_by_position(block: &Block) -> bool {
    matches!(block.body, Body::Typed(..))
        && block.names.iter().enumerate().all(|(index, name)| *name == format!("_col{index}"))
}
