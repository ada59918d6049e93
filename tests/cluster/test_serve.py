"""Clients of `skep serve` whose tables are on S3. The tests that need no S3 are in crates/skep-cli/tests/cli/serve."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import time

import pyarrow as pa
import pytest
import skepdb
import teller
from s3_server import HOST
from serving import PROGRAM

CLIENTS = 16
ROUNDS = int(os.environ.get("SKEP_OUTAGES", "30"))


def test_no_transfer_is_lost_or_half_done_while_the_server_is_killed_and_connections_are_cut(service):
    with service.connect() as wh:
        for name, kind, rows in ("checking", "parquet", teller.ACCOUNTS), ("savings", "orc", teller.ACCOUNTS):
            accounts = pa.table({"id": range(rows), "amount": [teller.OPENING_BALANCE] * rows})
            wh.write(accounts, name, format=kind, properties={"skep.history.retention": "0s"})
        wh.write(accounts.slice(0, 0), "ledger", properties={"skep.history.retention": "0s"})

    reading, writing = os.pipe()
    command = [sys.executable, teller.__file__, service.url]
    outcomes, dice, kills, cuts = {"done": set(), "lost": set()}, random.Random(1), 0, 0
    with contextlib.ExitStack() as stack:
        reports, clients = stack.enter_context(open(reading)), []
        for first in range(0, CLIENTS * 10**6, 10**6):
            client = subprocess.Popen([*command, str(first)], env=service.environment, stdin=-1, stdout=writing)
            clients.append(stack.enter_context(client))
            stack.callback(client.kill)
        os.close(writing)

        def note(line):
            outcome, number = line.split()
            outcomes[outcome].add(int(number))

        for turn in range(ROUNDS):
            # So that every fault falls among running transfers.
            wanted = len(outcomes["done"]) + CLIENTS // 2
            while len(outcomes["done"]) < wanted:
                note(reports.readline())
            assert all(client.poll() is None for client in clients), "only a conflict is expected"
            for _ in range(10):
                time.sleep(dice.random() / 20)
                cuts += service.cut_connections()
            if turn % 2:
                kills += service.stop(cleanly=turn % 10 == 9) != 0
                service.start()
        for client in clients:
            client.stdin.close()
        for line in reports:
            note(line)
        assert [client.wait() for client in clients] == [0] * CLIENTS

    with service.connect() as wh:
        wh.maintain()
        with wh.transaction() as txn:
            teller.check_books(txn)
        assert sorted(teller.column(wh.table("ledger"), "id")) == sorted(outcomes["done"])
        assert "OPEN" not in wh.sql("SHOW TRANSACTIONS").to_arrow()["state"].to_pylist()
    for check in "verify", "audit":
        assert (done := service.run(check)).returncode == 0, done.stdout + done.stderr
    print(f"{kills} kills, {cuts} cuts, {len(outcomes['done'])} transfers, {len(outcomes['lost'])} conflicts")


def test_a_thousand_idle_connections_and_garbage_leave_it_serving(service):
    dice = random.Random(2)
    with service.connect() as wh, contextlib.ExitStack() as stack:
        wh.write(pa.table({"n": [0]}), "t")
        for _ in range(1000):
            stack.enter_context(socket.create_connection((HOST, service.port)))
        for n in range(1, 20):
            with socket.create_connection((HOST, service.port)) as stranger, contextlib.suppress(ConnectionError):
                stranger.sendall(dice.randbytes(1 << n))
            wh.table("t").append(pa.table({"n": [n]}))
        assert service.run("sql", "--format", "csv", "SELECT sum(n) AS n FROM t").stdout == "n\n190\n"
    assert service.stop(cleanly=True) == 0
    service.start()


def test_the_token_is_needed_and_is_in_no_message(service):
    for token in None, "wrong":
        with pytest.raises(skepdb.InvalidError, match="token") as refusal:
            skepdb.connect(service.url, token=token, storage_options=service.storage_options)
        assert service.token not in str(refusal.value)
    with service.connect() as wh:
        assert service.token not in repr(wh) + str(service.log)


def test_a_client_needs_no_disk_in_common_with_the_server_and_puts_no_table_on_its_own(service, s3_server, tmp_path):
    def elsewhere(*arguments):
        hide = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        command = [*hide, service.home, *PROGRAM, "--warehouse", service.url, *arguments]
        return subprocess.run(command, env=service.environment, capture_output=True, text=True, check=False)

    if elsewhere("--version").returncode:
        pytest.skip("this user cannot make a mount namespace")
    work = """CREATE DATABASE d; CREATE TABLE d.t (n INT) USING delta; INSERT INTO d.t VALUES (1), (2);
        DELETE FROM d.t WHERE n = 1; OPTIMIZE d.t; VACUUM d.t RETAIN 0 HOURS; DROP TABLE d.t; UNDROP TABLE d.t"""
    for arguments in ["sql", work], ["verify"], ["audit"], ["inspect", "d.t"], ["backup", str(tmp_path / "copy")]:
        assert (done := elsewhere(*arguments)).returncode == 0, done.stderr
    assert elsewhere("sql", "--format", "csv", "SELECT * FROM d.t").stdout == "n\n2\n"
    with skepdb.connect(tmp_path / "copy") as copy:
        assert copy.table("d.t").count() == 1

    for statement in [
        f"CREATE TABLE here (n INT) USING delta LOCATION '{tmp_path}/here'",
        f"CREATE DATABASE near LOCATION '{tmp_path}/here'; CREATE TABLE near.t (n INT)",
    ]:
        assert "does not share" in elsewhere("sql", statement).stderr
    assert not (tmp_path / "here").exists()
