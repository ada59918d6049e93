"""Spark's filters as conditions of the engine's. Only those that mean the same in both are taken."""

from __future__ import annotations

import pyarrow
from pyspark.sql import datasource, types
from pyspark.sql.pandas.types import to_arrow_type

# An operator, and a table of one column that has its values.
Condition = tuple[str, pyarrow.Table]

_COMPARISONS = {
    datasource.EqualTo: "=",
    datasource.LessThan: "<",
    datasource.LessThanOrEqual: "<=",
    datasource.GreaterThan: ">",
    datasource.GreaterThanOrEqual: ">=",
}
# Floats are left out for their NaN and their two zeros.
_EXACT_TYPES = (
    types.BooleanType,
    types.IntegralType,
    types.DecimalType,
    types.StringType,
    types.DateType,
    types.TimestampType,
    types.TimestampNTZType,
)


def condition_of(given: datasource.Filter, schema: types.StructType) -> Condition | None:
    if isinstance(given, datasource.IsNotNull):
        operator, values = "not null", []
    elif isinstance(given, datasource.In):
        operator, values = "in", [value for value in given.value if value is not None]
    elif type(given) in _COMPARISONS and given.value is not None:
        operator, values = _COMPARISONS[type(given)], [given.value]
    else:
        return None
    name, *within = given.attribute
    if within or name not in schema.names or not isinstance(schema[name].dataType, _EXACT_TYPES):
        return None
    try:
        return operator, pyarrow.table({name: pyarrow.array(values, to_arrow_type(schema[name].dataType))})
    except (pyarrow.ArrowException, OverflowError):
        return None
