"""The ways in which ordinary tools write a value out. Pure."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from app_server.secrets.recognition import Secret, is_distinctive


def spellings(secret: Secret) -> Iterator[tuple[str, str]]:
    """Each form's name, which is empty for the value itself, and its text. A text may repeat."""
    value, data = secret.value, secret.value.encode(errors="replace")
    yield "", value
    in_json = json.dumps(value)[1:-1]
    yield "escaped", in_json
    yield "escaped", json.dumps(value, ensure_ascii=False)[1:-1]
    yield "escaped", json.dumps(in_json)[1:-1]
    yield "escaped", in_json.replace("/", "\\/")  # PHP's JSON.
    yield "escaped", re.sub("[&<>]", lambda x: f"\\u{ord(x[0]):04x}", in_json)  # Go's JSON.
    yield "escaped", repr(value)[1:-1]
    yield "escaped", value.replace("'", "\\'")
    yield "escaped", value.replace("'", "'\\''")  # A shell's `set -x`.
    yield "escaped", value.replace("'", "'\"'\"'")  # Python's `shlex.quote`.
    yield "escaped", re.sub(r'([$`"\\])', r"\\\1", value)  # A shell's `export -p`.
    yield "escaped", re.sub(r"([^\w@%+=:./~#-])", r"\\\1", value)  # A shell's `printf %q`.
    yield "html", html.escape(value)
    yield "html", html.escape(value, quote=False)
    yield "url", quote(data, safe="")
    yield "url", quote(data)
    yield "url", quote(data, safe="!*'()")  # JavaScript's `encodeURIComponent`.
    yield "url", quote_plus(data)
    if secret.lead is None:
        yield from (("base64", text) for text in _inside_base64(data))
        # A private key is also printed with other line ends, with line numbers, or in a diff.
        for number, line in enumerate(map(str.strip, value.splitlines()), 1):
            if is_distinctive(line) and not line.startswith("-----"):
                yield f"line{number}", line


def is_spelled_in(secret: Secret, text: str) -> bool:
    return any(spelling in text for form, spelling in spellings(secret) if form in ("", "escaped"))


def _inside_base64(data: bytes) -> Iterator[str]:
    """The characters that depend on `data` alone, at each of the three offsets that it can have."""
    for offset in range(3):
        text = base64.b64encode(bytes(offset) + data).decode()
        yield text[(offset * 8 + 5) // 6 : (offset + len(data)) * 8 // 6]
