import pickle
import subprocess
import sys

import pyarrow as pa
import pytest
import skepdb
from support import finish, ids, start


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"create": False}, skepdb.NotFoundError, "no warehouse"),
        ({"read_only": True}, skepdb.NotFoundError, "no warehouse"),
        ({"memory_limit": "much"}, skepdb.InvalidError, "not a memory limit"),
        ({"threads": 0}, skepdb.InvalidError, "threads"),
        ({"lock_wait": -1}, skepdb.InvalidError, "lock_wait"),
        ({"token": "t"}, skepdb.InvalidError, "only for a skep:// address"),
        ({"storage_options": {"a": "b"}}, skepdb.InvalidError, "no storage option 'a'"),
        ({"storage_options": {"region": None}}, skepdb.InvalidError, "'region' must be a string"),
        ({"data_root": "lake"}, skepdb.InvalidError, "must be an s3:// path"),
        ({"data_root": "s3://key:secret@b/wh"}, skepdb.InvalidError, "^an s3:// path cannot hold a user"),
    ],
)
def test_a_connection_that_is_refused_creates_nothing(tmp_path, options, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        skepdb.connect(tmp_path / "new", **options)
    assert list(tmp_path.iterdir()) == []
    assert type(pickle.loads(pickle.dumps(caught.value))) is kind


def test_a_read_only_connection_sees_commits_and_makes_none(wh, orders, tmp_path):
    wh.sql(f"CREATE TABLE plain (id INT) USING csv LOCATION '{tmp_path / 'plain'}'")
    with skepdb.connect(tmp_path / "warehouse", read_only=True, memory_limit=1 << 26, threads=1) as reader:
        orders.delete("id = 1")
        assert ids(reader.sql("SELECT id FROM orders")) == [2, 3]
        files = sorted(path for path in tmp_path.rglob("*") if "_skep" not in path.parts)
        for change in [
            "DELETE FROM orders",
            "INSERT INTO plain VALUES (1)",
            "CREATE TABLE t (id INT)",
            f"CREATE TABLE t (id INT) USING orc LOCATION '{tmp_path / 'new'}'",
            "CREATE DATABASE d",
            "DROP TABLE orders",
            "OPTIMIZE orders",
            "VACUUM orders RETAIN 0 HOURS",
        ]:
            with pytest.raises(skepdb.InvalidError, match="read-only"):
                reader.sql(change)
        assert sorted(path for path in tmp_path.rglob("*") if "_skep" not in path.parts) == files


def test_closing_ends_handles_but_not_results(wh, orders):
    result = orders.scan()
    wh.close()
    wh.close()
    for late in [orders.count, lambda: wh.sql("SELECT 1"), wh.transaction]:
        with pytest.raises(skepdb.InvalidError, match="closed"):
            late()
    assert ids(result) == [1, 2, 3]
    assert "closed" in repr(wh) and "closed" in repr(orders)


def test_a_table_keeps_its_warehouse_open(tmp_path):
    skepdb.connect(tmp_path).write(pa.table({"id": [1]}), "t")
    assert skepdb.connect(tmp_path).table("t").count() == 1


def test_it_needs_no_other_package_and_exits_with_everything_open(tmp_path):
    code = """
        import sys
        sys.modules.update(pyarrow=None, pandas=None, polars=None, numpy=None)
        import skepdb
        wh = skepdb.connect(sys.argv[1])
        wh.write(wh.sql("SELECT value AS id FROM range(100000)"), "t")
        txn, result = wh.transaction(), wh.sql("SELECT * FROM t")
        txn.table("t").delete()
        print(wh.sql("SELECT count(*) AS n FROM t"))
        try:
            result.to_arrow()
        except ImportError as error:
            print(error)
    """
    output = finish(start(code, tmp_path))
    assert "| 100000 |" in output and "pip install pyarrow" in output
    assert skepdb.connect(tmp_path).table("t").count() == 100_000


def test_the_program_is_in_the_package(orders, tmp_path):
    def skep(*arguments):
        command = [sys.executable, "-m", "skepdb", "--warehouse", tmp_path / "warehouse", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout

    assert skep("sql", "--format", "csv", "SELECT count(*) AS n FROM orders") == (0, "n\n3\n")
    assert skep("--version") == (0, f"skep {skepdb.__version__}\n")
    assert [skep("sql", "SELEC")[0], skep("nonsense")[0]] == [1, 2]
