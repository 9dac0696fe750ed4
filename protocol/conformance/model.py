"""The scripted model: a real HTTP server on loopback that plays replies and records requests.

A request gets the first reply that applies: one chosen by content (`when`), the next in the
script (`script`), or the standing one for its path (`always`).
"""

import contextlib
import socket
import socketserver
import ssl
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Self

from .exchange import Exchange, ModelRequest
from .expect import PATIENCE, Json, expect
from .replies import Reply, http, http_error, play, say

MODEL = "gpt-5.5"
RESPONSES = "/responses"


@dataclass
class _Route:
    standing: Reply = field(default_factory=lambda: http_error(404, "Not found"))
    by_content: list[tuple[Callable[[ModelRequest], object], Reply]] = field(default_factory=list)
    script: deque[Reply] = field(default_factory=deque)

    def choose(self, request: ModelRequest) -> Reply:
        for applies, reply in self.by_content:
            if applies(request):
                return reply
        return self.script.popleft() if self.script else self.standing


class ScriptedModel:
    """Serves from `with` to its end. A `path` is the end of the URL's path, under any prefix."""

    def __init__(self, tls: ssl.SSLContext | None = None, record: bool = True) -> None:
        self.traffic: list[ModelRequest] = []  # every request, whatever its path
        self.faults: list[Exception] = []  # what a scripted reply raised
        self._record = record
        self._routes: dict[str, _Route] = {}
        self._changed = threading.Condition()
        self._listener = _Listener(self)
        if tls:
            self._listener.socket = tls.wrap_socket(self._listener.socket, server_side=True)
        self.port: int = self._listener.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"
        self.always(say("Done."))
        listing = {"object": "list", "data": [{"id": MODEL, "object": "model"}]}
        self.always(http(200, listing), path="/v1/models")

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.stop()

    @property
    def config(self) -> Json:
        """The configuration that points a server at this model."""
        provider = {"name": "scripted", "base_url": self.url, "wire_api": "responses"}
        return {
            "model": MODEL,
            "model_provider": "scripted",
            "model_providers": {"scripted": provider},
        }

    @property
    def overrides(self) -> list[str]:
        """The same as `-c` values."""
        provider = f'{{name="scripted",base_url="{self.url}",wire_api="responses"}}'
        return [f"model={MODEL}", "model_provider=scripted", f"model_providers.scripted={provider}"]

    def script(self, *replies: Reply, path: str = RESPONSES) -> None:
        """Answer the next requests with these replies, one each."""
        self._route(path).script.extend(replies)

    def when(
        self, match: str | Callable[[ModelRequest], object], reply: Reply, path: str = RESPONSES
    ) -> None:
        """Answer every request that matches. A text matches when the newest input item holds it."""
        applies = match if callable(match) else lambda request: match in request.last_text
        self._route(path).by_content.append((applies, reply))

    def always(self, reply: Reply, path: str = RESPONSES) -> None:
        self._route(path).standing = reply

    @property
    def requests(self) -> list[ModelRequest]:
        return self.requests_to(RESPONSES)

    @property
    def last(self) -> ModelRequest:
        return self.wait_requests(1)[-1]

    def requests_to(self, path: str) -> list[ModelRequest]:
        return [request for request in self.traffic if request.path.endswith(path)]

    def wait_requests(self, count: int, path: str = RESPONSES) -> list[ModelRequest]:
        with self._changed:
            self._changed.wait_for(lambda: len(self.requests_to(path)) >= count, PATIENCE)
        found = self.requests_to(path)
        expect(len(found) >= count, f"{count} requests to {path}", len(found))
        return found

    def answer(self, exchange: Exchange) -> None:
        request = exchange.request
        with self._changed:
            if self._record:
                self.traffic.append(request)
            paths = [path for path in self._routes if request.path.endswith(path)]
            route = self._routes[max(paths, key=len)] if paths else _Route()
            reply = route.choose(request)
            self._changed.notify_all()
        play(reply, exchange)
        exchange.finish()

    def _route(self, path: str) -> _Route:
        with self._changed:
            return self._routes.setdefault(path, _Route())


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections: set[socket.socket] = set()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        except OSError:
            pass  # Either side may hang up: an interrupt does, and so does `cut`.
        except Exception as fault:
            self.server.model.faults.append(fault)
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self._read_body()
        request = ModelRequest(self.command, self.path, headers, body, self.client_address[1])
        self.server.model.answer(Exchange(request, self.connection))

    def do_GET(self) -> None:
        self.do_POST()

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self._read_exactly(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self._read_exactly(size + 2)[:-2])
        self._read_exactly(2)
        return b"".join(chunks)

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError  # The server was stopped while it sent the request.
        return data
