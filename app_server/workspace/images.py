"""Images for a model. Only what is plainly an image is ever sent.

A provider refuses a whole request over one image that it cannot read, and would go on refusing
the thread.
"""

import base64
import re
from pathlib import Path

from app_server.model.items import Image, Part, Text
from app_server.text import read_bytes

MAX_BYTES = 20 * 1024 * 1024
MAX_IMAGE_BYTES = 5 * 1024 * 1024  # Of one that a tool returns.

# The formats that providers take, by how their files begin.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def read_image(path: Path) -> str:
    """The image as a data URL. Raises `OSError`, with the cause in `strerror`."""
    if "\0" in str(path):
        raise OSError(0, "The path holds a NUL")
    if url := image_url(read_bytes(path, MAX_BYTES)):
        return url
    raise OSError(0, "Not a PNG, JPEG, GIF or WebP image")


def image_url(data: bytes) -> str | None:
    """A data URL, or None unless the first bytes are those of a format that providers take."""
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return f"data:{kind};base64,{base64.b64encode(data).decode()}"
    return None


def image_part(encoded: str) -> Part:
    """An image from base64. Its first bytes say what it is, whatever its sender called it."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    if len(data) > MAX_IMAGE_BYTES:
        return Text(text=f"[An image was left out: it is over {MAX_IMAGE_BYTES >> 20} MiB.]")
    if url := image_url(data):
        return Image(url=url)
    return Text(text="[An image was left out: it is not PNG, JPEG, GIF or WebP.]")
