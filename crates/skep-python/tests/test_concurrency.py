import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE
from threading import Event

import pyarrow as pa
import pytest
import skepdb
import upserter
from support import finish, ids, rows, start


def test_eight_threads_and_four_processes_upsert_into_one_table(wh, tmp_path):
    wh.sql("CREATE TABLE t (id BIGINT, writer INT)")
    code = Path(upserter.__file__).read_text()
    processes = [start(code, tmp_path / "warehouse", writer, stdin=PIPE) for writer in range(8, 12)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    with ThreadPoolExecutor(8) as pool:
        commits = [commit for done in pool.map(upserter.upserts, [wh.table("t")] * 8, range(8)) for commit in done]
    commits += [commit for process in processes for commit in json.loads(finish(process))]

    expected = {}
    for number, (version, writer, keys, inserted) in enumerate(sorted(commits), start=1):
        assert (version, inserted) == (number, len(set(keys) - set(expected)))
        expected.update(dict.fromkeys(keys, writer))
    assert len(commits) == 12 * upserter.ROUNDS
    assert rows(wh.table("t").scan()) == sorted(expected.items())


def test_threads_create_one_table_and_add_one_column_at_once(wh):
    def write(number):
        wh.write(pa.table({"id": [number]}), "t")
        wh.write(pa.table({"id": [number + 8], "new": [1]}), "t", schema_mode="merge")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert ids(wh.table("t").scan()) == list(range(16))


def test_other_threads_run_while_one_waits(wh, orders):
    with wh.transaction() as txn, ThreadPoolExecutor() as pool:
        txn.table("orders").delete("id = 1")
        overwrite = pool.submit(orders.overwrite, pa.table({"id": [9]}))
        while "WAITING" not in repr(wh.sql("SHOW LOCKS")).upper():
            assert not overwrite.done()
        txn.commit()
        assert overwrite.result().rows_deleted == 2


def test_a_transaction_cannot_commit_under_a_running_statement(wh, orders):
    started, ended = Event(), Event()

    def batches():
        started.set()
        assert ended.wait(300)
        yield pa.record_batch({"id": [9]})

    txn = wh.transaction()
    with ThreadPoolExecutor() as pool:
        write = pool.submit(
            txn.write, pa.RecordBatchReader.from_batches(pa.schema({"id": "int64"}), batches()), "orders"
        )
        assert started.wait(300)
        with pytest.raises(skepdb.InvalidError, match="still running"):
            txn.commit()
        ended.set()
        write.result()
    assert orders.count() == 3


ENDLESS = "SELECT value AS id FROM range(1000000000000)"


@pytest.mark.parametrize(
    "work",
    [
        f"wh.sql('SELECT sum(id % 7) FROM ({ENDLESS})')",
        f"wh.sql('INSERT INTO t {ENDLESS} WHERE value % 1000 = 0')",
        f"wh.table('t').append(wh.sql('{ENDLESS} WHERE value % 1000 = 0'))",
        f"wh.sql('{ENDLESS} WHERE value % 1000 = 0').to_arrow()",
        f"pa.table(wh.sql('{ENDLESS} WHERE value % 1000 = 0'))",
        "txn = wh.transaction(); txn.table('t').delete(); wh.table('t').overwrite(pa.table({'id': [2]}))",
    ],
)
def test_ctrl_c_interrupts_and_leaves_nothing(tmp_path, work):
    code = f"""
        import os, signal, sys, threading, pyarrow as pa, skepdb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        wh = skepdb.connect(sys.argv[1], lock_wait=1000)
        wh.write(pa.table({{"id": [1]}}), "t")
        try:
            threading.Timer(0.5, os.kill, [os.getpid(), {signal.SIGINT}]).start()
            {work}
        except KeyboardInterrupt:
            wh.table("t").append(pa.table({{"id": [3]}}))
            print(wh.table("t").scan().to_arrow()["id"].to_pylist())
    """
    assert finish(start(code, tmp_path)) == "[1, 3]\n"


def test_a_forked_child_is_told_to_connect_again(tmp_path):
    code = """
        import os, sys, warnings, pyarrow as pa, skepdb
        warnings.simplefilter("ignore", DeprecationWarning)
        wh = skepdb.connect(sys.argv[1])
        wh.write(pa.table({"id": range(300_000)}), "t")
        table, txn = wh.table("t"), wh.transaction()
        results = [table.scan(), wh.sql("SELECT * FROM t")]
        txn.table("t").delete("id = 0")
        if os.fork() == 0:
            for use in [table.count, txn.commit, lambda: wh.sql("SELECT 1"), *(it.to_arrow for it in results)]:
                try:
                    use()
                except skepdb.InvalidError as error:
                    print("forked" in str(error))
            skepdb.connect(sys.argv[1]).sql("DELETE FROM t WHERE id = 1")
            sys.exit()
        assert os.wait()[1] == 0
        txn.commit()
        print(table.count(), *(len(result.to_arrow()) for result in results))
    """
    assert finish(start(code, tmp_path)) == "True\n" * 5 + "299998 300000 300000\n"
