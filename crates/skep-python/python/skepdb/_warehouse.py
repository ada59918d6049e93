"""Warehouses and transactions, and the statements that both can run."""

from __future__ import annotations

import datetime
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal

from . import _native
from ._errors import InvalidError
from ._frames import Frame, merges_schema, names, streams_of
from ._parameters import Parameters, condition, statement
from ._result import Result, WriteResult
from ._storage import StorageOptions, option_pairs
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_THREADS = 1024


def connect(
    path: str | os.PathLike[str],
    *,
    create: bool = True,
    read_only: bool = False,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    background_compaction: bool = True,
    lock_wait: float | None = None,
    token: str | None = None,
    data_root: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Warehouse:
    """Opens the warehouse in a directory. Any number of threads and processes can use it at once.

    Args:
        path: The directory, or the `skep://HOST:PORT` of a server.
        create: Whether to create the warehouse if there is none.
        read_only: Whether to refuse every change. Such a connection creates, compacts and cleans nothing.
        memory_limit: What joins, sorts and aggregates may hold before they spill to disk, in bytes or as in `"2GB"`.
            The default is half of the machine's memory.
        threads: How many threads run one scan or query. The default is one for each core.
        background_compaction: Whether to compact and clean unasked. Otherwise call `Warehouse.maintain`.
        lock_wait: The seconds for which a write waits for an overwrite or DDL, and those for open writers, before a
            `ConflictError`. The default is 30.
        token: The token of the server at a `skep://` address. The default is `$SKEP_TOKEN`.
        data_root: An empty `s3://bucket/prefix` under which a new warehouse keeps its managed tables. It is stored.
        storage_options: How to reach S3, as with `endpoint`, `region`, `access_key_id` and `secret_access_key`. What
            they leave open comes from the `AWS_*` variables. They are not stored.

    Example:
        >>> with skepdb.connect("shop") as wh:
        ...     wh.write(pyarrow.table({"id": [1, 2]}), "orders")
        WriteResult(rows_inserted=2, rows_updated=0, rows_deleted=0, version=0)
    """
    if threads is not None and not 1 <= threads <= _MAX_THREADS:
        raise InvalidError(f"threads must be from 1 to {_MAX_THREADS}, not {threads}")
    if lock_wait is not None and not 0 <= lock_wait < 1e9:
        raise InvalidError(f"lock_wait must be a number of seconds, not {lock_wait}")
    options = {
        "create": create,
        "read_only": read_only,
        "memory_limit": None if memory_limit is None else str(memory_limit),
        "threads": threads or 0,
        "background_compaction": background_compaction,
        "lock_wait": None if lock_wait is None else datetime.timedelta(seconds=lock_wait),
        "token": token,
        "data_root": data_root,
        "storage_options": option_pairs(storage_options),
    }
    path = os.path.expanduser(path)
    return Warehouse(_native.connect(path, options), absolute(path))


def absolute(path: str) -> str:
    """A path or a URL, in a form that does not depend on the current directory."""
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


class Scope:
    """What a warehouse and a transaction both can do."""

    def __init__(self, native: _native.Scope) -> None:
        self._native = native
        # The versions that a transaction gave its tables, once it has committed.
        self._committed: dict[int, int] = {}

    def sql(self, query: str, params: Parameters = None, *, tables: Mapping[str, Frame] | None = None) -> Result:
        """Runs SQL. A change is made at once, and a query's result keeps the snapshot of this call.

        Args:
            query: A statement. Without `params` and `tables` it may be several, and the result is the last one's.
            params: A list of values for `?`, or a dict of them for `:name`.
            tables: Frames for the statement to read as tables, by name. They are held in memory.
        """
        frames = [(name, streams_of(frame)) for name, frame in (tables or {}).items()]
        rows, written = self._native.sql(statement(query, params), frames)
        return Result(rows, written, self._committed)

    def table(self, name: str) -> Table:
        """The table of this name: `table` or `database.table`, in any case, with backticks around a part with a dot."""
        return Table(self._native.table(name), self)

    def write(
        self,
        frame: Frame,
        table: str,
        mode: Literal["append", "overwrite", "error", "ignore"] = "append",
        *,
        partition_by: str | Iterable[str] | None = None,
        format: Literal["parquet", "orc", "delta"] | None = None,
        location: str | os.PathLike[str] | None = None,
        properties: Mapping[str, str] | None = None,
        where: str | None = None,
        params: Parameters = None,
        schema_mode: Literal["merge"] | None = None,
    ) -> WriteResult:
        """Writes a frame to a table, and in the same commit creates the table if there is none.

        `partition_by`, `format`, `location` and `properties` say what a new table is like. One that exists must not
        contradict them.

        Args:
            frame: The rows. They are streamed, and their columns match the table's by name.
            table: The table's name. Outside a transaction, its database is created too if need be.
            mode: What to do if the table exists: add the rows, replace its rows, fail, or change nothing.
            partition_by: Each combination of values in these columns gets a directory of its own.
            format: The default is Parquet. `"delta"` is Parquet that also publishes a Delta log.
            location: Makes it an external table in this directory.
            properties: The table's properties.
            where: For an overwrite, a condition for the rows to replace. The new rows must match it too.
            params: The values of that condition's parameters.
            schema_mode: With `"merge"`, columns that the table lacks are added to it.
        """
        options = {
            "mode": mode,
            "partition_by": names(partition_by),
            "format": format,
            "location": None if location is None else os.path.expanduser(location),
            "properties": as_text(properties or {}),
            "condition": condition(where, params),
            "merges_schema": merges_schema(schema_mode),
        }
        return WriteResult(self._native.write(streams_of(frame), table, options), self._committed)


def as_text(properties: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in properties.items()}


class Warehouse(Scope):
    """A directory of databases and tables, from `connect`. Each call is a transaction of its own.

    It is safe to share between threads. `USE` and `SET` hold for all of them. After a fork, connect again in the child.

    >>> wh.sql("DELETE FROM orders WHERE id = ?", [3]).rows_deleted
    1
    >>> wh.tables()
    ['default.orders']
    """

    def __init__(self, native: _native.Scope, path: str) -> None:
        super().__init__(native)
        self._path = path
        # Also when it is collected, or the interpreter exits.
        self._close = weakref.finalize(self, native.close)

    def transaction(
        self,
        isolation: Literal["snapshot", "serializable"] = "snapshot",
        *,
        app_id: str | None = None,
        app_version: int | None = None,
    ) -> Transaction:
        """Begins a transaction on a snapshot of all tables, taken now. Use it in a `with` statement.

        Args:
            isolation: `"serializable"` also fails the commit if another has written to what this one read.
            app_id: The name of a feed.
            app_version: Makes that feed exactly-once: the commit fails with `AlreadyAppliedError` unless this is above
                the last version that `app_id` committed to each table written.
        """
        if (app_id is None) != (app_version is None):
            raise InvalidError("app_id and app_version go together")
        app = None if app_id is None or app_version is None else (app_id, app_version)
        return Transaction(self._native.begin(isolation, app), self)

    def databases(self) -> list[str]:
        """The names of the databases."""
        return self._native.databases()

    def tables(self, database: str | None = None) -> list[str]:
        """The full names of the tables in a database, or in the one that is in use."""
        return self._native.tables(database)

    def maintain(self) -> None:
        """Runs all the compaction and cleaning that is due, and waits for it."""
        self._native.maintain()

    def close(self) -> None:
        """Closes the connection, after a small share of any compaction that is due.

        Transactions and results that are open go on. Closing twice does nothing.
        """
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<skepdb.Warehouse {self._path!r}{'' if self._close.alive else ', closed'}>"


class Transaction(Scope):
    """Statements on any number of tables that see one snapshot and their own writes, and commit together or not at all.

    Leaving its `with` block commits, and an exception rolls back. A statement that fails leaves nothing behind, and
    the transaction can go on.

    >>> with wh.transaction() as txn:
    ...     copied = txn.write(txn.sql("SELECT id, amount FROM orders WHERE id = 1"), "refunds")
    ...     deleted = txn.table("orders").delete("id = 1")
    ...     txn.table("orders").count(), wh.table("orders").count()
    (2, 3)
    """

    def __init__(self, native: _native.Scope, warehouse: Warehouse) -> None:
        super().__init__(native)
        self._warehouse = warehouse
        self._is_open = True

    def commit(self) -> None:
        """Makes all its writes durable and visible at once. After any error but `CommitUnknownError` it has been
        rolled back, and after a `ConflictError` it is worth running again from the start."""
        self._is_open = False
        self._committed.update(self._native.end(True))

    def rollback(self) -> None:
        """Undoes all its writes. It does nothing if the transaction has ended."""
        if self._is_open:
            self._is_open = False
            self._native.end(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._is_open:
            self.commit()
        self.rollback()

    def __repr__(self) -> str:
        return f"<skepdb.Transaction, {'open' if self._is_open else 'ended'}>"
