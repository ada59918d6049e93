"""The harness does what the other cases rely on."""

import socket
import struct
from urllib.parse import urlsplit


def test_transactions_stay_open_abort_and_hold_back_the_compactor(hive, db):
    table = f"{db}.t"
    hive.sql("CREATE TABLE t (id INT) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
    hive.sql("INSERT INTO t VALUES (1)")
    hive.abort("INSERT INTO t VALUES (2)")
    hive.sql("INSERT INTO t VALUES (3)")
    writer = hive.begin("INSERT INTO t VALUES (4)")

    def directories():
        return sorted(path.name.partition("_v")[0] for path in hive.location(table).glob("[bd]*"))

    deltas = [f"delta_{id:07}_{id:07}_0000" for id in [1, 2, 3, 4]]
    assert directories() == deltas
    assert hive.valid_write_ids(table) == f"{table}:4:4:4:2"
    assert sorted(hive.sql("SELECT id FROM t")) == [[1], [3]]

    hive.compact(table, "major")
    assert directories() == ["base_0000003", *deltas]
    writer.commit()
    hive.clean()
    assert directories() == ["base_0000003", deltas[3]]
    assert sorted(hive.sql("SELECT id FROM t")) == [[1], [3], [4]]


def test_the_same_metastore_answers_over_thrift(hive, db):
    uri = urlsplit(hive.metastore_uri())
    assert uri.hostname == "127.0.0.1"
    method = b"get_all_databases"
    with socket.create_connection((uri.hostname, uri.port), timeout=60) as server:
        server.sendall(struct.pack(f">II{len(method)}sIB", 0x80010001, len(method), method, 1, 0))
        server.shutdown(socket.SHUT_WR)
        with server.makefile("rb") as answer:
            assert struct.pack(">I", len(db)) + db.encode() in answer.read()
