"""Ports, waiting, child processes, and an HTTP proxy for faults. By default it listens on loopback."""

import itertools
import os
import random
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

ROOT = Path(__file__).parents[2]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
PORT_OFFSETS = itertools.count(random.SystemRandom().randrange(2500))


def free_port():
    """From below the kernel's own range, so that no outgoing connection takes it first.

    Ports are given out in turn, because the last one may not be bound yet.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    while True:
        port = 12000 + 2500 * (worker % 8) + next(PORT_OFFSETS) % 2500
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def session():
    made = requests.Session()
    made.trust_env = False
    return made


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.1)


@contextmanager
def running(command, log, env=None):
    """The child inherits no credentials, proxies or telemetry settings."""
    with open(log, "a") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env={"PATH": os.environ["PATH"]} | (env or {})
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def repeating(step):
    """Calls `step` in the background, and fails if it does."""
    stopping, errors = threading.Event(), []

    def loop():
        try:
            while not stopping.wait(0.3):
                step()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    assert not errors, errors


class Proxy(ThreadingHTTPServer):
    """`intercept(body, forward)` returns a status and a body, or None to drop the connection."""

    def __init__(self, upstream, host="127.0.0.1"):
        super().__init__((host, free_port()), Forwarder)
        self.upstream, self.url = upstream, f"http://{host}:{self.server_port}"
        self.intercept = lambda _, forward: forward()
        self.bodies = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Forwarder(BaseHTTPRequestHandler):
    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Transfer-Encoding"]
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def handle_one(self):
        body = self.read_body()
        self.server.bodies.append(body.decode())

        def forward():
            answer = session().request(
                self.command, self.server.upstream + self.path, data=body, headers=dict(self.headers)
            )
            return answer.status_code, answer.content

        with suppress(OSError):
            if answer := self.server.intercept(body.decode(), forward):
                self.send_response(answer[0])
                self.send_header("Content-Length", str(len(answer[1])))
                self.end_headers()
                self.wfile.write(answer[1])

    do_GET = do_POST = handle_one

    def log_message(self, *_):
        pass
