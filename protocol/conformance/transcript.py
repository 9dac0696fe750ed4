"""A conversation between a client and a server: every line of both, in the order seen."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from .expect import Json, matches, printable

Side = Literal["client", "server"]

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8}([0-9a-f]{4})")


@dataclass(repr=False)
class Message:
    """One line, which need not be valid."""

    index: int
    sender: Side
    line: bytes
    at: float  # seconds on the monotonic clock

    @cached_property
    def data(self) -> Json:
        """The line's JSON object, or an empty one if it holds none."""
        try:
            value = json.loads(self.line.decode())
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def method(self) -> str:
        method = self.data.get("method")
        return method if isinstance(method, str) else ""

    @property
    def id(self) -> Any:
        return self.data.get("id")

    @property
    def params(self) -> Json:
        params = self.data.get("params")
        return params if isinstance(params, dict) else {}

    @property
    def is_request(self) -> bool:
        return bool(self.method) and isinstance(self.id, int | str)

    @property
    def is_reply(self) -> bool:
        return "method" not in self.data and ("result" in self.data or "error" in self.data)

    @property
    def label(self) -> str:
        """A short name for comparing orders: `+agentMessage` starts an item and `-…` ends it."""
        if self.method in ("item/started", "item/completed"):
            sign = "+" if self.method == "item/started" else "-"
            return f"{sign}{self.params['item']['type']}"
        if self.method == "thread/status/changed":
            status = self.params["status"]
            return f"status:{'+'.join(status.get('activeFlags') or [status['type']])}"
        return self.method or f"reply:{self.id}"

    def __repr__(self) -> str:
        text = UUID.sub(r"…\1", printable(self.line[:2000].decode(errors="backslashreplace")))
        arrow = "-->" if self.sender == "client" else "<--"
        return f"{self.index + 1:4} {arrow} {text[:400]}{' …' if len(text) > 400 else ''}"


@dataclass
class Transcript:
    messages: list[Message] = field(default_factory=list)
    # How many lines had passed when the client closed its side or the server was signalled.
    hung_up_at: int | None = None
    killed: bool = False  # so the server may not have had its last word

    def add(self, sender: Side, line: bytes, at: float) -> Message:
        message = Message(len(self.messages), sender, line, at)
        self.messages.append(message)
        return message

    def sent_by(self, sender: Side) -> list[Message]:
        return [message for message in self.messages if message.sender == sender]

    def find(self, method: str, **params: object) -> list[Message]:
        """The server's messages of this method, with params like those given."""
        messages = self.sent_by("server")
        return [m for m in messages if m.method == method and matches(m.params, params)]

    def around(self, index: int | None = None, before: int = 12, after: int = 3) -> str:
        """The lines near one, which is marked, or else the last few."""
        centre = len(self.messages) if index is None else index
        near = self.messages[max(0, centre - before) : centre + after + 1]
        return "\n".join(f"{'>' if m.index == index else ' '}{m!r}" for m in near)

    @classmethod
    def load(cls, path: Path) -> "Transcript":
        """Read a file of `record` lines. Raises ValueError, naming a line that is none."""
        transcript = cls(killed=True)
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    transcript._replay(json.loads(text))
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise ValueError(f"{path}:{number} is not a line of a transcript") from None
        return transcript

    def _replay(self, entry: Json) -> None:
        if entry["from"] not in ("client", "server"):
            raise ValueError
        if entry["line"] is not None:
            self.add(entry["from"], entry["line"].encode(errors="surrogateescape"), entry["at"])
        elif entry["from"] == "client":
            self.hung_up_at = len(self.messages)
        else:
            self.killed = False


def record(sender: Side, line: bytes | None, at: float) -> str:
    """One line of a transcript file. A `line` of None says that the sender closed its side."""
    text = None if line is None else line.decode(errors="surrogateescape")
    return json.dumps({"at": round(at, 6), "from": sender, "line": text}) + "\n"


def outline(messages: Iterable[Message]) -> list[str]:
    return [message.label for message in messages]
