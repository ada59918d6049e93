"""Tables go from Hive to Skep through the metastore, and Hive still reads them."""

import json
import shutil

import pytest
from program import SkepError
from tables import FULL_ACID, in_order, insert_only, with_flat_ids

WITH_STATISTICS = {"hive.stats.autogather": True}


def cat(t):
    return t.skep.rows("cat", t.name, "--metastore", t.hive.metastore_uri(), *["--row-ids"] * t.has_ids)


def adopt(t):
    t.skep.run("adopt", t.name, "--metastore", t.hive.metastore_uri(), "--property", "no_auto_compaction=true")


def skeps_rows(t):
    rows = t.skep.sql(f"SELECT {'ROW__ID, ' * t.has_ids}* FROM {t.name}")
    return in_order(with_flat_ids(rows) if t.has_ids else rows)


def change(t, *statements):
    """Has Skep run each statement. After each, Hive is told of the new write ids and must find Skep's rows."""

    def watermark(write_ids):
        return int(write_ids.split(":")[1])

    for statement in statements:
        t.skep.sql(f"USE {t.name.partition('.')[0]}; {statement}")
        for _ in range(
            watermark(t.hive.valid_write_ids(t.name)), watermark(t.skep.sql(f"SHOW SNAPSHOT {t.name}")[0][0])
        ):
            t.hive.spend_write_id(t.name)
        assert in_order(t.read()) == skeps_rows(t), statement
    assert in_order(t.read(vectorized=True)) == skeps_rows(t)
    t.skep.run("verify")
    t.skep.run("audit")


def test_the_client_sees_what_hive_does_beside_an_open_and_an_aborted_transaction(hive, create):
    t = create(f"(id INT, tags ARRAY<STRING>) PARTITIONED BY (day DATE) {FULL_ACID}")
    hive.sql("INSERT INTO t PARTITION (day='2026-10-09') SELECT 1, array('a')")
    hive.sql("INSERT INTO t PARTITION (day='2026-10-10') SELECT 2, array('elsewhere')")
    elsewhere = (t.location / "day=2026-10-10").rename(t.location.with_name("elsewhere"))
    hive.sql(f"ALTER TABLE t PARTITION (day='2026-10-10') SET LOCATION '{elsewhere.as_uri()}'")
    hive.abort("INSERT INTO t PARTITION (day='2026-10-09') SELECT 3, array('aborted')")
    hive.sql("ALTER TABLE t ADD COLUMNS (amount DECIMAL(5,2))")
    writer = hive.begin("INSERT INTO t PARTITION (day='2026-10-09') SELECT 4, array('open'), 1.5")
    assert [row[3:] for row in cat(t)] == [[1, ["a"], None, "2026-10-09"], [2, ["elsewhere"], None, "2026-10-10"]]
    writer.commit()
    assert len(cat(t)) == 3
    assert in_order(cat(t)) == in_order(t.read())
    assert not [row for row in hive.sql("SHOW LOCKS") if "skep" in row]
    with pytest.raises(SkepError, match=r"day=2026-10-10 is at .* SET LOCATION"):
        adopt(t)
    with pytest.raises(SkepError, match="has no table default.absent"):
        t.skep.run("cat", "absent", "--metastore", hive.metastore_uri())


def test_hives_cleaner_waits_for_a_read(hive, create):
    t = create(f"(id INT, word STRING) {FULL_ACID}")
    # More than a pipe holds, so that the reader has to wait.
    hive.sql("INSERT INTO t SELECT pos, repeat('x', 100) FROM (SELECT posexplode(split(space(19999), ' '))) numbers")
    hive.sql("INSERT INTO t VALUES (-1, 'last')")
    deltas = t.directories()
    with t.skep.start("cat", t.name, "--metastore", hive.metastore_uri(), "--format", "csv") as reader:
        assert reader.stdout.readline() == b"id,word\n"
        assert [row for row in hive.sql("SHOW LOCKS") if "skep" in row and "SHARED_READ" in row]
        hive.compact(t.name, "major")
        hive.clean()
        assert set(deltas) < set(t.directories())
        assert len(reader.stdout.readlines()) == 20001
    assert reader.returncode == 0
    hive.clean()
    assert not set(deltas) & set(t.directories())


def test_a_table_goes_to_skep_is_changed_and_compacted_and_is_read_by_hive_again(hive, create):
    t = create(f"(id INT, word STRING) PARTITIONED BY (p INT) CLUSTERED BY (id) INTO 2 BUCKETS {FULL_ACID}")
    hive.sql("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1), (4, 'd', 2), (5, 'e', 2)")
    hive.sql("UPDATE t SET word = 'hive' WHERE id IN (1, 4)")
    hive.compact(t.name, "major", "p=1")
    hive.abort("UPDATE t SET word = 'aborted' WHERE id > 1")
    hive.sql("DELETE FROM t WHERE id = 3")
    writer = hive.begin("INSERT INTO t PARTITION (p=2) VALUES (6, 'open')")
    expected = in_order(t.read())
    files = set(t.location.glob("p=*/[bd]*/*"))
    adopt(t)
    writer.rollback()
    assert len(expected) == 4
    assert skeps_rows(t) == expected

    change(
        t,
        "UPDATE t SET word = 'skep' WHERE id IN (2, 4); INSERT INTO t VALUES (7, 'g', 1); DELETE FROM t WHERE id = 1",
        "ALTER TABLE t COMPACT 'minor' AND WAIT",
    )
    change(t, "ALTER TABLE t COMPACT 'major' AND WAIT; VACUUM t RETAIN 0 HOURS")
    assert all(path.exists() for path in files)
    change(t, "ALTER TABLE t SET TBLPROPERTIES ('skep.clean.adopted'='true'); VACUUM t RETAIN 0 HOURS")
    assert not any(path.exists() for path in files)
    assert sorted(row[3:] for row in t.read()) == [[2, "skep", 1], [4, "skep", 2], [5, "e", 2], [7, "g", 1]]


