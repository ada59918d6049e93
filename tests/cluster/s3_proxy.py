"""An HTTP proxy on loopback that notes each request to the S3 server, and can spoil it."""

import contextlib
import enum
import http.client
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from s3_server import HOST


class Fault(enum.Enum):
    CUT_REQUEST = enum.auto()
    LOST_ANSWER = enum.auto()
    CUT_ANSWER = enum.auto()
    BUSY = enum.auto()


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    size: int


Answer = tuple[int, bytes]


class Proxy(ThreadingHTTPServer):
    def __init__(self, upstream: int, tls: ssl.SSLContext | None) -> None:
        super().__init__((HOST, 0), Handler)
        self.upstream = upstream
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}"
        self.requests: list[Request] = []
        # What becomes of a request: a fault, an answer in the server's stead, or None to pass it on.
        self.judge: Callable[[Request], Fault | Answer | None] = lambda _: None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def relay(self) -> None:
        size = int(self.headers.get("content-length", 0))
        body = self.rfile.read(size)
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, size)
        self.server.requests.append(request)
        verdict = self.server.judge(request)
        if verdict is Fault.BUSY:
            verdict = 503, b"<Error><Code>SlowDown</Code></Error>"
        if isinstance(verdict, tuple):
            return self.answer(verdict[0], [("Content-Length", str(len(verdict[1])))], verdict[1])
        self.close_connection = verdict is not None
        if verdict is Fault.CUT_REQUEST:
            return None
        with contextlib.closing(http.client.HTTPConnection(HOST, self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, request.headers)
            response = upstream.getresponse()
            content = response.read()
        if verdict is Fault.LOST_ANSWER:
            return None
        headers = [header for header in response.getheaders() if header[0] != "Transfer-Encoding"]
        if response.chunked:
            headers.append(("Content-Length", str(len(content))))
        return self.answer(response.status, headers, content[: len(content) // 2] if verdict else content)

    def answer(self, status: int, headers: list[tuple[str, str]], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def handle(self) -> None:
        # Some tests kill the client.
        with contextlib.suppress(ConnectionError):
            super().handle()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextlib.contextmanager
def proxy_to(port: int, tls: ssl.SSLContext | None = None) -> Iterator[Proxy]:
    with Proxy(port, tls) as proxy:
        thread = threading.Thread(target=proxy.serve_forever, args=[0.02])
        thread.start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            thread.join()
