"""Reading a Hive table's directory with no warehouse."""

import os
import warnings
from collections.abc import Iterable, Mapping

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
    metastore: str | None = None,
    map_location: Mapping[str, str | os.PathLike[str]] | None = None,
    storage_options: StorageOptions | None = None,
) -> Result:
    """Reads the Hive ACID table, or the Skep table, in a directory. It creates and changes nothing.

    Args:
        path: The table's directory, which may be an `s3://` path, or with `metastore` its name.
        valid_write_ids: The snapshot in Hive's form, such as `"shop.orders:7:6:6:4"`. Without it every write that is
            found counts as committed, and a warning says so.
        columns: The columns to read. The default is all, with the partition columns last, as strings.
        row_ids: Whether to put the column `ROW__ID` first.
        metastore: A Hive Metastore, as `"thrift://HOST:PORT"`. It gives the table's columns with their types, its
            partitions and a snapshot, whose files Hive keeps until the result has been read or closed.
        map_location: Where to find the directories that the metastore names, such as `{"hdfs://nn/warehouse": "/mnt"}`.
        storage_options: How to reach S3, as for `connect`.
    """
    wanted = None if columns is None else names(columns)
    locations = [(old, os.path.expanduser(new)) for old, new in (map_location or {}).items()]
    source, options = os.path.expanduser(path), option_pairs(storage_options)
    rows, assumption = _native.read_hive(source, valid_write_ids, wanted, row_ids, metastore, locations, options)
    if assumption:
        warnings.warn(assumption, stacklevel=2)
    return Result(rows)
