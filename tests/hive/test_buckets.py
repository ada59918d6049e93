"""Skep puts each row in the bucket that Hive does."""

from functools import partial

import pytest
import values
from program import SkepError
from tables import ROW_BY_ROW

UNHASHABLE = {"price", "huge", "moment", "lookup", "record", "deep"}


def buckets_of_rows(sql, name, key, count, version, rows=None):
    sql(f"""CREATE TABLE {name} ({values.definitions(key)})
        CLUSTERED BY ({", ".join(f"`{column}`" for column in key)}) INTO {count} BUCKETS
        STORED AS ORC TBLPROPERTIES ('transactional'='true', 'bucketing_version'='{version}')""")
    sql(f"INSERT INTO {name} {rows or values.select(key)}")
    return [row_id["bucketid"] >> 16 & 0xFFF for _, row_id in sorted(sql(f"SELECT id, ROW__ID FROM {name}"))]


@pytest.mark.parametrize(("version", "function"), [(1, "hash"), (2, "murmur_hash")])
def test_every_key_type(hive, db, skep, version, function):
    keys = [name for name in values.TYPES if name not in UNHASHABLE and (name, version) != ("bytes", 2)]
    values.create_source(skep.sql)
    values.create_source(hive.sql)

    # Hive starts a task for each bucket, so here its function stands in for its writer.
    properties = f"('bucketing_version'='{version}')"
    hive.sql(f"CREATE TABLE typed ({values.definitions(keys)}) STORED AS ORC TBLPROPERTIES {properties}")
    hive.sql(f"INSERT INTO typed {values.select(keys)}")
    rows = sorted(hive.sql(f"SELECT id, {', '.join(f'{function}(`{key}`)' for key in keys)} FROM typed"))
    for column, key in enumerate(keys, start=1):
        expected = [(row[column] & 0x7FFFFFFF) % 4093 for row in rows]
        assert buckets_of_rows(skep.sql, f"by_{key}", [key], 4093, version) == expected, key

    # Hive 3.1 on MapReduce hashes by version 1 in a vectorized insert, whatever the table says.
    sql = partial(hive.sql, settings=ROW_BY_ROW) if hive.release == "3.1.3" else hive.sql
    theirs = buckets_of_rows(sql, "t", keys, 7, version, "SELECT * FROM typed")
    assert buckets_of_rows(skep.sql, "t", keys, 7, version) == theirs


def test_binary_is_refused_where_hive_itself_puts_one_value_in_several_buckets(hive, db, skep):
    hive.sql("CREATE TABLE bytes (value BINARY) STORED AS ORC")
    hive.sql("INSERT INTO bytes VALUES ('a'), ('longer'), ('a')")
    assert len({hash for value, hash in hive.sql("SELECT value, murmur_hash(value) FROM bytes") if value == "61"}) == 2
    with pytest.raises(SkepError, match="cannot bucket by 'bytes'"):
        buckets_of_rows(skep.sql, "t", ["bytes"], 7, 2)
