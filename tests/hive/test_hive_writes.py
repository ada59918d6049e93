"""Hive writes, and Skep reads the same rows and row ids at each snapshot."""

import pytest
import skepdb
import values
from tables import FULL_ACID, in_order, insert_only, with_flat_ids


@pytest.mark.parametrize("buckets", ["", "CLUSTERED BY (id) INTO 3 BUCKETS"], ids=["unbucketed", "bucketed"])
def test_changes_aborts_and_compactions(hive, create, buckets):
    t = create(f"(id INT, word STRING) {buckets} {FULL_ACID}")
    t.run(
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (6, 'f')",
        "UPDATE t SET word = 'updated' WHERE id IN (1, 2)",
        "DELETE FROM t WHERE id = 3",
    )
    hive.abort("INSERT INTO t VALUES (7, 'aborted')")
    hive.abort("UPDATE t SET word = 'aborted' WHERE id > 3")
    t.run(values.MERGE)
    writer = hive.begin("INSERT INTO t VALUES (8, 'late')")
    t.run("DELETE FROM t WHERE id = 5")
    if not buckets:
        t.keep("changes")
    in_python = skepdb.read_hive(t.location, hive.valid_write_ids(t.name), row_ids=True).to_arrow().to_pylist()
    assert in_order(with_flat_ids([row.values() for row in in_python])) == in_order(t.read())
    writer.commit()
    assert sorted(row[3:] for row in t.check()) == [[1, "updated"], [2, "merged"], [6, "f"], [8, "late"], [9, "new"]]

    t.compact("minor")
    t.run("UPDATE t SET word = 'again' WHERE id IN (2, 6)")
    if not buckets:
        t.keep("minor")
    t.compact("major")
    t.run("DELETE FROM t WHERE id IN (1, 2)")


def test_overwrites_and_truncation(hive, create):
    t = create(f"(id INT, word STRING) {FULL_ACID}")
    t.run(
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "INSERT OVERWRITE TABLE t SELECT id + 10, word FROM t",
        "UPDATE t SET word = 'c' WHERE id = 11",
    )
    hive.abort("INSERT OVERWRITE TABLE t SELECT 0, 'aborted'")
    assert len(t.check()) == 2
    t.keep("overwrite")
    t.run("INSERT OVERWRITE TABLE t SELECT * FROM t WHERE id < 0", "INSERT INTO t VALUES (3, 'd')")
    hive.sql("TRUNCATE TABLE t")
    t.snapshots.clear()
    t.run("INSERT INTO t VALUES (4, 'e')")
    assert [row[3:] for row in t.check()] == [[4, "e"]]


def test_several_statements_under_one_write_id(hive, create):
    t = create(f"(id INT, word STRING) {FULL_ACID}")
    t.run("INSERT INTO t SELECT 1, 'a' UNION ALL SELECT count(*), 'b' FROM t UNION ALL SELECT max(id), 'c' FROM t")
    hive.begin("INSERT INTO t VALUES (4, 'd'), (5, 'e')", "DELETE FROM t WHERE id IN (1, 4)").commit()
    assert len(t.check()) == 3
    # Hive 3.1 now copies each delete into every bucket's file, which its own row reader then refuses.
    hive.compact(t.name, "minor")
    hive.clean()
    assert all(name.partition("_v")[0].endswith("delta_0000001_0000002") for name in t.directories())
    t.check_snapshots()
    t.keep("several-writers")


def test_the_compactor_that_runs_queries(hive, create):
    t = create(f"(id INT, word STRING) CLUSTERED BY (id) INTO 2 BUCKETS {FULL_ACID}")
    t.run("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')", values.MERGE)
    by_query = {"hive.compactor.crud.query.based": True}
    t.compact("minor", settings=by_query)
    t.run("DELETE FROM t WHERE id = 1")
    t.compact("major", settings=by_query)


def test_partitions_with_odd_values(hive, create):
    t = create(f"(id INT) PARTITIONED BY (place STRING, day DATE) {FULL_ACID}")
    t.columns = values.PARTITIONED_COLUMNS
    rows = [f"({id}, {values.literal(place)}, '2026-10-09')" for id, place in enumerate(values.PLACES)]
    t.run(
        f"INSERT INTO t PARTITION (place, day) VALUES {', '.join(rows)}, (20, 'a/b', NULL), (21, 'a/b', '2026-10-09')",
        "INSERT INTO t PARTITION (place, day) VALUES (22, '', '2026-10-09')",
        "DELETE FROM t WHERE id IN (0, 11)",
        "INSERT OVERWRITE TABLE t PARTITION (place='50%', day='2026-10-09') SELECT 30",
    )
    t.compact("major", "place='a/b', day='2026-10-09'")
    assert len(t.check()) == len(values.PLACES) + 1
    assert hive.sql("SELECT place FROM t WHERE id = 22") == [["__HIVE_DEFAULT_PARTITION__"]]


