"""Skep writes. Hive reads the same rows and row ids with both its readers, and then changes and compacts the table."""

from contextlib import nullcontext

import pytest
import skepdb
import values
from harness import HiveError
from tables import FULL_ACID, SkepTable, in_order, insert_only

VACUUM = "VACUUM t RETAIN 0 HOURS"
# Hive 3.1 knows timestamps only as INT96, and decimals only as bytes.
UNREAD_PARQUET_IN_HIVE_3 = ["price", "moment", "lookup", "record"]


@pytest.mark.parametrize("buckets", ["", "CLUSTERED BY (id) INTO 3 BUCKETS"], ids=["unbucketed", "bucketed"])
def test_changes_aborts_and_compactions(create, skep, buckets):
    t = SkepTable(skep, create, f"(id INT, word STRING) {buckets} {FULL_ACID}")
    skep.sql(f"""
        INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (6, 'f');
        UPDATE t SET word = 'updated' WHERE id IN (1, 2);
        DELETE FROM t WHERE id = 3;
        BEGIN; INSERT INTO t VALUES (7, 'aborted'); ROLLBACK;
        {values.MERGE};
        BEGIN;
        INSERT INTO t VALUES (10, 'g'), (11, 'h'); INSERT INTO t VALUES (12, 'i');
        DELETE FROM t WHERE id = 12; DELETE FROM t WHERE id = 5; UPDATE t SET word = 'own' WHERE id = 10;
        COMMIT""")
    with skepdb.connect(skep.warehouse) as wh, wh.transaction() as writer:
        writer.sql("UPDATE t SET word = 'late' WHERE id = 6")
        skep.sql("DELETE FROM t WHERE id = 9")
        copy = t.check()
    copy.run(f"UPDATE {copy.name} SET word = 'hive' WHERE id IN (1, 6, 11)")
    copy.compact("minor")
    copy.compact("major")
    assert sorted(row[3:] for row in copy.check()) == [
        [1, "hive"],
        [2, "merged"],
        [6, "hive"],
        [10, "own"],
        [11, "hive"],
    ]

    t.run("ALTER TABLE t COMPACT 'minor' AND WAIT")
    copy = t.run(f"{VACUUM}; DELETE FROM t WHERE id = 1")
    copy.run(f"DELETE FROM {copy.name} WHERE id = 2")
    copy.compact("major")
    assert sorted(row[3] for row in copy.check()) == [6, 10, 11]

    t.run("ALTER TABLE t COMPACT 'major' AND WAIT")
    copy = t.run(f"{VACUUM}; UPDATE t SET word = 'again' WHERE id = 11")
    copy.run(values.MERGE.replace("INTO t", f"INTO {copy.name} t"))
    copy.compact("major")
    assert sorted(row[3] for row in copy.check()) == [2, 4, 6, 9, 10, 11]


def test_overwrites_truncation_and_restore(create, skep):
    t = SkepTable(skep, create, f"(id INT) {FULL_ACID}")
    t.run("INSERT INTO t VALUES (1), (2); INSERT OVERWRITE t SELECT id + 10 FROM t; DELETE FROM t WHERE id = 11")
    copy = t.run("TRUNCATE TABLE t")
    copy.run(f"INSERT INTO {copy.name} VALUES (3)")
    copy.compact("major")
    assert [row[3] for row in copy.check()] == [3]
    assert sorted(row[3] for row in t.run("RESTORE TABLE t TO VERSION AS OF 3").check()) == [11, 12]
    t.run(f"DELETE FROM t; ALTER TABLE t COMPACT 'major' AND WAIT; {VACUUM}; INSERT INTO t VALUES (4)")


def test_what_automatic_compaction_leaves(create, skep):
    t = SkepTable(skep, create, f"(id INT, n INT) {FULL_ACID}")
    skep.sql(
        "ALTER TABLE t UNSET TBLPROPERTIES ('no_auto_compaction'); INSERT INTO t SELECT id, 0 FROM range(3000) r(id)"
    )
    for step in range(8):
        skep.sql(f"UPDATE t SET n = n + 1 WHERE id % 500 <= {step}; INSERT INTO t VALUES (-1, {step});" * 3)
        skep.run("maintain")
    assert any(path.name.count("_") == 2 for path in t.location.glob("delta_*"))
    t.check()


def test_partitions(hive, create, skep):
    t = SkepTable(skep, create, f"(id INT) PARTITIONED BY (place STRING, day DATE) {FULL_ACID}")
    rows = [f"({id}, {values.literal(place)}, '2026-10-09')" for id, place in enumerate(values.PLACES)]
    copy = t.run(
        f"""INSERT INTO t VALUES {", ".join(rows)}, (20, 'a/b', NULL), (21, 'a/b', '2026-10-09');
        DELETE FROM t WHERE id = 0; UPDATE t SET id = 22 WHERE id = 11;
        INSERT OVERWRITE TABLE t PARTITION (place='50%', day='2026-10-09') SELECT 30""",
        values.PARTITIONED_COLUMNS,
    )
    copy.run(f"UPDATE {copy.name} SET id = id + 100")
    copy.compact("major", "place='a/b', day='2026-10-09'")
    assert sorted(row[3] for row in copy.check()) == [*range(102, 111), 120, 121, 122, 130]


