"""One HTTP exchange with the scripted model: the request as it came, and the reply being sent."""

import json
import socket
import time
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .expect import Json, only

FLUSH_BYTES = 1 << 16


@dataclass
class ModelRequest:
    """A request that reached the model. The body is parsed only when something asks for it."""

    method: str
    target: str
    headers: dict[str, str]  # names in lower case
    raw: bytes = field(repr=False)
    client_port: int  # equal for requests that shared a connection
    received_at: float = field(default_factory=time.monotonic)
    answered_at: float | None = None

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    @cached_property
    def body(self) -> Json:
        body: Json = json.loads(self.raw or "{}")
        return body

    @property
    def input(self) -> list[Json]:
        return list(self.body.get("input", []))

    @property
    def tools(self) -> dict[str, Json]:
        """The tools on offer by name, or by type for those that the API hosts."""
        return {tool.get("name", tool["type"]): tool for tool in self.body.get("tools") or []}

    @property
    def text(self) -> str:
        """The instructions and every message and tool output, as one text."""
        return "\n".join([self.body.get("instructions") or "", *map(text_of, self.input)])

    @property
    def last_text(self) -> str:
        """The text of the newest input item: the user's message, or a tool's output."""
        return text_of(self.input[-1]) if self.input else ""

    def messages(self, role: str) -> list[str]:
        return [text_of(item) for item in self.input if item.get("role") == role]

    @property
    def outputs(self) -> list[str]:
        """The text of every tool output, oldest first."""
        return [text_of(item) for item in self.input if is_output(item)]

    def output(self, call_id: str) -> str:
        found = (item for item in self.input if is_output(item) and item.get("call_id") == call_id)
        return text_of(only(found, f"output for the call {call_id}"))


def is_output(item: Json) -> bool:
    return item.get("type") in ("function_call_output", "custom_tool_call_output")


def text_of(item: Json) -> str:
    content = item.get("content") or item.get("output") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


def token_usage(input: int, output: int, cached: int = 0, reasoning: int = 0) -> Json:
    return {
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": input + output,
    }


class Exchange:
    """Writes one reply. Each event is an HTTP chunk, and chunks are sent in batches."""

    def __init__(self, request: ModelRequest, connection: socket.socket) -> None:
        self.request, self.connection = request, connection
        self.usage: Json | None = token_usage(len(request.raw) // 4, 10)
        self.output: list[Json] = []
        self.concluded = False  # a step has supplied the stream's last event
        self._id = new_id("resp")
        self._pending = bytearray()
        self._streaming = self._whole = False

    def send_whole(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self._head(status, {"content-length": str(len(body)), **headers})
        self._pending += body
        self._whole = True

    def send_bytes(self, data: bytes) -> None:
        if not self._streaming:
            self._streaming = True
            self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        if data:
            self._pending += b"%x\r\n%b\r\n" % (len(data), data)
        if len(self._pending) >= FLUSH_BYTES:
            self.flush()

    def send_event(self, kind: str, **fields: Any) -> None:
        if not self._streaming:
            self.send_bytes(b"")
            self.send_event("response.created", response=self._response("in_progress"))
        self.send_bytes(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def open_item(self, item: Json) -> Json:
        """Announce an output item, and return the members that its deltas carry."""
        self.send_event("response.output_item.added", output_index=len(self.output), item=item)
        return {"item_id": item.get("id"), "output_index": len(self.output)}

    def close_item(self, item: Json) -> None:
        self.send_event("response.output_item.done", output_index=len(self.output), item=item)
        self.output.append(item)

    def conclude(self, status: str, **fields: Any) -> None:
        response = self._response(status) | {"usage": self.usage} | fields
        self.send_event(f"response.{status}", response=response)
        self.concluded = True

    def finish(self) -> None:
        if not self._whole:
            if not self.concluded:
                self.conclude("completed")
            self._pending += b"0\r\n\r\n"
        self.request.answered_at = time.monotonic()
        self.flush()

    def flush(self) -> None:
        self.connection.sendall(self._pending)
        self._pending.clear()

    def _head(self, status: int, headers: dict[str, str]) -> None:
        lines = [f"HTTP/1.1 {status} Scripted", *(f"{k}: {v}" for k, v in headers.items())]
        self._pending += "\r\n".join([*lines, "", ""]).encode()

    def _response(self, status: str) -> Json:
        return {"id": self._id, "object": "response", "status": status, "output": self.output}
