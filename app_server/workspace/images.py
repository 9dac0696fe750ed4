"""Reading an image file for a model. Only what is plainly an image is ever sent."""

import base64
import os
import re
import stat
from pathlib import Path

MAX_BYTES = 20 * 1024 * 1024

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
        raise OSError(0, "the path holds a NUL")
    # Without O_NONBLOCK, opening a named pipe would hang.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise OSError(0, f"it is larger than {MAX_BYTES >> 20} MiB")
        data = file.read(MAX_BYTES)
    if url := image_url(data):
        return url
    raise OSError(0, "it is not a PNG, JPEG, GIF or WebP image")


def image_url(data: bytes) -> str | None:
    """A data URL, or None unless the first bytes are those of a format that providers take."""
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return f"data:{kind};base64,{base64.b64encode(data).decode()}"
    return None