def test_partitions_of_each_type_have_hives_names(hive, create, skep):
    samples = {
        "BOOLEAN": ["true", "false"],
        "TINYINT": ["-128", "0"],
        "BIGINT": ["9223372036854775807", "-1"],
        "DECIMAL(10,2)": ["-1.50", "100"],
        "CHAR(5)": ["ab", "abcde"],
        "VARCHAR(5)": ["ab", "é"],
        "DATE": ["0001-01-01", "2026-10-09"],
        "TIMESTAMP": ["2026-10-09 08:30:00", "1969-12-31 01:02:03.25"],
    }
    columns = ", ".join(f"p{index} {ty}" for index, ty in enumerate(samples))
    definition = f"(id INT) PARTITIONED BY ({columns}) {FULL_ACID}"
    ours, theirs = SkepTable(skep, create, definition), create(definition)
    for row in zip(*samples.values()):
        casts = ", ".join(f"CAST('{value}' AS {ty})" for value, ty in zip(row, samples))
        for sql in [skep.sql, hive.sql]:
            sql(f"INSERT INTO t SELECT 1, {casts}")

    def partitions(table):
        return sorted(str(path.parent.relative_to(table.location)) for path in table.location.glob("p*/**/delta_*"))

    assert partitions(ours) == partitions(theirs)
    copy = ours.check()
    copy.columns = "id"
    hive.sql(f"UPDATE {copy.name} SET id = 2")
    assert [row[3] for row in copy.read()] == [2, 2]


def test_added_and_widened_columns(hive, create, skep):
    # Hive 3.1 widens a float by way of its text, so it is given one that its text spells exactly.
    single = 12.25 if hive.release == "3.1.3" else 12.34
    t = SkepTable(skep, create, f"(Id INT, word VARCHAR(3), n SMALLINT, x FLOAT, d DECIMAL(5,2)) {FULL_ACID}")
    t.definition = (
        f"(id BIGINT, word STRING, n DECIMAL(9,1), x DOUBLE, d DECIMAL(20,4), tags ARRAY<STRING>) {FULL_ACID}"
    )
    copy = t.run(f"""
        INSERT INTO t VALUES (1, 'a', 1, {single}, 1.5), (2, 'b', -32768, 0.5, -999.99), (3, NULL, NULL, NULL, NULL);
        ALTER TABLE t ADD COLUMNS (tags ARRAY<STRING>);
        ALTER TABLE t ALTER COLUMN id TYPE BIGINT;
        ALTER TABLE t ALTER COLUMN word TYPE STRING;
        ALTER TABLE t ALTER COLUMN n TYPE DECIMAL(9,1);
        ALTER TABLE t ALTER COLUMN x TYPE DOUBLE;
        ALTER TABLE t ALTER COLUMN d TYPE DECIMAL(20,4);
        INSERT INTO t VALUES (5000000000, 'longer', 0.5, 0.1, 0.0001, array('x'))""")
    copy.run(f"UPDATE {copy.name} SET tags = array('y') WHERE id = 2")
    copy.compact("major")


@pytest.mark.parametrize("file_format", ["ORC", "PARQUET"])
def test_an_insert_only_table(hive, create, skep, file_format):
    t = SkepTable(skep, create, f"(id INT) PARTITIONED BY (part STRING) {insert_only(file_format)}")
    t.definition = t.definition.replace("id INT", "id INT, word STRING")
    copy = t.run(
        """
        INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO t VALUES (3, 'a');
        INSERT OVERWRITE TABLE t PARTITION (part='b') SELECT 4;
        ALTER TABLE t ADD COLUMNS (word STRING);
        INSERT INTO t (id, word, part) VALUES (5, 'x', 'a')""",
        "id, word, part",
    )
    copy.run(f"INSERT INTO {copy.name} PARTITION (part='a') VALUES (6, 'y')")
    copy.compact("major", "part='a'")
    assert sorted(row[0] for row in copy.check()) == [1, 3, 4, 5, 6]
    if (hive.release, file_format) == ("3.1.3", "PARQUET"):
        with pytest.raises(HiveError, match="NumberFormatException.*v0"):
            t.run("ALTER TABLE t COMPACT 'minor' AND WAIT")
        return
    t.run("ALTER TABLE t COMPACT 'minor' AND WAIT", "id, word, part")
    t.run(f"ALTER TABLE t COMPACT 'major' AND WAIT; {VACUUM}", "id, word, part")


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
@pytest.mark.parametrize("kind", ["acid", "orc", "parquet"])
def test_every_type(hive, create, skep, kind, zone):
    values.create_source(skep.sql)
    unread = UNREAD_PARQUET_IN_HIVE_3 if (hive.release, kind) == ("3.1.3", "parquet") else []
    names = [name for name in values.TYPES if name not in unread]
    t = SkepTable(skep, create, f"({values.definitions(names)}) {FULL_ACID if kind == 'acid' else insert_only(kind)}")
    with hive.zone(zone):
        skep.sql(f"INSERT INTO t {values.select(names)}")
        if kind == "parquet":
            # Hive's vectorized Parquet reader declines some nested types, and gets others wrong.
            assert in_order(t.copy_to_hive().read()) == in_order(t.read(has_ids=False))
            names = [name for name in names if name in values.SCALARS]
            t.definition = f"({values.definitions(names)}) {insert_only(kind)}"
        copy = t.check(", ".join(f"`{name}`" for name in ["id", *names]))
        if kind == "acid":
            t.run("UPDATE t SET id = id + 100 WHERE id % 2 = 0; ALTER TABLE t COMPACT 'major' AND WAIT")
            before = [row[4:] for row in copy.check()]
            copy.run(f"UPDATE {copy.name} SET id = id + 100 WHERE id % 2 = 0")
            copy.compact("major")
            assert in_order([row[4:] for row in copy.check()]) == in_order(before)


