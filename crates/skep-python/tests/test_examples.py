import doctest
import random
import re
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import skepdb
from support import CHECKOUT, finish, start

BATCHES, KEYS = 40, 60


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_of_a_page_run(page, tmp_path):
    examples = re.findall(r"^```python\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert examples
    finish(start("\n".join(examples), cwd=tmp_path))


@pytest.mark.parametrize("name", ["connect", "Warehouse", "Transaction", "Table", "Result"])
def test_the_example_in_a_docstring_runs(name, wh, orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"skepdb": skepdb, "pyarrow": pa, "wh": wh}
    example = doctest.DocTestParser().get_doctest(getattr(skepdb, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def write_changes(folder, dice):
    """Returns the rows that the source ends with."""
    source, lsn = {}, 0
    for number in range(1, BATCHES + 1):
        columns = {"id": "int64", "status": "string"} | ({"qty": "int32"} if number > BATCHES // 2 else {})
        changes = []
        for key in dice.choices(range(KEYS), k=dice.randrange(40)):
            row, lsn = {"id": key, "status": dice.choice(["NEW", "PAID", None])}, lsn + 1
            row |= {"qty": dice.randrange(9)} if "qty" in columns else {}
            op = "I" if key not in source else dice.choice("UUD")
            changes.append(({"id": key} if op == "D" else row) | {"op": op, "lsn": lsn})
            source[key] = {"qty": None} | row
            if op == "D":
                del source[key]
        dice.shuffle(changes)
        schema = pa.schema(columns | {"op": "string", "lsn": "int64"})
        pq.write_table(pa.Table.from_pylist(changes, schema), folder / f"{number}.parquet")
    return [source[key] for key in sorted(source)]


def test_the_change_feed_ends_with_the_sources_rows_however_it_is_killed(tmp_path):
    dice, kills = random.Random(5), 0
    expected = write_changes(tmp_path, dice)
    command = [sys.executable, CHECKOUT / "examples/change_feed.py", tmp_path / "warehouse", tmp_path]
    while True:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as feed:
            # It is killed at a random point of a batch, by the time that the one before took.
            feed.stdout.readline()
            began = time.monotonic()
            if not feed.stdout.readline():
                assert feed.wait() == 0
                break
            time.sleep(dice.random() * (time.monotonic() - began))
            feed.kill()
            kills += 1
    with skepdb.connect(tmp_path / "warehouse") as wh:
        orders = wh.table("orders")
        assert orders.scan().to_arrow().sort_by("id").to_pylist() == expected
        assert (orders.version, orders.app_version("orders-feed")) == (BATCHES, BATCHES)
    assert kills > 0
