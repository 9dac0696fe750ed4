"""The JSON-RPC messages that we send on one connection, and the replies that we await on it."""

from collections.abc import Callable
from itertools import count
from typing import Any

from app_server.framing import RequestId, encode, to_json
from app_server.rpc.outbox import Outbox
from app_server.rpc.transport import Transport
from protocol.errors import RpcError

OnReply = Callable[[dict[str, Any]], None]


class Connection:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.outbox = Outbox(transport)
        self.versioned = False  # Whether messages get the `jsonrpc` member.
        self._request_ids = count()
        self._awaited: dict[RequestId, OnReply] = {}

    def notify(self, method: str, params: bytes, more_members: bytes) -> None:
        self._send(b'"method":"%b","params":%b,%b' % (method.encode(), params, more_members))

    def request(self, method: str, params: bytes, on_reply: OnReply) -> int:
        """Send a request. `on_reply` gets the reply message, unless it is withdrawn first."""
        request_id = next(self._request_ids)
        self._awaited[request_id] = on_reply
        self._send(b'"id":%d,"method":"%b","params":%b' % (request_id, method.encode(), params))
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
