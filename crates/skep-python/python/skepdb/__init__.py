"""Skep, an embedded ACID table engine: open Parquet or ORC files on disk, and real transactions over them.

Start with `connect`. A frame is anything with `__arrow_c_stream__`, such as a table of pyarrow, pandas,
Polars or DuckDB.
"""

from . import _native
from ._errors import (
    AlreadyAppliedError,
    AlreadyExistsError,
    CommitUnknownError,
    ConflictError,
    DamagedError,
    Error,
    InvalidError,
    IoError,
    NotFoundError,
)
from ._frames import Frame
from ._hive import read_hive
from ._result import Result, WriteResult
from ._table import Table
from ._warehouse import Transaction, Warehouse, connect

__version__: str = _native.VERSION

__all__ = [
    "AlreadyAppliedError",
    "AlreadyExistsError",
    "CommitUnknownError",
    "ConflictError",
    "DamagedError",
    "Error",
    "Frame",
    "InvalidError",
    "IoError",
    "NotFoundError",
    "Result",
    "Table",
    "Transaction",
    "Warehouse",
    "WriteResult",
    "connect",
    "read_hive",
]

# So that tracebacks and pickles use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
