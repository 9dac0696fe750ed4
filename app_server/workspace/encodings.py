"""The encoding of a file that the agent edits or the user reviews, which an edit must keep."""

import codecs
import re
from typing import NamedTuple

from app_server.text import UnicodeDammit

# Latin-1 is for the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# Any bytes are valid in those two, so text in them is known by what it has and lacks.
_CONTROL, _ASCII = re.compile(rb"[\x01-\x06\x0e-\x19]"), re.compile(rb"[\t-~]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f\udc80-\udcff]")  # Escaped bytes do not count.
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Decoded(NamedTuple):
    text: str  # Without a BOM.
    encoding: str


def decoded(data: bytes) -> Decoded | None:
    """None if it is not text. The text encodes to the same bytes again, but for a BOM."""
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


def decoded_for_model(data: bytes) -> Decoded | None:
    """As `decoded`, but UTF-8 with some damage is still UTF-8, with U+FFFD for the stray bytes."""
    found = decoded(data)
    if found and found.encoding != "utf-8" and has_utf8_characters(data):
        return Decoded(data.decode(errors="replace"), "utf-8")
    return found


def has_utf8_characters(data: bytes) -> bool:
    """Beyond ASCII. A file that has some, and other bytes too, is UTF-8 with some damage."""
    return bool(_BEYOND_ASCII.search(data.decode(errors="surrogateescape")))


def encoding_of(data: bytes) -> str | None:
    if data.isascii():  # This spares a copy of nearly every file.
        return None if b"\0" in data else "utf-8"
    found = decoded(data)
    return found.encoding if found else None
