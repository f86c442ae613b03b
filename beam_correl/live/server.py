"""`--serve`: the current report at /, with /healthz and /metrics."""

import re
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol

from beam_correl.core import InputError
from beam_correl.live.metrics import Scrape

_TEXT = "text/plain; charset=utf-8"
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Served(Protocol):
    """Each is called on a request's own thread."""

    def trouble(self) -> str | None:
        """Why the job is not healthy."""

    def scrape(self) -> Scrape: ...

    def page(self) -> bytes:
        """Raises `InputError` if there is none yet."""


class Server(socketserver.ThreadingTCPServer):
    """It takes its port at once, so that a job whose port is in use stops before it has changed anything."""

    daemon_threads = True
    allow_reuse_address = not hasattr(
        socket, "SO_EXCLUSIVEADDRUSE"
    )  # on Windows that would share a port in use
    served: Served

    def __init__(self, address: str, log: Callable[[str], None]) -> None:
        try:
            import prometheus_client
        except ImportError:
            raise InputError("--serve needs Prometheus' client: pip install 'beam-correl[serve]'") from None
        match = re.fullmatch(r"(?:(?:\[([\w:.%]+)\]|([\w.-]+)):)?(\d{1,5})", address, re.ASCII)
        if not match or int(match[3]) > 65535:
            raise InputError(f"--serve {address!r} must be PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464.")
        self.encode_metrics: Callable[[Any], bytes] = prometheus_client.generate_latest
        self.address_family, self.log = socket.AF_INET6 if match[1] else socket.AF_INET, log
        self.is_private = not (match[1] or match[2])
        host = match[1] or match[2] or "127.0.0.1"
        try:
            super().__init__((host, int(match[3])), _Request)
        except OSError as error:
            raise InputError(f"Cannot serve on {address}: {error.strerror}.") from None
        self.url = f"http://{f'[{host}]' if match[1] else host}:{self.server_address[1]}/"

    def start(self, served: Served) -> None:
        self.served = served
        threading.Thread(target=self.serve_forever, args=[0.1], name="beam-correl-serve", daemon=True).start()

    def close(self) -> None:
        if hasattr(self, "served"):
            self.shutdown()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # the client has gone
            super().handle()

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer(self.path.partition("?")[0])
        except InputError as error:
            status, kind, body = 503, _TEXT, f"{error}\n".encode()
        except Exception as error:
            self.server.log(f"A request failed: {error!r}")
            status, kind, body = 500, _TEXT, b"That failed. The job's log says why.\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path: str) -> tuple[int, str, bytes]:
        served = self.server.served
        # Or any site that a browser here visits could point its own name at this port, and read the results.
        if self.server.is_private and not _LOOPBACK_HOST.fullmatch(self.headers.get("Host", "localhost")):
            return 403, _TEXT, b"Ask for localhost. To be reached by another name, give --serve HOST:PORT.\n"
        if path == "/healthz":
            trouble = served.trouble()
            return 503 if trouble else 200, _TEXT, f"{trouble or 'ok'}\n".encode()
        if path == "/metrics":
            return (
                200,
                "text/plain; version=0.0.4; charset=utf-8",
                self.server.encode_metrics(served.scrape()),
            )
        if path == "/":
            return 200, "text/html; charset=utf-8", served.page()
        return 404, _TEXT, b"There are only /, /healthz and /metrics.\n"

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes would fill the log."""
