"""Frames on their way in, and the libraries that a result may need on its way out."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from ._errors import InvalidError


class Frame(Protocol):
    """Rows that can be had as an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# A stream, and perhaps further ones to follow it.
Streams = tuple[Frame, Iterator[Frame] | None]


def library(name: str) -> Any:
    """Imports one of the libraries that this package works with but does not require."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"this call needs {name}: pip install {name}", name=name) from None


def _is(value: object, module: str, name: str) -> bool:
    # A value cannot be of a library that nobody has imported.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def streams_of(frame: Any) -> Streams:
    """A frame in the form that the native half takes."""
    if _is(frame, "pyarrow", "RecordBatchReader"):
        # Read from Python, so that what its generator raises reaches the caller unchanged.
        return library("pyarrow").Table.from_batches([], frame.schema), iter(frame)
    if _is(frame, "pandas", "DataFrame"):
        return _from_pandas(frame), None
    if _is(frame, "polars", "LazyFrame"):
        raise TypeError("a Polars LazyFrame has no rows yet; pass its collect()")
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"a {type(frame).__name__} is not a frame; pass something with __arrow_c_stream__, "
            "such as pyarrow.table(...) or a DataFrame of pandas or Polars"
        )
    return frame, None


def _from_pandas(frame: Any) -> Frame:
    """An index that has a name is data. One of integers that has none is only where the rows once were."""
    pyarrow, named = library("pyarrow"), []
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None:
            if level.dtype.kind not in "iu" and len(level):
                raise InvalidError(
                    "the DataFrame's index has values but no name; keep it with rename_axis('…'), "
                    "or leave it out with reset_index(drop=True)"
                )
        elif name not in frame.columns:
            named.append(name)
        elif not level.equals(library("pandas").Index(frame[name])):
            raise InvalidError(f"the DataFrame's index and one of its columns are both called {name!r}; rename one")
    try:
        table: Frame = pyarrow.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise InvalidError(f"the DataFrame has no Arrow form: {'; '.join(map(str, error.args))}") from error
    return table


def merges_schema(schema_mode: str | None) -> bool:
    """Whether a write is to add the columns that the table lacks."""
    if schema_mode not in (None, "merge"):
        raise InvalidError(
            f"schema_mode must be 'merge' or None, not {schema_mode!r}; "
            "CREATE OR REPLACE TABLE gives a table other columns"
        )
    return schema_mode == "merge"


def names(columns: str | Iterable[str] | None) -> list[str]:
    """Column names, of which one may be given bare."""
    return [columns] if isinstance(columns, str) else list(() if columns is None else columns)
