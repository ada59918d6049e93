"""Every type with its edge values, and other SQL that both Hive and Skep run."""

from collections.abc import Callable, Iterable
from itertools import zip_longest

DAYS = ["2026-10-09", "1970-01-01", "1969-12-31", "1899-12-31", "1582-10-15", "1582-10-04", "1000-02-28"]
DAYS += ["0001-01-01", "9999-12-31"]
TIMES = [
    "2026-10-09 08:30:00.25",
    "1970-01-01 00:00:00",
    "1969-12-31 23:59:58.999999",
    "1969-12-31 23:59:58.000001",
    "2026-11-01 01:30:00",  # Twice on a clock in Los Angeles.
    "2026-03-08 02:30:00",  # Never on one.
    "2140-07-01 12:00:00",
    "1899-12-31 23:59:59.5",
    "1850-06-01 00:00:00",
    "1582-10-04 23:59:59",
    "1000-02-28 12:00:00.000001",
    "0001-01-03 00:00:00",
    "9999-12-31 23:59:59.999999",
]
NOT_FINITE = ["NaN", "Infinity", "-Infinity"]

# Each column's name, type and values.
SCALARS = {
    "flag": ("BOOLEAN", ["true", "false"]),
    "tiny": ("TINYINT", ["-128", "127", "0", "-1"]),
    "small": ("SMALLINT", ["-32768", "32767", "0", "300"]),
    "whole": ("INT", ["-2147483648", "2147483647", "0", "-1", "300000"]),
    "big": ("BIGINT", ["-9223372036854775808", "9223372036854775807", "0", "-1", "300000000000"]),
    "single": ("FLOAT", ["12.34", "0.0", "-0.0", "3.4028235E38", "-1.5E-30", *NOT_FINITE]),
    "wide": ("DOUBLE", ["12.34", "0.0", "-0.0", "1.7976931348623157E308", "4.9E-324", *NOT_FINITE]),
    "price": ("DECIMAL(10,2)", ["99999999.99", "-99999999.99", "0", "1.50", "100", "-0.01"]),
    "huge": ("DECIMAL(38,10)", ["9" * 28 + "." + "9" * 10, "-" + "9" * 28 + "." + "9" * 10, "0", "0.0000000001"]),
    "words": ("STRING", ["plain", "", " both ends ", "Łódź", "蜂箱", "🐝", 'a "b", c', "é" * 700]),
    "fixed": ("CHAR(5)", ["abcde", "ab", "", " a", "ééé"]),
    "short": ("VARCHAR(5)", ["abcde", "ab ", "", "蜂箱蜂箱蜂"]),
    "bytes": ("BINARY", ["00", "", "ff80", "deadbeef80", "616263"]),
    "day": ("DATE", DAYS),
    "moment": ("TIMESTAMP", TIMES),
}
# Each column's name, type and expression over the scalars. They are NULL in the second row.
NESTED = {
    "list": ("ARRAY<INT>", "array(whole, 7, whole)"),
    "lookup": ("MAP<STRING,DECIMAL(10,2)>", "map('k', price)"),
    "counts": ("MAP<STRING,BIGINT>", "map('é', big)"),
    "pair": ("STRUCT<n:SMALLINT,word:STRING>", "named_struct('n', small, 'word', words)"),
    "record": ("STRUCT<at:TIMESTAMP,code:CHAR(5)>", "named_struct('at', moment, 'code', fixed)"),
    "deep": ("ARRAY<STRUCT<days:MAP<INT,DATE>,raw:BINARY>>", "array(named_struct('days', map(id, day), 'raw', bytes))"),
}
TYPES = SCALARS | NESTED
ROWS = 1 + max(len(values) for _, values in SCALARS.values())

PLACES = ["a/b", "50%", "%2F", "x=y", "Łódź 蜂", "a:b#c?", "it's", "back\\slash", "[a]{b}^*", "a+b", "UPPER", None]
# In a string column, Hive returns its name for the NULL partition as if that were the value.
PARTITIONED_COLUMNS = "id, nullif(place, '__HIVE_DEFAULT_PARTITION__') AS place, CAST(day AS STRING) AS day"

MERGE = """MERGE INTO t USING (SELECT 2 AS id, 'merged' AS word UNION ALL SELECT 4, 'gone' UNION ALL SELECT 9, 'new') s
    ON t.id = s.id
    WHEN MATCHED AND s.word = 'gone' THEN DELETE
    WHEN MATCHED THEN UPDATE SET word = s.word
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.word)"""


def definitions(names: Iterable[str] = TYPES) -> str:
    return ", ".join(["id INT", *(f"`{name}` {TYPES[name][0]}" for name in names)])


def literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def create_source(sql: Callable[[str], object]) -> None:
    """Makes the table `source`, of the values as text. Each column ends in NULLs."""
    sql(f"CREATE TABLE source (id INT, {', '.join(f'`{name}` STRING' for name in SCALARS)}) STORED AS ORC")
    rows = zip_longest(range(ROWS), *(values for _, values in SCALARS.values()))
    sql("INSERT INTO source VALUES " + ", ".join(f"({id}, {', '.join(map(literal, row))})" for id, *row in rows))


def select(names: Iterable[str] = TYPES) -> str:
    """A query of `source` that gives `id` and the named columns in their own types."""
    casts = [
        f"unhex(`{name}`) AS `{name}`" if ty == "BINARY" else f"CAST(`{name}` AS {ty}) AS `{name}`"
        for name, (ty, _) in SCALARS.items()
    ]
    columns = [f"CASE WHEN id <> 1 THEN {NESTED[name][1]} END" if name in NESTED else f"`{name}`" for name in names]
    return f"SELECT id, {', '.join(columns)} FROM (SELECT id, {', '.join(casts)} FROM source) typed"
