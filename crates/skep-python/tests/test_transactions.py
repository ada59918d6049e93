import pyarrow as pa
import pytest
import skepdb
from support import column, ids

ROW = pa.table({"id": [7]})


def test_all_statements_commit_together(wh, orders):
    with wh.transaction() as txn:
        written = [txn.sql("DELETE FROM orders WHERE id = 1"), txn.table("orders").append(ROW), txn.write(ROW, "log")]
        assert ids(txn.sql("SELECT id FROM orders")) == ids(txn.table("orders").scan()) == [2, 3, 7]
        assert (ids(orders.scan()), wh.tables()) == ([1, 2, 3], ["default.orders"])
        assert [result.version for result in written] == [None] * 3
    assert [result.version for result in written] == [2, 2, wh.table("log").version]
    assert (ids(orders.scan()), ids(wh.table("log").scan())) == ([2, 3, 7], [7])


def test_an_exception_rolls_back_and_ends_its_tables(wh, orders):
    with pytest.raises(KeyError), wh.transaction() as txn:
        table = txn.table("orders")
        table.delete()
        raise KeyError
    assert orders.count() == 3
    for late in [table.count, txn.commit, lambda: txn.sql("SELECT 1")]:
        with pytest.raises(skepdb.InvalidError, match="has ended"):
            late()


def test_it_goes_on_after_a_statement_fails(wh, orders):
    with wh.transaction() as txn:
        txn.table("orders").append(ROW)
        for failing in ["COMMIT", "ROLLBACK", "BEGIN", "DROP TABLE orders", "UPDATE orders SET id = 1 / 0"]:
            with pytest.raises(skepdb.InvalidError):
                txn.sql(failing)
        with pytest.raises(skepdb.InvalidError, match="does not match"):
            txn.write(ROW, "log", mode="overwrite", where="id = 0")
    assert (ids(orders.scan()), wh.tables()) == ([1, 2, 3, 7], ["default.orders"])


def test_the_first_to_change_a_row_wins(wh, orders):
    first, same_row, other_row = (wh.transaction() for _ in range(3))
    for txn, row in [(first, 1), (same_row, 1), (other_row, 2)]:
        txn.table("orders").update({"status": "'X'"}, f"id = {row}")
    first.commit()
    other_row.commit()
    with pytest.raises(skepdb.ConflictError):
        same_row.commit()
    assert column(orders, "status") == ["X", "X", None]


def test_serializable_refuses_write_skew(wh, orders):
    with pytest.raises(skepdb.ConflictError), wh.transaction(isolation="serializable") as txn:
        assert txn.table("orders").count("status = 'PAID'") == 2
        orders.delete("id = 1")
        txn.table("orders").delete("id = 2")
    with pytest.raises(skepdb.InvalidError, match="isolation must be"):
        wh.transaction(isolation="read committed")


def test_an_app_version_is_applied_once(wh, orders):
    def apply(version):
        with wh.transaction(app_id="pg", app_version=version) as txn:
            txn.table("orders").append(ROW)

    assert orders.app_version("pg") is None
    apply(42)
    for stale in [42, 41]:
        with pytest.raises(skepdb.AlreadyAppliedError, match="pg"):
            apply(stale)
    assert (orders.app_version("pg"), orders.count()) == (42, 4)
    with pytest.raises(skepdb.InvalidError, match="go together"):
        wh.transaction(app_id="pg")


def test_one_that_is_forgotten_is_rolled_back(wh, orders):
    wh.transaction().table("orders").delete()
    assert orders.overwrite(ROW).rows_deleted == 3
