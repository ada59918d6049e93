"""Real Hive in a JVM of its own: the driver, an embedded metastore, local execution and the compactor.

Tables are named `database.table`. A row is a list of values in the shape that `skep cat --format json` prints.
"""

import itertools
import json
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

HERE = Path(__file__).resolve().parent
RELEASES = ["4.1.0", "3.1.3"]
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
OPENED_PACKAGES = "io lang lang.reflect net nio time util util.concurrent util.concurrent.atomic util.regex"

Settings = Mapping[str, object]
Row = list[Any]


class HiveError(Exception):
    """Hive refused a statement, or failed."""


def site(release: str, home: Path) -> Settings:
    """Hive's defaults, but for what transactions need and what keeps everything in one process and one folder."""
    common = {
        "hive.support.concurrency": True,
        "hive.txn.manager": "org.apache.hadoop.hive.ql.lockmgr.DbTxnManager",
        "hive.exec.dynamic.partition.mode": "nonstrict",
        "hive.lock.numretries": 2,
        "hive.lock.sleep.between.retries": "1s",
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "hive.metastore.schema.verification": False,
        "hive.metastore.warehouse.dir": home / "warehouse",
        "hive.exec.scratchdir": home / "scratch",
        "hive.exec.local.scratchdir": home / "local",
        "hadoop.tmp.dir": home / "hadoop",
        "mapreduce.jobtracker.staging.root.dir": home / "staging",
        "mapreduce.framework.name": "local",
        "mapreduce.task.io.sort.mb": 8,
        "mapreduce.client.completion.pollinterval": 20,
        "mapreduce.client.progressmonitor.pollinterval": 20,
        "hive.exec.counters.pull.interval": 20,
        "hive.exec.submit.local.task.via.child": False,
        "hive.auto.convert.join": False,
        # An answer must come from the files.
        "hive.compute.query.using.stats": False,
        "hive.query.results.cache.enabled": False,
        "hive.stats.autogather": False,
        "hive.stats.column.autogather": False,
    }
    if release == "3.1.3":
        return common | {"hive.execution.engine": "mr"}
    return common | {
        "hive.execution.engine": "tez",
        "hive.compactor.gather.stats": False,
        # What HiveServer2 would tell the metastore that it can do.
        "hive.metastore.client.capabilities": "EXTREAD,EXTWRITE,HIVEBUCKET2,HIVEFULLACIDREAD,HIVEFULLACIDWRITE,"
        "HIVEMANAGEDINSERTREAD,HIVEMANAGEDINSERTWRITE,HIVEMANAGESTATS,HIVECACHEINVALIDATE,HIVESQL",
        "hive.metastore.warehouse.external.dir": home / "external",
        "hive.user.install.directory": home / "user",
        "hive.tez.container.size": 512,
        "hive.tez.exec.inplace.progress": False,
        "tez.local.mode": True,
        "tez.local.mode.without.network": True,
        "tez.ignore.lib.uris": True,
        "tez.runtime.optimize.local.fetch": True,
        "tez.runtime.io.sort.mb": 32,
        "tez.am.tez-ui.webservice.enable": False,
        "tez.session.am.dag.submit.timeout.secs": -1,
        "tez.dag.recovery.enabled": False,
        "tez.dag.status.pollinterval-ms": 20,
    }