def test_added_and_widened_columns(hive, create):
    t = create(f"(id INT, word VARCHAR(3)) {FULL_ACID}")
    t.run("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    hive.sql("ALTER TABLE t ADD COLUMNS (price DECIMAL(5,2), tags ARRAY<STRING>)")
    hive.sql("ALTER TABLE t CHANGE id id BIGINT")
    # After a rename, Hive 3.1 itself no longer finds the column in older files.
    hive.sql(f"ALTER TABLE t CHANGE word {'word' if hive.release == '3.1.3' else 'text'} STRING")
    t.snapshots.clear()
    t.run("INSERT INTO t SELECT 5000000000, 'longer', 1.5, array('x')", "UPDATE t SET price = 2 WHERE id = 1")
    t.keep("added-columns")
    t.compact("minor")
    t.compact("major")


@pytest.mark.parametrize("buckets", ["", "CLUSTERED BY (id) INTO 2 BUCKETS"], ids=["unbucketed", "bucketed"])
def test_a_converted_table(hive, create, buckets):
    t = create(f"(id INT, word STRING) {buckets} STORED AS ORC TBLPROPERTIES ('transactional'='false')")
    for first in [0, 3, 6]:
        hive.sql(f"INSERT INTO t VALUES ({first}, 'a'), ({first + 1}, 'b'), ({first + 2}, 'c')")
    t.run(
        "ALTER TABLE t SET TBLPROPERTIES ('EXTERNAL'='FALSE', 'transactional'='true')",
        "UPDATE t SET word = 'updated' WHERE id IN (1, 7)",
        "DELETE FROM t WHERE id IN (3, 8)",
    )
    assert len(t.check()) == 7
    if buckets:
        t.keep("converted")
    t.compact("major")


def test_loaded_files(hive, create, tmp_path):
    hive.sql(f"CREATE EXTERNAL TABLE plain (id INT, word STRING) STORED AS ORC LOCATION '{tmp_path}/plain'")
    t = create(f"(id INT, word STRING) {FULL_ACID}")
    for mode in ["OVERWRITE", ""]:
        hive.sql("INSERT INTO plain VALUES (1, 'a'), (2, 'b')")
        hive.sql("INSERT INTO plain VALUES (3, 'c'), (4, 'd')")
        t.run(f"LOAD DATA INPATH '{tmp_path}/plain/0*' {mode} INTO TABLE t")
    t.run("DELETE FROM t WHERE id = 3")
    assert len(t.check()) == 6
    t.keep("loaded")
    t.compact("major")


@pytest.mark.parametrize("file_format", ["ORC", "PARQUET"])
def test_an_insert_only_table(hive, create, file_format):
    t = create(f"(id INT) PARTITIONED BY (part STRING) {insert_only(file_format)}")
    t.run("INSERT INTO t PARTITION (part) VALUES (1, 'a'), (2, 'b')")
    hive.abort("INSERT INTO t PARTITION (part='a') VALUES (3)")
    t.run(
        "INSERT INTO t PARTITION (part='a') SELECT 4 UNION ALL SELECT max(id) + 3 FROM t",
        "INSERT OVERWRITE TABLE t PARTITION (part='b') SELECT 6",
    )
    hive.sql("ALTER TABLE t ADD COLUMNS (word STRING) CASCADE")
    t.snapshots.clear()
    t.run("INSERT INTO t PARTITION (part='a') VALUES (7, 'x')")
    if file_format == "ORC":
        t.keep("insert-only")
    if hive.release != "3.1.3":
        t.compact("minor", "part='a'")
        t.run("INSERT INTO t PARTITION (part='a') VALUES (8, 'y')")
    t.compact("major", "part='a'")
    assert {1, 4, 5, 6, 7} <= {row[0] for row in t.check()}


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
@pytest.mark.parametrize("kind", ["acid", "orc", "parquet"])
def test_every_type(hive, create, kind, zone):
    values.create_source(hive.sql)
    with hive.zone(zone):
        t = create(f"({values.definitions()}) {FULL_ACID if kind == 'acid' else insert_only(kind)}")
        t.run(f"INSERT INTO t {values.select()}")
        columns = list(zip(*t.check()))[-len(values.TYPES) :]
        for (name, (_, given)), column in zip(values.SCALARS.items(), columns):
            assert sum(value is not None for value in column) == len(given), name
        if kind == "acid":
            t.run("UPDATE t SET id = id + 100 WHERE id % 2 = 0")
            t.compact("major")
        if zone != "UTC" and kind != "orc":
            t.keep(f"types-{kind}")


@pytest.mark.parametrize("file_format", ["ORC", "PARQUET"])
def test_times_that_hive_cannot_keep_come_out_as_hive_reads_them(hive, create, file_format):
    times = ["1969-12-31 23:59:59.5", "1582-10-10 12:00:00", "1582-10-15 01:00:00", "1500-03-02 00:00:00"]
    t = create(f"(day DATE, moment TIMESTAMP) {insert_only(file_format)}")
    with hive.zone("Asia/Kolkata"):
        t.run("INSERT INTO t VALUES " + ", ".join(f"('{time[:10]}', '{time}')" for time in times))