@pytest.mark.parametrize("first", ["UPDATE t SET word = 'c' WHERE id = 1", "ALTER TABLE t COMPACT 'major' AND WAIT"])
def test_a_converted_tables_originals_keep_their_ids(hive, create, first):
    t = create(f"(id INT, word STRING) {FULL_ACID}")
    plain = create("(id INT, word STRING) STORED AS ORC TBLPROPERTIES ('transactional'='false')", "plain")
    hive.sql("INSERT INTO plain VALUES (1, 'a'), (2, 'b')")
    hive.sql("INSERT INTO plain VALUES (3, 'c')")
    shutil.copytree(plain.location, t.location, dirs_exist_ok=True)
    expected = in_order(t.read())
    adopt(t)
    assert len(expected) == 3
    assert skeps_rows(t) == expected
    change(t, first, "DELETE FROM t WHERE id = 3")
    assert sorted(row[3] for row in t.read()) == [1, 2]


def test_an_insert_only_table_goes_and_comes_back(hive, create):
    t = create(f"(id INT, word STRING) {insert_only('ORC')}")
    hive.sql("INSERT INTO t VALUES (1, 'a')")
    hive.abort("INSERT INTO t VALUES (2, 'aborted')")
    hive.sql("INSERT INTO t VALUES (3, 'c')")
    adopt(t)
    change(t, "INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t COMPACT 'major' AND WAIT")
    assert sorted(t.read()) == [[1, "a"], [3, "c"], [4, "d"]]


def test_a_database_is_planned_copied_and_adopted(hive, db, create, skep, tmp_path):
    orders = create(f"(id INT) PARTITIONED BY (p STRING) {FULL_ACID}", "orders")
    create(f"(id INT, word VARCHAR(5)) {insert_only('PARQUET')}", "events")
    create(f"(id INT) {insert_only('TEXTFILE')}", "texts")
    hive.sql("CREATE VIEW few AS SELECT * FROM orders")
    hive.sql("INSERT INTO orders VALUES (1, 'a/b'), (2, 'c')", WITH_STATISTICS)
    hive.sql("INSERT INTO orders VALUES (3, 'a/b'), (4, 'c')", WITH_STATISTICS)
    hive.sql("INSERT INTO events VALUES (1, 'a')", WITH_STATISTICS)
    hive.abort("INSERT INTO events VALUES (2, 'b')")
    plan, old, copy = tmp_path / "plan.json", orders.location.parent, tmp_path / "copy"
    with pytest.raises(SkepError, match="texts is read by .*TextInputFormat"):
        skep.run("adopt", "--database", db, "--metastore", hive.metastore_uri(), "--save-plan", plan)
    expected = in_order(orders.read())
    hive.sql("INSERT INTO orders VALUES (5, 'c'), (6, 'after the plan')")

    shutil.copytree(old, copy)
    lost = "orders/p=c/delta_0000002_0000002_0000"
    shutil.rmtree(copy / lost)
    adoption = ["adopt", "--plan", plan, "--map-location", f"{old}={copy}"]
    with pytest.raises(SkepError, match=f"{lost}/bucket_00000.* is missing"):
        skep.run(*adoption, f"{db}.orders")
    # As if the files had been on HDFS, where only Hive's statistics tell.
    unlisted = json.loads(plan.read_text())
    for partition in (partition for table in unlisted["tables"] for partition in table["partitions"]):
        partition["files"] = None
    plan.write_text(json.dumps(unlisted))
    with pytest.raises(SkepError, match="p=c has .* bytes, where Hive counted"):
        skep.run(*adoption)

    shutil.copytree(old / lost, copy / lost)
    assert [row[:2] for row in skep.rows(*adoption)] == [
        [f"{db}.events", "already adopted"],
        [f"{db}.orders", "adopted"],
    ]
    assert skeps_rows(orders) == expected
    assert skep.sql(f"SELECT * FROM {db}.events") == [[1, "a"]]
    skep.run("audit")


def test_a_database_is_adopted_where_it_lies(hive, db, create, skep):
    create(f"(id INT) {FULL_ACID}", "acid")
    create(f"(id INT) {FULL_ACID}", "empty")
    hive.sql("CREATE EXTERNAL TABLE plain (id INT, seen TIMESTAMP) STORED AS PARQUET")
    hive.sql("CREATE VIEW few AS SELECT * FROM acid")
    hive.sql("INSERT INTO acid VALUES (1)")
    hive.sql("INSERT INTO plain VALUES (2, '2026-10-09 08:30:00')")
    report = skep.rows("adopt", "--database", db, "--metastore", hive.metastore_uri())
    assert [(row[1], row[4]) for row in report] == [("adopted", 1), ("adopted", 0), ("skipped", None), ("adopted", 1)]
    changed = skep.sql(f"USE {db}; UPDATE plain SET id = id + (SELECT max(id) FROM acid); SELECT * FROM plain")
    assert changed == [[3, "2026-10-09 08:30:00"]]