class Hive:
    """One JVM, with all its files under `home`. Hive hides a path with a part that starts with `_` or `.`."""

    def __init__(self, release: str, home: Path, java_options: list[str] = QUICK_START) -> None:
        self.release, self.home, self.log = release, home, home / "hive.log"
        self._connections = itertools.count()
        self._open: list[Transaction] = []
        self._uri: str | None = None
        setup = subprocess.check_output([HERE.parents[1] / "scripts/hive-env.sh", release], text=True)
        java, class_path, schema = setup.splitlines()

        (home / "conf").mkdir(parents=True)
        (home / "tmp").mkdir()
        properties = "".join(
            f"<property><name>{name}</name><value>{escape(value)}</value></property>\n"
            for name, value in _as_text(site(release, home)).items()
        )
        # The compactor's jobs and Tez read Hadoop's file and not Hive's.
        for name in ["hive-site.xml", "core-site.xml"]:
            (home / "conf" / name).write_text(f"<configuration>\n{properties}</configuration>\n")

        options = [*java_options, "-Xmx3g", "-Duser.timezone=UTC", f"-Djava.io.tmpdir={home / 'tmp'}"]
        options.append(f"-Dlog4j.configurationFile={HERE / 'log4j2.properties'}")
        if release != "3.1.3":
            options += [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in OPENED_PACKAGES.split()]
        with self.log.open("ab") as log:
            self._jvm = subprocess.Popen(
                [java, *options, "-cp", f"{home / 'conf'}:{class_path}", "Harness", schema],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"},
            )

    def close(self) -> None:
        self._jvm.kill()
        self._jvm.communicate()

    def call(self, command: str, settings: Settings | None = None, **arguments: object) -> Any:
        """Runs one of the commands of Harness.java."""
        assert self._jvm.stdin and self._jvm.stdout
        request = {"command": command, "settings": _as_text(settings or {}), **arguments}
        self._jvm.stdin.write(json.dumps(request).encode() + b"\n")
        self._jvm.stdin.flush()
        answer = json.loads(self._jvm.stdout.readline() or '{"error": "the JVM has ended"}')
        if "error" in answer:
            raise HiveError(f"{answer['error']}\nin {request}\nSee {self.log}")
        return answer["result"]

    def sql(self, statement: str, settings: Settings | None = None) -> list[Row]:
        """Runs one statement in a transaction of its own."""
        return self.call("sql", settings, sql=statement)

    def begin(self, *statements: str) -> "Transaction":
        """Runs the statements in a transaction that stays open, with its files written and its locks held."""
        transaction = Transaction(self, str(next(self._connections)))
        self._open.append(transaction)
        for statement in statements:
            transaction.sql(statement)
        return transaction

    def abort(self, *statements: str) -> None:
        """Runs the statements and rolls them back. Their files stay."""
        self.begin(*statements).rollback()

    def roll_back_all(self) -> None:
        while self._open:
            self._open.pop().close()

    def compact(self, table: str, kind: str, partition: str = "", settings: Settings | None = None) -> None:
        """Runs the Worker on a table, or on a partition such as `dt='a'`. The old files stay until `clean`."""
        self.sql(f"ALTER TABLE {table} {f'PARTITION ({partition})' if partition else ''} COMPACT '{kind}'")
        waiting = self._compactions("ready for cleaning")
        self.call("work", settings)
        if self._compactions("ready for cleaning") != waiting + 1:
            raise HiveError(f"{table} was not compacted: {self.sql('SHOW COMPACTIONS')}\nSee {self.log}")

    def clean(self) -> None:
        """Runs the Cleaner once. It leaves what an open transaction may need."""
        if self.release != "3.1.3":
            # Hive 4 counts the last second's transactions as possibly open.
            time.sleep(1.1)
        self.call("clean")

    def location(self, table: str) -> Path:
        return Path(self.call("location", table=table))

    def valid_write_ids(self, table: str) -> str:
        return self.call("valid_write_ids", table=table)

    def spend_write_id(self, table: str, commit: bool = True) -> int:
        """Takes the table's next write id, as is needed for each one that another program has used."""
        return self.call("spend_write_id", table=table, commit=commit)

    def metastore_uri(self) -> str:
        """Serves the metastore over Thrift on loopback, from the first call on."""
        self._uri = self._uri or f"thrift://127.0.0.1:{self.call('serve')}"
        return self._uri

    @contextmanager
    def zone(self, name: str) -> Iterator[None]:
        """Changes the JVM's time zone for a while."""
        self.call("zone", zone=name)
        try:
            yield
        finally:
            self.call("zone", zone="UTC")

    def _compactions(self, state: str) -> int:
        return sum(state in row for row in self.sql("SHOW COMPACTIONS"))


class Transaction:
    def __init__(self, hive: Hive, connection: str) -> None:
        self._hive, self._connection = hive, connection
        # Hive takes START TRANSACTION only in its test mode.
        hive.call("connect", {"hive.in.tez.test": True}, connection=connection)
        self.sql("START TRANSACTION")

    def sql(self, statement: str) -> list[Row]:
        return self._hive.call("sql", connection=self._connection, sql=statement)

    def commit(self) -> None:
        self.sql("COMMIT")
        self.close()

    def rollback(self) -> None:
        self.sql("ROLLBACK")
        self.close()

    def close(self) -> None:
        """Rolls back, unless the transaction has ended."""
        self._hive.call("disconnect", connection=self._connection)


def _as_text(settings: Settings) -> dict[str, str]:
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in settings.items()}
