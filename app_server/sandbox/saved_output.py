"""Keeping output that was too long for the model in a file that it can search.

The file is in the thread's own temporary folder, which no other thread's sandbox shows, and which
goes when the thread does. It is named by its real path, which holds in the sandbox and outside.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from app_server.excerpts import Kept
from app_server.ids import new_id
from app_server.sandbox.temp import TempFolders

FILE_BYTES = 8 << 20
TOTAL_BYTES = 256 << 20  # Of all threads. The oldest files make room for a new one.
LEFT_FREE_BYTES = 256 << 20
_NAME = "long-output-{}.txt"


def save_output(temp: TempFolders, kept: Kept) -> str:
    """`kept` must be masked already, since a command can read the file in any way that it likes."""
    # Search tools and `read` take a file with a NUL for binary.
    data = kept.start.encode().replace(b"\0", "\u2400".encode())
    is_whole = kept.end is None and len(data) <= FILE_BYTES
    if len(data) > FILE_BYTES:
        data = data[:FILE_BYTES].decode(errors="ignore").encode()
    path = Path(temp.tmpdir, _NAME.format(new_id()[-8:]))
    try:
        temp.prepare(None)
        _make_room(Path(temp.folder).parent, len(data))
        if shutil.disk_usage(temp.tmpdir).free < len(data) + LEFT_FREE_BYTES:
            return "It was not saved, since the disk is nearly full."
        with open(path, "xb") as file:  # This follows no link that a command has left.
            file.write(data)
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        return f"It could not be saved: {error.strerror}."
    if is_whole:
        return f"Search or read all of it in {path}"
    line = data.count(b"\n") + 1
    return f"Only its start, as far as line {line}, is in {path}"


def _make_room(threads: Path, needed: int) -> None:
    files = []
    for path in threads.glob(f"*/temp/{_NAME.format('?' * 8)}"):
        with suppress(OSError):
            status = os.lstat(path)
            files.append((status.st_mtime_ns, min(status.st_size, FILE_BYTES), path))
    for _, size, path in sorted(files, reverse=True):
        if (needed := needed + size) > TOTAL_BYTES:
            with suppress(OSError):
                path.unlink()
