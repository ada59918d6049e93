"""One of many writers of a table. As a program: WAREHOUSE NUMBER, and it starts at a line of input."""

import json
import sys

import pyarrow as pa
import skepdb

ROUNDS, SHARED_KEYS = 12, 6


def upserts(table, writer):
    """Each is of keys that all writers share and of one that is its own. Returns what each commit did."""
    commits = []
    for number in range(ROUNDS):
        keys = list({number % SHARED_KEYS, (number + writer) % SHARED_KEYS, 1000 * (writer + 1) + number})
        result = table.upsert(pa.table({"id": keys, "writer": [writer] * len(keys)}), on="id")
        commits.append([result.version, writer, keys, result.rows_inserted])
    return commits


if __name__ == "__main__":
    table = skepdb.connect(sys.argv[1]).table("t")
    input("ready\n")
    print(json.dumps(upserts(table, int(sys.argv[2]))))
