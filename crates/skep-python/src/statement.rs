//! SQL text with the values of its parameters.

use arrow::array::{Date32Array, Decimal128Array, Scalar, TimestampMicrosecondArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use skep::Value;
use skep_sql::Sql;

use crate::errors::to_python;

/// From the text, the positional values and the named ones.
pub(crate) struct Statement {
    pub(crate) sql: Sql,
    pub(crate) has_values: bool,
}

impl FromPyObject<'_, '_> for Statement {
    type Error = PyErr;

    fn extract(parts: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (text, positional, named): (String, Vec<Parameter>, Vec<(String, Parameter)>) =
            parts.extract()?;
        let has_values = !positional.is_empty() || !named.is_empty();
        let sql = positional.into_iter().fold(Sql::new(text), |sql, value| sql.bind(value.0));
        let sql = named.into_iter().fold(sql, |sql, (name, value)| sql.bind_named(&name, value.0));
        Ok(Self { sql, has_values })
    }
}

/// From the name of a type and a plain value, as `_parameters.py` makes them.
struct Parameter(Value);

impl FromPyObject<'_, '_> for Parameter {
    type Error = PyErr;

    fn extract(tagged: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (kind, value): (String, Bound<'_, PyAny>) = tagged.extract()?;
        let micros = || value.extract().map(|it: i64| TimestampMicrosecondArray::from(vec![it]));
        Ok(Self(match kind.as_str() {
            "null" => Value::null(),
            "bool" => value.extract::<bool>()?.into(),
            "int" => value.extract::<i64>()?.into(),
            "float" => value.extract::<f64>()?.into(),
            "str" => value.extract::<String>()?.into(),
            "bytes" => value.extract::<&[u8]>()?.into(),
            "date" => Date32Array::new_scalar(value.extract()?).into(),
            "timestamp" => Scalar::new(micros()?).into(),
            "instant" => Scalar::new(micros()?.with_timezone("UTC")).into(),
            "decimal" => {
                let (unscaled, precision, scale): (i128, _, _) = value.extract()?;
                let decimal = Decimal128Array::from(vec![unscaled])
                    .with_precision_and_scale(precision, scale);
                Scalar::new(decimal.map_err(|why| to_python(value.py(), &why.into()))?).into()
            }
            _ => return Err(PyTypeError::new_err(format!("{kind} is no kind of parameter"))),
        }))
    }
}
