"""What the stand-ins for Azure and Google Cloud share: groups of machines, a JSON server, and faults."""

import copy
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support import free_port

SECRET = "hunter2"
NO_STOCK = "There is no Spot capacity available."
PAGE = 2


@dataclass
class Machine:
    id: str
    state: str  # running, failed, or deallocated
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


@dataclass
class Group:
    name: str
    least: int
    cost: object
    dry: bool
    spot: bool = False
    paused: bool = False
    taints: list = field(default_factory=list)
    machines: list = field(default_factory=list)
    writes: int = 0
    # Merged into the group, its pool, and its template as the cloud shows them.
    extra: dict = field(default_factory=dict)
    pool: dict = field(default_factory=dict)
    template: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    text: str
    at: float = field(default_factory=time.monotonic)

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}")

    def json(self):
        return json.loads(self.text)


def merged(base, changes):
    """`None` takes a key away. `zones` stays, as the null that Azure may send."""
    both = {key: merged(base[key], it) for key, it in changes.items() if isinstance(base.get(key), dict) and it}
    return {key: value for key, value in (base | changes | both).items() if value is not None or key == "zones"}


class Fleet:
    """A subclass has `routes`, whose functions return a status, a body and perhaps headers."""

    def __init__(self, tls=None):
        self.server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.server.fleet = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        self.groups, self.operations, self.node_taints, self.requests = {}, {}, {}, []
        self.faults = {}  # by pattern: a function of the request and of the usual answer. None drops the connection.
        self.lagging = None  # the groups as reads show them, if they lag
        self.unmarked_victims = []  # machines that the cloud picked itself
        self.lock = threading.RLock()

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def add_group(self, name, size=0, least=0, cost=1, dry=False, **settings):
        with self.lock:
            group = self.groups[name] = Group(name, least, cost, dry, **settings)
            self.launch(group, size)
        return group

    def launch(self, group, count, ids=()):
        """Without IDs it takes the lowest free numbers, so they are used again."""
        taken = {machine.id for machine in group.machines}
        ids = ids or [str(n) for n in range(len(taken) + count) if str(n) not in taken][:count]
        group.machines += [Machine(id, "failed" if group.dry else "running") for id in ids]
        group.writes += 1

    def end(self, group, id):
        group.machines = [machine for machine in group.machines if machine.id != id]
        group.writes += 1

    def declare_taint(self, group, is_present):
        self.groups[group].taints = ["special=yes:NoSchedule"] if is_present else []

    def pause(self, group, is_paused):
        self.groups[group].paused = is_paused

    def lag(self, is_lagging):
        with self.lock:
            self.lagging = copy.deepcopy(self.groups) if is_lagging else None

    def shown(self):
        return self.lagging or self.groups

    def sizes(self):
        return {name: len(group.machines) for name, group in self.groups.items()}

    def machines(self):
        with self.lock:
            return {
                self.node_name(group, machine): (self.provider_id(group, machine), self.node_taints.get(name, []))
                for name, group in self.groups.items()
                for machine in group.machines
                if machine.state != "failed"
            }

    def calls(self, pattern):
        return [request for request in self.requests if request.matches(pattern)]

    def answer(self, request):
        def usual():
            with self.lock:
                for pattern, route in self.routes().items():
                    if found := request.matches(pattern):
                        return route(request, *found.groups())
            return self.error(404, "NotFound")

        self.requests.append(request)
        fault = next((it for pattern, it in list(self.faults.items()) if request.matches(pattern)), None)
        return fault(request, usual) if fault else usual()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def handle_one(self):
        url, text = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        answer = self.server.fleet.answer(
            Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, text)
        )
        if not answer:
            self.close_connection = True
            return
        status, body, *headers = answer
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for header in (*headers, ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = handle_one

    def log_message(self, *_):
        pass
