"""A client that moves money until its input ends, and prints the outcome of each transfer."""

import itertools
import random
import select
import sys

import pyarrow as pa
import skepdb

ACCOUNTS = 256
OPENING_BALANCE = 1000


def column(table: skepdb.Table, name: str) -> list[int]:
    return table.scan(columns=[name]).to_arrow()[name].to_pylist()


def check_books(txn: skepdb.Transaction) -> None:
    checking, savings, moved = (sum(column(txn.table(name), "amount")) for name in ["checking", "savings", "ledger"])
    opening = ACCOUNTS * OPENING_BALANCE
    assert (checking, savings) == (opening - moved, opening + moved)


def transfer(txn: skepdb.Transaction, number: int) -> None:
    dice = random.Random(number)
    amount = dice.randint(-20, 20)
    for name, change in ("checking", -amount), ("savings", amount):
        changed = txn.table(name).update({"amount": f"amount + {change}"}, where=f"id = {dice.randrange(ACCOUNTS)}")
        assert changed.rows_updated == 1
    txn.table("ledger").append(pa.table({"id": [number], "amount": [amount]}))


def main(url: str, first: int) -> None:
    with skepdb.connect(url, threads=1) as warehouse:
        for number in itertools.count(first):
            if select.select([sys.stdin], [], [], 0)[0]:
                return
            try:
                with warehouse.transaction() as txn:
                    check_books(txn)
                    transfer(txn, number)
                outcome = "done"
            except skepdb.ConflictError:
                outcome = "lost"
            sys.stdout.write(f"{outcome} {number}\n")
            sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
