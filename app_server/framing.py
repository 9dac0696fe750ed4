"""Bytes to messages and back. Pure: one JSON value a line, and only a line feed ends a line."""

import json
import re
from typing import Any, NamedTuple, NoReturn

from protocol.errors import INVALID_REQUEST, PARSE_ERROR, RpcError

MAX_LINE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 128

RequestId = int | str

_HEAD_BYTES = 512
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_TEXT_MEMBERS = rb'(?:\s*"\w+"\s*:\s*"[^"\\]*"\s*,)*\s*'
_LEADING_ID = re.compile(
    rb'\s*\{%b"id"\s*:\s*(?P<id>-?[1-9]\d*|0|"[ !#-\[\]-~]*")\s*,(?P<reply>%b"(?:result|error)")?'
    % (_TEXT_MEMBERS, _TEXT_MEMBERS)
)


class Oversized(NamedTuple):
    """A line over the limit. Only its first bytes were kept."""

    head: bytes


class BadLineError(RpcError):
    def __init__(self, message: str, code: int, line: bytes = b"") -> None:
        super().__init__(message, code)
        # Where the id comes early, the request that it belongs to can fail instead of hanging.
        found = _LEADING_ID.match(line[:_HEAD_BYTES])
        self.id: RequestId | None = json.loads(found["id"]) if found else None
        self.is_reply = bool(found and found["reply"])


class LineSplitter:
    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._oversized = False

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        """The lines that `chunk` completes, blank ones aside."""
        *ends, rest = chunk.split(b"\n")
        lines: list[bytes | Oversized] = []
        for end in ends:
            self._keep(end)
            line = bytes(self._partial)
            if self._oversized:
                lines.append(Oversized(line))
            elif line and not line.isspace():
                lines.append(line)
            self._partial.clear()
            self._oversized = False
        self._keep(rest)
        return lines

    def _keep(self, piece: bytes) -> None:
        if self._oversized:
            return
        self._partial += piece
        if len(self._partial) > self._limit:
            self._partial = self._partial[: min(_HEAD_BYTES, self._limit)]
            self._oversized = True


def decode(line: bytes | Oversized) -> Any:
    """The line's JSON value. Broken UTF-8 and lone surrogates become U+FFFD."""
    if isinstance(line, Oversized):
        limit = MAX_LINE_BYTES >> 20
        raise BadLineError(f"Invalid request: over {limit} MiB", INVALID_REQUEST, line.head)
    text = line.decode(errors="replace").removeprefix("\ufeff")
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        if text.count("[") + text.count("{") > MAX_DEPTH and _too_deep(value):
            raise RecursionError
    except RecursionError:
        message = f"Invalid request: nested more than {MAX_DEPTH} deep"
        raise BadLineError(message, INVALID_REQUEST, line) from None
    except ValueError as error:
        raise BadLineError(f"Parse error: {error}", PARSE_ERROR) from None
    if _SURROGATE_ESCAPE.search(text):
        units = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
        return json.loads(units.decode("utf-16", "replace"))
    return value


def encode(members: bytes, *, versioned: bool) -> bytes:
    """A line holding an object with these members.

    Many line readers also split at U+0085, U+2028 and U+2029, which JSON allows unescaped.
    """
    if not members.isascii():
        members = (
            members.replace(b"\xc2\x85", rb"\u0085")
            .replace(b"\xe2\x80\xa8", rb"\u2028")
            .replace(b"\xe2\x80\xa9", rb"\u2029")
        )
    return (b'{"jsonrpc":"2.0",%b}\n' if versioned else b"{%b}\n") % members


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return False
        level = [
            child
            for each in containers
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    return True
