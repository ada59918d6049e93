"""A table as a Polars LazyFrame.

Polars hands over the columns and the filter of a query. What can be said of the filter in SQL goes to the scan, which
skips partitions, files and row groups by it. Polars then applies the whole filter, so the SQL may match more rows than
the filter but never fewer.
"""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ._errors import InvalidError
from ._frames import library
from ._parameters import statement

if TYPE_CHECKING:
    import polars

    from ._result import Result

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_ENDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_MAX_VALUES = 1000
_MAX_DEPTH = 30

# From columns, a filter and its parameters.
Scan = Callable[[list[str] | None, str | None, list[Any]], "Result"]


def lazy_frame(scan: Scan) -> polars.LazyFrame:
    """Each collect() of it runs `scan`."""
    with scan(None, "false", []) as nothing:
        schema = nothing.to_polars().schema

    def source(columns: list[str] | None, predicate: Any, limit: int | None, _: int | None) -> Iterator[Any]:
        # A limit counts the rows before the filter.
        pushed = Translation(schema)
        condition = pushed.condition(predicate) if predicate is not None and limit is None else None
        wanted = list(schema) if columns is None else columns
        read = list(dict.fromkeys([*wanted, *(() if predicate is None else predicate.meta.root_names())]))
        with scan(read or list(schema)[:1], condition, pushed.values if condition else []) as result:
            for part in result._parts():
                frame = library("polars").DataFrame(part)
                if limit is not None:
                    frame, limit = frame.head(limit), limit - len(frame)
                frame = frame if predicate is None else frame.filter(predicate)
                yield frame.select(wanted) if wanted else frame
                if limit is not None and limit <= 0:
                    return

    frame: polars.LazyFrame = library("polars.io.plugins").register_io_source(source, schema=schema)
    return frame


class Translation:
    """Turns a Polars filter into SQL, with its constants as parameters."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.values: list[Any] = []

    def condition(self, expression: Any, depth: int = 0) -> str | None:
        """None if nothing is known of the rows that match."""
        known = len(self.values)
        try:
            condition = self._translate(expression, depth) if depth < _MAX_DEPTH else None
        # Polars does not promise to keep the form of its expressions, and one that is not understood is only slower.
        except (library("polars").exceptions.PolarsError, LookupError, TypeError, ValueError):
            condition = None
        if condition is None:
            del self.values[known:]
        return condition

    def _translate(self, expression: Any, depth: int) -> str | None:
        operands = expression.meta.pop()[::-1]
        match json.loads(expression.meta.serialize(format="json")):
            case {"BinaryExpr": {"op": "And" | "LogicalAnd"}}:
                known = [sql for operand in operands if (sql := self.condition(operand, depth + 1))]
                return " AND ".join(known) or None
            case {"BinaryExpr": {"op": "Or" | "LogicalOr"}}:
                left, right = (self.condition(operand, depth + 1) for operand in operands)
                return f"({left} OR {right})" if left and right else None
            case {"BinaryExpr": {"left": {"Column": column}, "op": operator, "right": {"Literal": _}}}:
                return self._compare(column, _COMPARISONS[operator], operands[1])
            case {"Function": {"input": [{"Column": column}, *others], "function": {"Boolean": function}}}:
                if all("Literal" in other for other in others):
                    return self._test(column, function, operands[1:])
        return None

    def _test(self, column: str, function: Any, constants: list[Any]) -> str | None:
        match function:
            case "IsNull" | "IsNotNull":
                return f"{_quoted(column)} IS {'NULL' if function == 'IsNull' else 'NOT NULL'}"
            case {"IsBetween": {"closed": closed}}:
                return " AND ".join(map(self._compare, [column] * 2, _ENDS[closed], constants))
            case {"IsIn": {"nulls_equal": False}}:
                values = _value_of(constants[0]).drop_nulls().to_list()
                if 0 < len(values) <= _MAX_VALUES - len(self.values):
                    return f"{_quoted(column)} IN ({', '.join(self._bind(column, value) for value in values)})"
        return None

    def _compare(self, column: str, operator: str, constant: Any) -> str:
        return f"{_quoted(column)} {operator} {self._bind(column, _value_of(constant))}"

    def _bind(self, column: str, value: Any) -> str:
        # Across types, Polars and SQL may compare differently. They do for floats too, at NaN and in rounding.
        if type(value) is not self._schema[column].to_python() or not isinstance(
            value, int | str | bytes | Decimal | datetime.date
        ):
            raise InvalidError(f"{value!r} is not compared alike")
        statement("?", [value])
        self.values.append(value)
        return "?"


def _value_of(constant: Any) -> Any:
    values = library("polars").select(constant).to_series()
    # Python's datetime would drop the last digits.
    if "'ns'" in str(values.dtype):
        raise InvalidError("nanoseconds are not compared alike")
    return values.item()


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
