"""JSON to and from providers. A member of the wrong type reads as if it were absent."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

Json = dict[str, Any]


def encode(value: Any) -> bytes:
    """Compact UTF-8. A lone surrogate, which providers refuse, becomes `?`."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def decode(data: str | bytes) -> Any:
    """The value, free of lone surrogates, or None if this is not JSON."""
    try:
        return from_json(data)
    except ValueError:
        pass
    try:  # Half a surrogate pair or a raw control character is no reason to lose an answer.
        return from_json(encode(json.loads(data, strict=False)))
    except (ValueError, RecursionError):
        return None


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def count(value: Any) -> int:
    """A number of things, or 0."""
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0