@pytest.mark.parametrize("codec", ["NONE", "ZLIB", "SNAPPY", "ZSTD"])
def test_every_codec(hive, create, skep, codec):
    t = SkepTable(skep, create, f"(id INT, word STRING) {FULL_ACID}")
    skep.sql(f"""
        ALTER TABLE t SET TBLPROPERTIES ('orc.compress'='{codec}');
        INSERT INTO t SELECT id, repeat(md5(CAST(id AS STRING)), 20) FROM range(500) r(id);
        DELETE FROM t WHERE id % 3 = 0""")
    with pytest.raises(HiveError) if (hive.release, codec) == ("3.1.3", "ZSTD") else nullcontext():
        t.check()


@pytest.mark.parametrize(("ty", "value"), [("DECIMAL(10,2)", "1.5"), ("TIMESTAMP", "'2026-10-09 08:30:00'")])
def test_parquet_types_that_hive_3_refuses(hive, create, skep, ty, value):
    t = SkepTable(skep, create, f"(value {ty}) {insert_only('PARQUET')}")
    with pytest.raises(HiveError, match="ParquetDecoding|ClassCast") if hive.release == "3.1.3" else nullcontext():
        t.run(f"INSERT INTO t VALUES ({value})")


def test_hive_opens_no_orc_file_with_a_timestamp_with_local_time_zone(hive, create, skep):
    t = SkepTable(skep, create, f"(moment TIMESTAMP WITH LOCAL TIME ZONE) {FULL_ACID}")
    with pytest.raises(HiveError, match="TIMESTAMP_INSTANT|TIMESTAMPLOCALTZ"):
        t.run("INSERT INTO t VALUES ('2026-10-09 08:30:00.25+02:00')")


def test_hive_skips_by_skeps_statistics_and_indexes_without_losing_rows(hive, create, skep):
    columns = "id INT, big BIGINT, x DOUBLE, d DECIMAL(12,2), word STRING, tag STRING, day DATE, moment TIMESTAMP, flag BOOLEAN"
    t = SkepTable(skep, create, f"({columns}, list ARRAY<INT>) {FULL_ACID}")
    skep.sql("""
        INSERT INTO t SELECT id, if(id % 7 = 0, NULL, id * id), id / 4, id / 100, lpad(CAST(id AS STRING), 7, '0'),
          concat('é', CAST(id DIV 100 AS STRING)), date_add(DATE '1900-01-01', CAST(id DIV 3 AS INT)),
          timestamp_micros(id * 1000001 + 86400000000), if(id BETWEEN 150000 AND 150009, NULL, id = 141234), array(id)
        FROM range(280000) r(id) ORDER BY id;
        DELETE FROM t WHERE id % 2 = 1""")
    copy = t.copy_to_hive()
    for where in [
        "id IN (0, 9998, 10000, 131070, 131072, 131073, 279998)",
        "big BETWEEN 40000000000 AND 40004000000",
        "x > 69997.25",
        "d = 1500.02",
        "word >= '0262140' AND word < '0262150'",
        "tag = 'é2000'",
        "day = DATE '2100-01-01'",
        "moment BETWEEN TIMESTAMP '1970-01-02 02:46:38.009998' AND TIMESTAMP '1970-01-02 02:46:40.01'",
        "flag IS NULL",
        "flag = true",
    ]:
        expected = in_order(t.read(True, where=where))
        assert expected, where
        for vectorized in [False, True]:
            assert in_order(copy.read(vectorized, where, {"hive.optimize.index.filter": True})) == expected, where

    # A split for each stripe makes Hive rely on the index of keys.
    by_stripe = {"hive.exec.orc.split.strategy": "ETL", "mapreduce.input.fileinputformat.split.maxsize": 1000}
    copy.columns = "id"
    for vectorized in [False, True]:
        assert in_order(copy.read(vectorized, settings=by_stripe)) == in_order(t.read(True, "id"))
