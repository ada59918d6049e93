//! Files as people save them, read as a table's rows. Its messages name the flags of `skep import`,
//! and `docs/import.md` has the rules.
//!
//! Three threads work at once, with a short queue between each two:
//!
//! 1. One reads the files and cuts them into blocks of fields.
//! 2. One adds each block to the *survey*, which is all that the values so far say of each column's
//!    type and spelling, and then converts the block as the survey's *plan* says.
//! 3. The caller's writes the batches.
//!
//! Writing starts with the plan for the first rows. If a later value changes that plan, the write is
//! failed and so leaves nothing, the survey goes on to the end, and the files are read a second time.
//! So what is written depends on every value and never on the size of a sample, and a file whose
//! first rows are typical is read once.

mod ahead;
mod convert;
mod input;
mod names;
mod options;
mod read;
mod spelling;
mod survey;
mod watch;
mod western;

use std::thread;

use arrow::array::RecordBatch;
use skep_core::{Column, Error, Result, error};

use crate::ahead::ahead;
pub use crate::input::Input;
pub use crate::options::{DateOrder, DecimalMark, FileFormat, NewColumns, Options};
use crate::read::Block;
pub use crate::survey::Plan;
use crate::survey::Survey;
pub use crate::watch::Watch;

/// Writing starts after so many rows, or so many bytes of them.
const SAMPLE_ROWS: usize = 32 * 1024;
const SAMPLE_BYTES: usize = 64 << 20;

/// The rows to write. They end after their first error, and the write must then leave nothing.
pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Some files on their way into one table.
pub struct Import<'a> {
    /// The files, in order.
    pub inputs: &'a [Input],
    /// What the user has said of them.
    pub options: &'a Options,
    /// The table's columns, or none if it is to be created.
    pub table: &'a [Column],
    /// Counts the work, and can stop it.
    pub watch: &'a Watch,
}

impl Import<'_> {
    /// Has the rows written, and returns what `write` did and what the user should know of how the
    /// files were read. `write` may be called once more after its rows have failed it.
    pub fn run<T>(
        &self,
        mut write: impl FnMut(&Plan, Batches<'_>) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        let mut survey = Survey::new(self)?;
        let written = thread::scope(|scope| {
            let mut blocks = ahead(scope, read::blocks(self))?;
            let written = write_while_surveying(&mut survey, &mut blocks, &mut write)?;
            blocks.try_for_each(|block| survey.observe(&block?))?;
            Ok::<_, Error>(written)
        })?;
        let (written, plan) = match written {
            Some(written) => written,
            None => self.write_again(&mut survey, &mut write)?,
        };
        Ok((written, survey.notes(&plan)))
    }

    fn write_again<T>(
        &self,
        survey: &mut Survey<'_>,
        write: &mut impl FnMut(&Plan, Batches<'_>) -> Result<T>,
    ) -> Result<(T, Plan)> {
        let plan = survey.plan()?;
        self.watch.start_again();
        let written = thread::scope(|scope| {
            let blocks = ahead(scope, read::blocks(self))?;
            let batches = blocks.map(|block| survey.convert(&block?, &plan));
            write(&plan, &mut ahead(scope, batches)?)
        });
        Ok((written?, plan))
    }
}

/// `None` if the first rows gave no plan, or one that did not last.
fn write_while_surveying<T>(
    survey: &mut Survey<'_>,
    blocks: &mut (impl Iterator<Item = Result<Block>> + Send),
    write: &mut impl FnMut(&Plan, Batches<'_>) -> Result<T>,
) -> Result<Option<(T, Plan)>> {
    let (mut sample, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while rows < SAMPLE_ROWS
        && bytes < SAMPLE_BYTES
        && let Some(block) = blocks.next().transpose()?
    {
        survey.observe(&block)?;
        (rows, bytes) = (rows + block.rows, bytes + block.bytes());
        sample.push(block);
    }
    let Ok(plan) = survey.plan() else { return Ok(None) };
    let (mut sample, mut is_outdated) = (sample.into_iter(), false);
    let mut next_batch = || {
        if let Some(block) = sample.next() {
            return survey.convert(&block, &plan).map(Some);
        }
        let Some(block) = blocks.next().transpose()? else { return Ok(None) };
        survey.observe(&block)?;
        is_outdated = !survey.still_gives(&plan);
        match is_outdated {
            true => Err(error!(Conflict, "a value changed how the earlier rows are to be read")),
            false => survey.convert(&block, &plan).map(Some),
        }
    };
    let batches = std::iter::from_fn(move || next_batch().transpose());
    let written = thread::scope(|scope| write(&plan, &mut ahead(scope, batches)?));
    if is_outdated { Ok(None) } else { Ok(Some((written?, plan))) }
}
