"""`skep serve` with its tables on S3, and a network in front of it that can be cut."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from pathlib import Path

import skepdb
from s3_server import HOST, S3Server

PROGRAM = [sys.executable, "-m", "skepdb"]


class Service:
    """Clients reach whichever server is running through one address, which is this process's."""

    def __init__(self, s3: S3Server, home: Path) -> None:
        self.home, self.root, self.token = home, s3.new_prefix(), secrets.token_hex(16)
        self.storage_options = s3.storage_options
        self.environment = os.environ | s3.environment | {"SKEP_TOKEN": self.token}
        self.log: list[dict[str, object]] = []
        self.port: int | None = None
        self._open: set[socket.socket] = set()
        self._listener = socket.create_server((HOST, 0), backlog=1024)
        self.url = f"skep://{HOST}:{self._listener.getsockname()[1]}?timeout=300"
        threading.Thread(target=self._accept, daemon=True).start()
        self.start()

    def start(self) -> None:
        command = [*PROGRAM, "--warehouse", self.home, "--data-root", self.root, "serve", "--listen", f"{HOST}:0"]
        self._process = subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE)
        for line in self._process.stderr:
            assert line.startswith(b"{"), line
            if (entry := json.loads(line))["message"] == "listening":
                break
        self.port = int(entry["address"].rpartition(":")[2])
        self._logging = threading.Thread(target=self.log.extend, args=[map(json.loads, self._process.stderr)])
        self._logging.start()

    def stop(self, *, cleanly: bool) -> int:
        self.port = None
        (self._process.terminate if cleanly else self._process.kill)()
        self._logging.join()
        self._process.stderr.close()
        return self._process.wait()

    def close(self) -> None:
        self.stop(cleanly=False)
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def connect(self) -> skepdb.Warehouse:
        return skepdb.connect(self.url, token=self.token, storage_options=self.storage_options)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*PROGRAM, "--warehouse", self.url, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)

    def cut_connections(self) -> int:
        ends = list(self._open)
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        return len(ends)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, client: socket.socket) -> None:
        port = self.port
        with client, contextlib.suppress(OSError):
            if port is None:
                return
            with socket.create_connection((HOST, port)) as server:
                self._open.add(client)
                answers = threading.Thread(target=_copy, args=[server, client], daemon=True)
                answers.start()
                _copy(client, server)
                answers.join()
                self._open.discard(client)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    for end in source, target:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
