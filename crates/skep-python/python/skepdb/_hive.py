"""Reading a Hive table's directory with no warehouse."""

import os
import warnings
from collections.abc import Iterable

from . import _native
from ._frames import names
from ._result import Result


def read_hive(
    path: str | os.PathLike[str],
    valid_write_ids: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    row_ids: bool = False,
) -> Result:
    """Reads the Hive ACID table, or the Skep table, in a directory. It creates and changes nothing.

    Args:
        path: The table's directory.
        valid_write_ids: The snapshot in Hive's form, such as `"shop.orders:7:6:6:4"`. Without it every write that is
            found counts as committed, and a warning says so.
        columns: The columns to read. The default is all, with the partition columns last, as strings.
        row_ids: Whether to put the column `ROW__ID` first.
    """
    wanted = None if columns is None else names(columns)
    rows, assumption = _native.read_hive(os.path.expanduser(path), valid_write_ids, wanted, row_ids)
    if assumption:
        warnings.warn(assumption, stacklevel=2)
    return Result(rows)
