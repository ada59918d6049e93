"""A real S3-compatible server on loopback: SeaweedFS, with authentication."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow.fs
import pytest

HOST = "127.0.0.1"
BUCKET = "skep"
REPOSITORY = Path(__file__).resolve().parents[2]
SERVICES = ["master", "volume", "filer", "s3"]
START_SECONDS = 120


@dataclass(frozen=True)
class S3Server:
    port: int
    access_key: str
    secret_key: str

    @property
    def storage_options(self) -> dict[str, str]:
        """For `skepdb.connect`, and for delta-rs."""
        return {
            "aws_endpoint_url": f"http://{HOST}:{self.port}",
            "aws_access_key_id": self.access_key,
            "aws_secret_access_key": self.secret_key,
            "aws_region": "us-east-1",
            "aws_allow_http": "true",
        }

    @property
    def environment(self) -> dict[str, str]:
        """The same as variables, for the program."""
        return {name.upper(): value for name, value in self.storage_options.items()}

    def new_prefix(self) -> str:
        """An `s3://` path with nothing under it."""
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"

    def files(self) -> pyarrow.fs.S3FileSystem:
        """Another program's view of the server. Its paths have no `s3://`."""
        return pyarrow.fs.S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            region="us-east-1",
            scheme="http",
            endpoint_override=f"{HOST}:{self.port}",
            allow_bucket_creation=True,
        )

    def keys(self, prefix: str) -> list[str]:
        """The objects under an `s3://` path, relative to it."""
        root = prefix.removeprefix("s3://")
        found = self.files().get_file_info(pyarrow.fs.FileSelector(root, allow_not_found=True, recursive=True))
        return sorted(entry.path.removeprefix(f"{root}/") for entry in found if entry.is_file)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until_it_stores(server: S3Server, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline, refusal = time.monotonic() + START_SECONDS, None
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection((HOST, server.port)).close()
            files = server.files()
            files.create_dir(BUCKET)
            with files.open_output_stream(f"{BUCKET}/ready") as probe:
                probe.write(b"ready")
            return
        except OSError as error:
            refusal = error
            time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start: {refusal}\n{log.read_text()[-4000:]}")


@contextlib.contextmanager
def running() -> Iterator[S3Server]:
    """Starts a server with one bucket, and removes all its data afterwards."""
    program = subprocess.check_output([REPOSITORY / "scripts/seaweedfs.sh"], text=True).strip()
    names = [f"{service}.{port}" for service in SERVICES for port in ["port", "port.grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    server = S3Server(ports["s3.port"], f"KEY{secrets.token_hex(8).upper()}", secrets.token_hex(20))
    keys = {"accessKey": server.access_key, "secretKey": server.secret_key}
    identity = {"name": "skep", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    with tempfile.TemporaryDirectory(prefix="seaweedfs-") as folder, pytest.MonkeyPatch.context() as patch:
        # Or pyarrow's AWS library would look for a cloud's metadata service.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        home = Path(folder)
        (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = ports | {
            "dir": home,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": home / "filer.sock",
            "s3": "true",
            "s3.config": home / "s3.json",
            "s3.iam": "false",
            "s3.ip.bind": HOST,
            "s3.localSocket": home / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [program, f"-logdir={home}", "server", *(f"-{name}={value}" for name, value in flags.items())]
        with (home / "log").open("wb") as log:
            process = subprocess.Popen(command, cwd=home, env={"HOME": folder}, stdout=log, stderr=log)
        try:
            wait_until_it_stores(server, process, home / "log")
            yield server
        finally:
            process.kill()
            process.wait()
            # No flag moves these.
            for service in SERVICES:
                Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def s3_server() -> Iterator[S3Server]:
    with running() as server:
        yield server


if __name__ == "__main__":
    # Runs a command with the server's variables set, and with an empty prefix in SKEP_S3_PREFIX.
    with running() as started:
        variables = started.environment | {"SKEP_S3_PREFIX": started.new_prefix()}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        sys.exit(subprocess.call(sys.argv[1:], env=inherited | variables))
