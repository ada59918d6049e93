"""Reading a Hive table's directory with no warehouse."""

import os
import warnings
from collections.abc import Iterable

from . import _native
from ._frames import names
from ._result import Result
from ._storage import StorageOptions, option_pairs


def read_hive(
    path: str | os.PathLike[str],
    valid_write_ids: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    row_ids: bool = False,
    storage_options: StorageOptions | None = None,
) -> Result:
    """Reads the Hive ACID table, or the Skep table, in a directory. It creates and changes nothing.

    Args:
        path: The table's directory, which may be an `s3://` path.
        valid_write_ids: The snapshot in Hive's form, such as `"shop.orders:7:6:6:4"`. Without it every write that is
            found counts as committed, and a warning says so.
        columns: The columns to read. The default is all, with the partition columns last, as strings.
        row_ids: Whether to put the column `ROW__ID` first.
        storage_options: How to reach S3, as for `connect`.
    """
    wanted = None if columns is None else names(columns)
    rows, assumption = _native.read_hive(
        os.path.expanduser(path), valid_write_ids, wanted, row_ids, option_pairs(storage_options)
    )
    if assumption:
        warnings.warn(assumption, stacklevel=2)
    return Result(rows)
