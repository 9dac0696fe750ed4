"""Reads the files that users write by hand: config, rules, instructions and skills.

However an editor saved one, it comes out as the same text, with LF line ends and no NULs.
"""

import errno
import logging
import os
import stat
from functools import lru_cache
from os import PathLike

from app_server.imports import without_optional

# soupsieve is for CSS selectors, and takes longer to load than all the rest.
with without_optional("soupsieve"):
    from bs4 import UnicodeDammit

__all__ = ["MAX_BYTES", "UnicodeDammit", "decode", "read_bytes", "read_text"]

MAX_BYTES = 1 << 20

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns of every empty text.


def read_text(path: str | PathLike[str]) -> str:
    return decode(read_bytes(path))


def read_bytes(path: str | PathLike[str], limit: int = MAX_BYTES) -> bytes:
    """Raises OSError for a file over the limit, and for a pipe or device, which may never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit >> 20} MiB", os.fspath(path))
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


@lru_cache(maxsize=64)
def decode(data: bytes) -> str:
    text = UnicodeDammit(data, user_encodings=["utf-8"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
