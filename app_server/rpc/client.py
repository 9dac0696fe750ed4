"""One connected client: what it asked for in the handshake, and all that is sent to it."""

from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any

from app_server.ids import now_ms
from app_server.rpc.framing import RequestId, encode, to_json
from app_server.rpc.outbox import Outbox
from app_server.rpc.transport import Transport
from app_server.scope import Scope
from protocol.errors import RpcError
from protocol.methods import method_of

if TYPE_CHECKING:
    from protocol.base import Wire

OnReply = Callable[[dict[str, Any]], None]


class Client(Scope):
    """Lives as long as the connection."""

    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self.transport = transport
        self.outbox = Outbox(transport)
        self.initialized = False
        self.name = ""
        self.versioned = False  # Whether it gets the `jsonrpc` member.
        self.experimental = False
        self.extensions: frozenset[str] = frozenset()
        self.muted: frozenset[str] = frozenset()
        self.on_disconnect: set[Callable[[Client], None]] = set()
        self._request_ids = count()
        self._awaited: dict[RequestId, OnReply] = {}

    def emit(self, notification: "Wire") -> None:
        name, method = method_of(type(notification))
        if name in self.muted or (method.experimental and not self.experimental):
            return
        members = b'"method":"%b","params":%b,"emittedAtMs":%d'
        self._send(members % (name.encode(), notification.to_json(), now_ms()))

    async def drain(self) -> None:
        await self.outbox.drain()

    def request(self, params: "Wire", on_reply: OnReply) -> int:
        """Send a request. `on_reply` gets the reply message, unless it is withdrawn first."""
        name, _ = method_of(type(params))
        request_id = next(self._request_ids)
        self._awaited[request_id] = on_reply
        members = b'"id":%d,"method":"%b","params":%b'
        self._send(members % (request_id, name.encode(), params.to_json()))
        return request_id

    def withdraw(self, request_id: RequestId) -> None:
        self._awaited.pop(request_id, None)

    def awaits(self, request_id: RequestId) -> bool:
        return request_id in self._awaited

    def take_reply(self, request_id: RequestId, message: dict[str, Any]) -> None:
        """A reply that nobody awaits is normal: it crossed with an interrupt."""
        if on_reply := self._awaited.pop(request_id, None):
            on_reply(message)

    def reply(self, request_id: RequestId, result: bytes) -> None:
        self._send(b'"id":%b,"result":%b' % (to_json(request_id), result))

    def refuse(self, request_id: RequestId | None, error: RpcError) -> None:
        body = {"code": error.code, "message": error.message}
        if error.data is not None:
            body["data"] = error.data
        self._send(b'"id":%b,"error":%b' % (to_json(request_id), to_json(body)))

    def _send(self, members: bytes) -> None:
        self.outbox.put(encode(members, versioned=self.versioned))
