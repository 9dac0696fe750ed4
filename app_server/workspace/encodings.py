"""The encoding of a file that the agent edits or the user reviews, which an edit must keep."""

import codecs
import re
from typing import NamedTuple

from app_server.text import UnicodeDammit

# Latin-1 is for the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# Any bytes are valid in those two, so text in them is known by what it has and lacks.
_CONTROL, _ASCII = re.compile(rb"[\x01-\x06\x0e-\x19]"), re.compile(rb"[\t-~]")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Decoded(NamedTuple):
    text: str  # Without a BOM.
    encoding: str


def decoded(data: bytes) -> Decoded | None:
    """None if it is not text."""
    if b"\0" in data or data.startswith(_WIDE_MARKS):
        return None
    found = UnicodeDammit(data, known_definite_encodings=_ENCODINGS)
    encoding = found.original_encoding or "utf-8"
    is_unlikely = (
        data.startswith(codecs.BOM_UTF8) or _CONTROL.search(data) or not _ASCII.search(data)
    )
    if encoding != "utf-8" and is_unlikely:
        return None
    return Decoded(found.unicode_markup or "", encoding)


def encoding_of(data: bytes) -> str | None:
    if data.isascii():  # This spares a copy of nearly every file.
        return None if b"\0" in data else "utf-8"
    found = decoded(data)
    return found.encoding if found else None
