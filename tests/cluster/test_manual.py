"""The manual's examples that need an S3 server, with its addresses and directories replaced by the test's own."""

import os
import re
import shlex
import subprocess
import sys

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import skepdb
from s3_server import HOST, REPOSITORY
from serving import PROGRAM


def example(page, holding):
    blocks = re.findall(r"^```\w+\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    (block,) = [block for block in blocks if holding in block]
    return block


def play(commands, replacements, cwd, environment):
    for old, new in replacements.items():
        assert old in commands
        commands = commands.replace(old, str(new))
    script = f'skep() {{ {shlex.join(PROGRAM)} "$@"; }}\n' + re.sub(r"^\$ ", "", commands, flags=re.MULTILINE)
    return subprocess.check_output(["bash", "-ec", script], cwd=cwd, env=environment, text=True)


def order_ids(warehouse, s3_server):
    with skepdb.connect(warehouse, storage_options=s3_server.storage_options) as wh:
        return sorted(wh.table("orders").scan().to_arrow()["id"].to_pylist())


def test_the_s3_page(s3_server, tmp_path):
    files = s3_server.files()
    for bucket in "lake", "inbox", "hive":
        files.create_dir(bucket)
    pq.write_table(pa.table({"id": [1, 2], "status": ["PAID", "NEW"]}), "inbox/orders.parquet", filesystem=files)
    hive_table = REPOSITORY / "tests/hive/fixtures/4.1.0/changes/table"
    pyarrow.fs.copy_files(str(hive_table), "hive/shop.db/orders", destination_filesystem=files)

    account = {
        "localhost:8333": f"{HOST}:{s3_server.port}",
        "KEY_ID=…": f"KEY_ID={s3_server.access_key}",
        "ACCESS_KEY=…": f"ACCESS_KEY={s3_server.secret_key}",
    }
    assert "merged" in play(example("s3.md", "export AWS"), account, tmp_path, os.environ)
    assert order_ids(tmp_path / "warehouse", s3_server) == [1, 2]

    environment = os.environ | s3_server.environment
    program = example("s3.md", "import skepdb") + "wh.sql('INSERT INTO orders VALUES (3, NULL)')"
    for command in [sys.executable, "-c", program], [*PROGRAM, "backup", "monday"]:
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    play(example("s3.md", "--new-data-root"), {"/backups/": "", "/srv/": ""}, tmp_path, environment)
    assert order_ids(tmp_path / "skep", s3_server) == [1, 2, 3]
    assert s3_server.keys("s3://lake/shop-2")


def test_the_backup_and_restore_of_a_server(s3_server, service, tmp_path):
    s3_server.files().create_dir("lake")
    with service.connect() as wh:
        wh.write(pa.table({"id": [1, 2]}), "orders")
    commands = example("operating.md", " verify") + example("operating.md", "--new-data-root")
    places = {"skep://skep.example.com:7878": shlex.quote(service.url), "/backups/": "", "/srv/": ""}
    play(commands, places, tmp_path, service.environment)
    assert order_ids(tmp_path / "skep-2", s3_server) == [1, 2]
    assert s3_server.keys("s3://lake/skep-2")
