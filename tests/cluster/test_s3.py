"""The package and the program on a real S3 server. The SQL stories are in tests/tests/sql/s3.rs."""

import collections
import json
import os
import random
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import warnings

import deltalake
import pyarrow as pa
import pyarrow.dataset
import pytest
import skepdb
from s3_proxy import Fault, proxy_to
from s3_server import HOST

MIB = 1 << 20
NO_HISTORY = {"skep.history.retention": "0s"}


@pytest.fixture
def root(s3_server):
    return s3_server.new_prefix()


@pytest.fixture
def proxy(s3_server):
    with proxy_to(s3_server.port) as started:
        yield started


@pytest.fixture
def connect(s3_server, proxy, root, tmp_path):
    def connect(data_root=root, **changes):
        options = s3_server.storage_options | {"aws_endpoint_url": proxy.url} | changes
        options = {name: value for name, value in options.items() if value is not None}
        return skepdb.connect(
            tmp_path / "wh", data_root=data_root, storage_options=options, background_compaction=False
        )

    return connect


@pytest.fixture
def skep(s3_server, tmp_path):
    def run(*arguments, status=0):
        command = [sys.executable, "-m", "skepdb", *map(str, arguments)]
        done = subprocess.run(
            command, check=False, cwd=tmp_path, env=os.environ | s3_server.environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def column(result, name="id"):
    return sorted(result.to_arrow()[name].to_pylist())


def noise(mebibytes):
    """Rows that do not compress."""
    dice = random.Random(mebibytes)
    return pa.table({"id": range(mebibytes * 16), "blob": [dice.randbytes(MIB // 16) for _ in range(mebibytes * 16)]})


def test_the_program_writes_compacts_cleans_and_backs_up(skep, s3_server, root, tmp_path):
    skep("--data-root", root, "sql", "CREATE TABLE t (id INT) STORED AS ORC; INSERT INTO t VALUES (1), (2), (3)")
    skep("sql", "DELETE FROM t WHERE id = 2; OPTIMIZE t; VACUUM t RETAIN 0 HOURS")
    base = [f"base_0000002/{name}" for name in ["_metadata_acid", "_orc_acid_version", "bucket_00000"]]
    assert s3_server.keys(f"{root}/default.db/t") == ["_skep/owner", *base]
    assert os.listdir(tmp_path / "warehouse") == ["_skep"]
    assert skep("cat", f"{root}/default.db/t", "--format", "csv") == "id\n1\n3\n"
    assert "base_0000002" in skep("inspect", "t")
    skep("audit")
    skep("verify")
    skep("backup", "backup")
    assert skep("--warehouse", "backup", "sql", "--format", "csv", "SELECT sum(id) AS n FROM t") == "n\n4\n"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert s3_server.secret_key.encode() not in stored and s3_server.access_key.encode() not in stored


def test_a_copy_only_reads_until_it_claims_the_root(skep, root, tmp_path):
    skep("--data-root", root, "sql", "CREATE TABLE t AS SELECT 1 AS id")
    shutil.copytree(tmp_path / "warehouse", tmp_path / "copy")
    insert = ["sql", "INSERT INTO t VALUES (2)"]
    assert "belongs to a table of the warehouse" in skep("--warehouse", "copy", *insert, status=1)
    skep("--warehouse", "copy", "claim")
    skep("--warehouse", "copy", *insert)
    assert "belongs to a table of the warehouse" in skep(*insert, status=1)
    assert "belongs to the warehouse" in skep(
        "--warehouse", "new", "--data-root", root, "sql", "CREATE DATABASE d", status=1
    )
    assert not (tmp_path / "new").exists()


def test_no_command_takes_a_url_for_a_local_path(skep, root, tmp_path):
    skep("sql", "CREATE TABLE t AS SELECT 1 AS id")
    assert "SELECT * FROM 's3://" in skep("import", f"{root}/f.csv", "--table", "t", status=1)
    assert "a local path is needed" in skep("export", "t", f"{root}/f.csv", status=2)
    assert "cannot be made in S3" in skep("backup", root, status=1)
    assert "its data root can be in S3" in skep("--warehouse", root, "sql", "CREATE DATABASE d", status=1)
    assert "lacks a slash" in skep("--warehouse", "s3:/skep/wh", "sql", "CREATE DATABASE d", status=1)
    assert os.listdir(tmp_path) == ["warehouse"]


def test_other_programs_read_what_skep_writes_and_skep_reads_theirs(connect, s3_server, root):
    rows, files = pa.table({"id": [1, 2, 3], "k": ["a b", "c/d+é", "a b"]}), s3_server.files()
    outside = s3_server.new_prefix()
    with connect() as wh:
        wh.write(rows, "d", format="delta", partition_by=["k"])
        wh.table("d").delete("id = 3")
        # It leaves folder markers.
        pyarrow.dataset.write_dataset(
            rows,
            outside.removeprefix("s3://"),
            filesystem=files,
            format="parquet",
            partitioning=["k"],
            partitioning_flavor="hive",
        )
        wh.sql(f"CREATE TABLE p USING parquet LOCATION '{outside}'; INSERT INTO p VALUES (4, 'new')")
        assert column(wh.table("p").scan(), "k") == ["a b", "a b", "c/d+é", "new"]
    theirs = pyarrow.dataset.dataset(outside.removeprefix("s3://"), filesystem=files, partitioning="hive")
    assert sorted(theirs.to_table()["id"].to_pylist()) == [1, 2, 3, 4]

    folder = f"{root}/default.db/d"
    query = deltalake.QueryBuilder().register(
        "t", deltalake.DeltaTable(folder, storage_options=s3_server.storage_options)
    )
    assert pa.table(query.execute("SELECT id, k FROM t ORDER BY id").read_all()).to_pylist() == rows.to_pylist()[:2]
    assert column(skepdb.read_hive(folder, "d:2:9223372036854775807::", storage_options=s3_server.storage_options)) == [
        1,
        2,
    ]


def test_a_folder_with_markers_is_adopted_and_purged(skep, s3_server, root):
    rows, folder, files = pa.table({"id": [1, 2], "k": ["a", "b"]}), root.removeprefix("s3://"), s3_server.files()
    pyarrow.dataset.write_dataset(
        rows, folder, filesystem=files, format="parquet", partitioning=["k"], partitioning_flavor="hive"
    )
    files.create_dir(f"{folder}/k=empty")
    skep(
        "adopt",
        root,
        "--table",
        "t",
        "--property",
        "skep.clean.adopted=true",
        "--property",
        "external.table.purge=true",
    )
    assert skep("sql", "--format", "csv", "DELETE FROM t WHERE id = 1; SELECT * FROM t") == "id,k\n2,b\n"
    skep("audit")
    skep("sql", "DROP TABLE t")
    assert s3_server.keys(root) == []


def test_another_writers_delta_table_is_read(connect, s3_server):
    folder = s3_server.new_prefix()
    for id in [1, 2]:
        rows = pa.table({"id": [id, id + 10], "k": ["a b", "c/d+é"]})
        deltalake.write_deltalake(
            folder, rows, mode="append", partition_by="k", storage_options=s3_server.storage_options
        )
    with connect() as wh:
        wh.sql(f"CREATE TABLE t USING delta LOCATION '{folder}'")
        assert column(wh.sql("SELECT id FROM t WHERE k = 'c/d+é'")) == [11, 12]
        assert column(wh.sql("SELECT id FROM t VERSION AS OF 0")) == [1, 11]


def test_a_client_that_cannot_see_its_servers_disk_works_in_s3_alone(skep, s3_server, root, tmp_path, monkeypatch):
    monkeypatch.setenv("SKEP_TOKEN", "open-sesame")
    (tmp_path / "private").mkdir()
    (tmp_path / "rows.csv").write_text("id\n7\n")
    on_own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none private && exec "$@"', "-"]
    serve = ["--warehouse", "private/wh", "--data-root", root, "serve", "--listen", f"{HOST}:0"]
    command, variables = [*on_own_disk, sys.executable, "-m", "skepdb", *serve], os.environ | s3_server.environment
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stderr=subprocess.PIPE) as server:
        try:
            address = next(entry["address"] for entry in map(json.loads, server.stderr) if "address" in entry)
            far = ["--warehouse", f"skep://{address}"]
            skep(*far, "sql", "CREATE TABLE t AS SELECT * FROM 'rows.csv'; DROP TABLE t; UNDROP TABLE t; OPTIMIZE t")
            assert "does not share the server's disk" in skep(
                *far, "sql", "CREATE TABLE u (id INT) LOCATION 'u'", status=1
            )
            skep(*far, "audit")
            skep(*far, "backup", "backup")
        finally:
            server.kill()
    assert os.listdir(tmp_path / "private") == []

    new_root = s3_server.new_prefix()
    skep("--warehouse", "backup", "backup", "warehouse", "--new-data-root", new_root)
    assert skep("sql", "--format", "csv", "INSERT INTO t VALUES (8); SELECT sum(id) AS n FROM t") == "n\n15\n"
    assert "delta_0000002_0000002_0000/bucket_00000.parquet" in s3_server.keys(f"{new_root}/default.db/t")


def test_a_small_commit_takes_three_requests_and_a_scan_no_head(connect, proxy):
    with connect() as wh:
        rows = noise(20)
        wh.write(rows, "t")
        parts = [request.size for request in proxy.requests if "partNumber" in request.target]
        assert len(parts) == 3 and max(parts) == 8 * MIB
        proxy.requests.clear()
        wh.table("t").append(pa.table({"id": [-1]}))
        assert [request.method for request in proxy.requests] == ["GET", "GET", "PUT"]
        proxy.requests.clear()
        assert len(column(wh.table("t").scan(columns=["id"]))) == len(rows) + 1
        assert [request.method for request in proxy.requests] == ["GET"] * 4
        assert wh.table("t").scan(filter="id >= 0").to_arrow().equals(rows)


@pytest.mark.parametrize("fault", Fault)
def test_every_request_survives_a_fault_at_its_first_try(connect, proxy, s3_server, root, fault):
    tries, lock = collections.Counter(), threading.Lock()

    def every_other(request):
        key = request.method, request.target, request.headers.get("range"), request.headers.get("content-md5")
        with lock:
            tries[key] += 1
            return fault if tries[key] % 2 else None

    proxy.judge = every_other
    with connect() as wh:
        rows = noise(9)
        wh.write(rows, "d", format="delta", properties=NO_HISTORY)
        wh.write(pa.table({"id": [1, 2]}), "o", format="orc", properties=NO_HISTORY)
        wh.sql("DELETE FROM d WHERE id = 0; DELETE FROM o WHERE id = 1; OPTIMIZE o")
        wh.maintain()
        assert wh.table("d").scan().to_arrow().equals(rows.slice(1))
        assert column(wh.table("o").scan()) == [2]
        wh.sql("DROP TABLE o")
    assert s3_server.keys(f"{root}/default.db/o") == []
    log = deltalake.DeltaTable(f"{root}/default.db/d", storage_options=s3_server.storage_options)
    counted = deltalake.QueryBuilder().register("t", log).execute("SELECT count(id) AS n FROM t").read_all()
    assert pa.table(counted)["n"].to_pylist() == [len(rows) - 1]


def test_the_upload_of_a_killed_writer_is_aborted(connect, proxy, s3_server, tmp_path):
    with connect() as wh:
        wh.sql("CREATE TABLE t (id BIGINT, blob BINARY) PARTITIONED BY (k STRING)")
        script = """if True:
            import random, sys, pyarrow, skepdb
            rows = pyarrow.table({"id": [1], "blob": [random.randbytes(9 << 20)], "k": ["a b+é"]})
            skepdb.connect(sys.argv[1]).table("t").append(rows)
        """
        is_uploading, is_dead = threading.Event(), threading.Event()

        def hold_completion(request):
            if request.method == "POST" and "uploadId" in request.target:
                is_uploading.set()
                is_dead.wait()
                return Fault.CUT_REQUEST

        proxy.judge = hold_completion
        variables = os.environ | s3_server.environment | {"AWS_ENDPOINT_URL": proxy.url}
        with subprocess.Popen([sys.executable, "-c", script, tmp_path / "wh"], env=variables) as writer:
            assert is_uploading.wait(120)
            writer.kill()
        is_dead.set()
        upload = next(
            request.target for request in proxy.requests if request.method == "POST" and "uploadId" in request.target
        )
        while any(state == "OPEN" for state in column(wh.sql("SHOW TRANSACTIONS"), "state")):
            pass
        wh.maintain()
        assert [request.target for request in proxy.requests if request.method == "DELETE"] == [upload]
        assert wh.table("t").count() == 0


def test_cleaning_goes_on_where_uploads_cannot_be_listed(connect, proxy, s3_server, root, caplog):
    denied = 403, b"<Error><Code>AccessDenied</Code></Error>"
    proxy.judge = lambda request: denied if request.method == "GET" and "uploads" in request.target else None
    with connect() as wh:
        wh.sql("CREATE TABLE t AS SELECT 1 AS id; DROP TABLE t PURGE")
    assert s3_server.keys(root) == ["_skep/owner"]
    assert caplog.text.count("s3:ListBucketMultipartUploads") == 1


def test_what_keeps_skep_from_the_server_is_named_and_creates_no_warehouse(connect, proxy, s3_server, tmp_path):
    with socket.socket() as bound:
        # Ours, and not listening.
        bound.bind((HOST, 0))
        dead = f"{HOST}:{bound.getsockname()[1]}"
        for changes, cause in [
            ({"aws_secret_access_key": "wrong"}, r"403 Forbidden \(SignatureDoesNotMatch\); check the keys"),
            ({"aws_access_key_id": "wrong"}, r"403 Forbidden \(InvalidAccessKeyId\)"),
            ({"data_root": "s3://absent/wh"}, "s3://absent/wh.*the bucket does not exist"),
            ({"aws_endpoint_url": f"http://{dead}", "max_retries": 2}, f"no answer from {dead} in 3 tries: .*refused"),
        ]:
            with pytest.raises(skepdb.Error, match=cause):
                connect(**changes)

    # As Amazon's does, this refusal quotes the request.
    proxy.judge = lambda request: (
        403,
        f"<Error><Code>Nope</Code><Message>{request.headers}</Message></Error>".encode(),
    )
    with pytest.raises(skepdb.Error, match="Nope") as caught:
        connect(aws_session_token="the-token")
    assert s3_server.access_key not in str(caught.value) and "the-token" not in str(caught.value)
    assert os.listdir(tmp_path) == []


def test_a_certificate_is_checked_and_encryption_is_asked_for(connect, s3_server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    extensions = ["-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", *extensions]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with proxy_to(s3_server.port, tls) as secure:
        with pytest.raises(skepdb.IoError, match="invalid peer certificate"):
            connect(aws_endpoint_url=secure.url, max_retries=0)
        # Only the request is looked at.
        secure.judge = lambda request: (400, b"") if request.method == "PUT" else None
        trusting = {"aws_endpoint_url": secure.url, "ca_bundle": str(certificate)}
        with pytest.raises(skepdb.IoError, match="400 Bad Request"):
            connect(**trusting, server_side_encryption="AES256")
        assert secure.requests[-1].headers["x-amz-server-side-encryption"] == "AES256"
        secure.judge = lambda _: None
        with connect(**trusting) as wh:
            assert wh.write(pa.table({"id": [1]}), "t").rows_inserted == 1


def test_a_server_that_goes_away_fails_a_write_and_loses_nothing(connect, proxy, s3_server, root):
    with connect(max_retries=1) as wh:
        wh.write(pa.table({"id": [1]}), "t")
        before = s3_server.keys(root)
        proxy.judge = lambda request: Fault.LOST_ANSWER if request.method in ["PUT", "POST"] else None
        with pytest.raises(skepdb.Error, match="bucket_00000.parquet: there was no answer"):
            wh.table("t").append(pa.table({"id": [2]}))
        proxy.judge = lambda _: None
        wh.maintain()
        assert (column(wh.table("t").scan()), s3_server.keys(root)) == ([1], before)


def test_a_metadata_address_is_asked_only_when_that_is_turned_on(connect, s3_server):
    keys = {"AccessKeyId": s3_server.access_key, "SecretAccessKey": s3_server.secret_key, "Token": ""}
    answers = {"token": "t", "": "role", "role": json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"})}
    with proxy_to(s3_server.port) as mock:
        mock.judge = lambda request: (200, answers[request.target.rsplit("/", 1)[1]].encode())
        keyless = {"aws_access_key_id": None, "aws_secret_access_key": None, "metadata_endpoint": mock.url}
        with pytest.raises(skepdb.Error, match="there are no keys"):
            connect(**keyless)
        assert mock.requests == []
        with connect(**keyless, metadata_credentials=True) as wh:
            assert wh.write(pa.table({"id": [1]}), "t").rows_inserted == 1
        assert [request.method for request in mock.requests] == ["PUT", "GET", "GET"]


def test_a_forked_child_opens_its_own_connection(connect):
    with connect() as wh:
        wh.write(pa.table({"id": [1]}), "t")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            status = 1
            try:
                with connect() as own:
                    own.sql("INSERT INTO t SELECT id + 1 FROM t")
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert column(wh.table("t").scan()) == [1, 2]
