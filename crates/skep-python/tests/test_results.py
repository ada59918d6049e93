import gc
import socket
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest
import skepdb
from support import ids, rows

MANY = 100_000


@pytest.fixture
def many(wh):
    wh.write(pa.table({"id": range(MANY)}), "many", properties={"skep.history.retention": "0s"})
    return wh.table("many")


def directories(table):
    return sorted(path.name.split("_")[0] for path in Path(table.location).iterdir())


@pytest.mark.parametrize("read", [lambda wh, table: table.scan(), lambda wh, table: wh.sql("SELECT * FROM many")])
def test_a_result_keeps_its_snapshot_until_it_has_been_read(wh, many, read):
    result, closed, dropped = (read(wh, many) for _ in range(3))
    many.delete("id >= 10")
    many.compact("major")
    wh.sql("VACUUM many")
    assert directories(many) == ["base", "delta"]
    assert ids(result) == list(range(MANY))
    closed.close()
    del dropped
    gc.collect()
    wh.sql("VACUUM many")
    assert directories(many) == ["base"]
    assert len(result.to_pandas()) == len(result.to_polars()) == len(pa.table(result)) == MANY


def test_a_stream_comes_in_batches_and_only_once(many):
    result = many.scan()
    result.__arrow_c_stream__()
    sizes = [len(batch) for batch in result.to_reader()]
    assert len(sizes) > 1 and sum(sizes) == MANY
    for again in [result.to_arrow, result.to_reader, lambda: pl.DataFrame(result)]:
        with pytest.raises(skepdb.InvalidError, match="streamed already"):
            again()


def test_duckdb_reads_a_result_and_a_table(wh, many):
    result = wh.sql("SELECT id FROM many WHERE id < 5")
    assert result.schema.names == ["id"]
    with duckdb.connect() as db:
        assert db.sql("SELECT sum(id) FROM result").fetchall() == [(10,)]
        assert db.sql("SELECT count(*) FROM many a JOIN many b USING (id)").fetchall() == [(MANY,)]


def test_showing_a_result_takes_no_rows_from_it(many):
    result = many.scan()
    assert repr(result).splitlines()[1:4] == ["| id |", "+----+", "| 0  |"]
    assert repr(result).endswith("The first 20 rows") and result._repr_html_().count("<tr>") == 21
    assert sum(map(len, result)) == MANY
    assert "streamed already" in repr(result) and result._repr_html_() is None


def test_a_notebook_shows_text_as_text(wh):
    wh.write(pa.table({"<b>": ["<script>", None]}), "`<i>`")
    table = wh.table("`<i>`")
    shown = table._repr_html_()
    assert all(text in shown for text in ["&lt;b&gt;", "&lt;script&gt;", "&lt;i&gt;", ">NULL<", "parquet, version"])
    assert not any(tag in shown for tag in ["<b>", "<script>", "<i>"])


def test_an_empty_result_has_its_columns(wh, orders):
    result = orders.scan(["status", "id"], "id > 9")
    assert list(result.to_pandas().columns) == result.to_polars().columns == result.schema.names == ["status", "id"]
    assert list(wh.sql("SELECT 1 AS a, 2 AS a").to_pandas().iloc[0].items()) == [("a", 1), ("a", 2)]


def test_damage_is_an_error_by_every_way_of_reading(many):
    (file,) = Path(many.location).rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:-1])
    for read in [skepdb.Result.to_arrow, list, lambda result: result.to_reader().read_all()]:
        with pytest.raises(skepdb.DamagedError, match=file.name):
            read(many.scan())
    stream = pa.RecordBatchReader.from_stream(many.scan())
    for _ in range(2):
        with pytest.raises(pa.ArrowException, match=file.name):
            stream.read_all()


def test_read_hive_says_what_it_assumes(wh):
    wh.write(pa.table({"id": [1, 2], "k": ["a", "b"]}), "t", format="orc")
    table = wh.table("t")
    snapshot = wh.sql("SHOW SNAPSHOT t").to_polars()["valid_write_ids"].item()
    table.delete("id = 1")
    assert rows(skepdb.read_hive(table.location, snapshot, columns=["k"])) == [("a",), ("b",)]
    with pytest.warns(UserWarning, match="committed"):
        assert rows(skepdb.read_hive(Path(table.location))) == [(2, "b")]
    with pytest.raises(skepdb.NotFoundError, match="nowhere"):
        skepdb.read_hive("nowhere")


def test_read_hive_asks_the_metastore_that_it_is_given():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        uri = f"thrift://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(skepdb.Error, match=f"cannot reach the Hive Metastore at {uri}"):
            skepdb.read_hive("shop.orders", metastore=uri)
    with pytest.raises(skepdb.Error, match="only the locations that a metastore gives"):
        skepdb.read_hive("orders", map_location={"/old": Path("/new")})
