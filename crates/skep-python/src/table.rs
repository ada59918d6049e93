//! A table's handle, with its conditions and values given as SQL.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use skep::filter::{self, Filter};
use skep::{Assignments, CompactionKind, Result, Upsert, WriteResult, internals};
use skep_core::bail;
use skep_sql::Session;
use skep_sql::internals::Expressions;

use crate::call::{Owned, call};
use crate::ffi::export_schema;
use crate::frame::PythonFrame;
use crate::rows::Rows;
use crate::statement::Statement;

/// The rows inserted, updated and deleted, the version, and the table's id.
pub(crate) type Written = (u64, u64, u64, Option<u64>, u64);

pub(crate) fn written(it: WriteResult) -> Written {
    let table = internals::table_written(&it);
    (it.rows_inserted, it.rows_updated, it.rows_deleted, it.version, table.0)
}

#[pyclass(frozen, module = "skepdb._native")]
pub(crate) struct Table(Owned<(skep::Table, Mutex<Session>)>);

#[derive(Clone, Copy, FromPyObject)]
enum AsOf {
    Version(u64),
    Time(SystemTime),
}

#[derive(IntoPyObject)]
struct Description {
    name: String,
    format: String,
    partition_by: Vec<String>,
    location: String,
    properties: BTreeMap<String, String>,
}

impl Table {
    pub(crate) fn new(table: skep::Table, session: Session) -> Self {
        Self(Owned::new((table, Mutex::new(session))))
    }

    fn table(&self) -> Result<&skep::Table> {
        Ok(&self.0.get()?.0)
    }

    fn expressions(&self) -> Result<Expressions> {
        let (table, session) = self.0.get()?;
        let table = internals::definition(table)?;
        Expressions::on_table(&session.lock(), table)
    }

    fn filter(&self, condition: Option<Statement>) -> Result<Arc<dyn Filter>> {
        Ok(match condition {
            Some(condition) => Arc::new(self.expressions()?.filter(&condition.sql)?),
            None => Arc::new(filter::all()),
        })
    }
}

#[pymethods]
impl Table {
    fn describe(&self, py: Python<'_>) -> PyResult<Description> {
        call(py, || {
            let table = self.table()?;
            Ok(Description {
                name: table.name()?,
                format: if table.is_delta()? {
                    "delta".into()
                } else {
                    table.format()?.to_string().to_lowercase()
                },
                partition_by: table.partition_by()?,
                location: table.location()?,
                properties: table.properties()?,
            })
        })
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, &*call(py, || self.table()?.schema())?)
    }

    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, || self.table()?.version())
    }

    fn app_version(&self, py: Python<'_>, app_id: &str) -> PyResult<Option<i64>> {
        call(py, || self.table()?.app_version(app_id))
    }

    fn count(&self, py: Python<'_>, condition: Option<Statement>) -> PyResult<u64> {
        call(py, || match condition {
            None => self.table()?.count(),
            condition => self.table()?.scan().filter(self.filter(condition)?).count(),
        })
    }

    fn scan(
        &self,
        py: Python<'_>,
        columns: Option<Vec<String>>,
        condition: Option<Statement>,
        as_of: Option<AsOf>,
        row_ids: bool,
    ) -> PyResult<Rows> {
        call(py, || {
            let (table, session) = self.0.get()?;
            let whole = || match as_of {
                None => table.scan(),
                Some(AsOf::Version(version)) => table.scan().version(version),
                Some(AsOf::Time(time)) => table.scan().timestamp(time),
            };
            let mut scan = whole();
            if let Some(columns) = columns {
                scan = scan.columns(columns);
            }
            if let Some(condition) = condition {
                let expressions = match as_of {
                    None => self.expressions()?,
                    Some(_) => {
                        let then = whole().read()?.schema();
                        Expressions::on_schema(&session.lock(), &then)?
                    }
                };
                scan = scan.filter(expressions.filter(&condition.sql)?);
            }
            let scan = if row_ids { scan.row_ids() } else { scan }.read()?;
            Ok(Rows::new(scan.schema(), scan))
        })
    }

    fn append(&self, py: Python<'_>, frame: PythonFrame, merges_schema: bool) -> PyResult<Written> {
        call(py, || self.table()?.append(frame.into_frame(merges_schema)).map(written))
    }

    fn overwrite(
        &self,
        py: Python<'_>,
        frame: PythonFrame,
        condition: Option<Statement>,
        merges_schema: bool,
    ) -> PyResult<Written> {
        call(py, || {
            let (table, frame) = (self.table()?, frame.into_frame(merges_schema));
            Ok(written(match condition {
                None => table.overwrite(frame)?,
                condition => table.overwrite_where(frame, self.filter(condition)?)?,
            }))
        })
    }

    fn upsert(
        &self,
        py: Python<'_>,
        frame: PythonFrame,
        on: Vec<String>,
        order_by: Vec<String>,
        delete_when: Option<Statement>,
        merges_schema: bool,
    ) -> PyResult<Written> {
        call(py, || {
            let ((table, session), mut upsert) = (self.0.get()?, Upsert::on(on).order_by(order_by));
            if let Some(condition) = delete_when {
                let on_frame = Expressions::on_schema(&session.lock(), &frame.schema)?;
                upsert = upsert.delete_when(on_frame.filter(&condition.sql)?);
            }
            table.upsert(frame.into_frame(merges_schema), upsert).map(written)
        })
    }

    fn update(
        &self,
        py: Python<'_>,
        values: Vec<(String, Statement)>,
        condition: Option<Statement>,
    ) -> PyResult<Written> {
        call(py, || {
            let (expressions, mut assignments) = (self.expressions()?, Assignments::new());
            for (column, value) in values {
                assignments = expressions.assign(assignments, &column, &value.sql)?;
            }
            Ok(written(match condition {
                Some(condition) => {
                    self.table()?.update(assignments, expressions.filter(&condition.sql)?)?
                }
                None => self.table()?.update(assignments, filter::all())?,
            }))
        })
    }

    fn delete(&self, py: Python<'_>, condition: Option<Statement>) -> PyResult<Written> {
        call(py, || self.table()?.delete(self.filter(condition)?).map(written))
    }

    fn history(&self, py: Python<'_>) -> PyResult<Rows> {
        call(py, || self.table()?.history().map(|it| Rows::new(it.schema(), [Ok(it)].into_iter())))
    }

    fn changes(&self, py: Python<'_>, from: u64, to: Option<u64>) -> PyResult<Rows> {
        call(py, || self.table()?.changes(from, to).map(|scan| Rows::new(scan.schema(), scan)))
    }

    fn restore(&self, py: Python<'_>, version: u64) -> PyResult<Written> {
        call(py, || self.table()?.restore(version).map(written))
    }

    fn vacuum(&self, py: Python<'_>, retain: Option<Duration>) -> PyResult<Vec<String>> {
        call(py, || self.table()?.vacuum(retain))
    }

    fn compact(&self, py: Python<'_>, kind: &str) -> PyResult<()> {
        call(py, || {
            self.table()?.compact(match kind {
                "minor" => CompactionKind::Minor,
                "major" => CompactionKind::Major,
                other => bail!(Invalid, "a compaction is 'minor' or 'major', not '{other}'"),
            })
        })
    }
}
