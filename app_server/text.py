"""Reads the files that users write by hand: config, rules, instructions and skills.

However an editor saved one, it comes out as the same text, with LF line ends.
"""

import errno
import os
import stat
from functools import lru_cache
from os import PathLike

MAX_BYTES = 1 << 20
# Plain ASCII can pass for these, and would read differently: in Shift JIS, `\` is a yen sign.
_LOOK_LIKE_ASCII = frozenset({"utf-7", "hz", "shift_jis_2004"})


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
    # `chardet.detect` also guesses the language, which loads 24 MB of models even for ASCII. This
    # is the same detection without that step. It is private, so chardet's version is pinned.
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core as detect

    guess = detect(data, EncodingEra.MODERN_WEB, MAX_BYTES, exclude_encodings=_LOOK_LIKE_ASCII)[0]
    text = data.decode(guess.encoding or "utf-8", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
