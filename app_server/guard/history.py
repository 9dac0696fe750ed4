"""Keeps a copy of a git folder before a command may write to it.

Objects never change, so they are hard-linked where they can be. That guards against deleting them,
and not against writing over one on purpose.
"""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from app_server.home import Home
from app_server.sandbox.temp import remove_tree

COPIES_KEPT = 10  # Of one repository.
KEPT_SECONDS = 30 * 24 * 3600


def keep_history(home: Home, folder: str) -> None:
    """While no branch, tag or stash has moved, the last one serves again."""
    name = os.path.basename(folder.removesuffix("/.git"))
    copies = home.folder("history", f"{name}-{_digest(os.fsencode(folder))}")
    earlier, state = sorted(copies.glob("2*")), _digest(_references(folder))
    if earlier and earlier[-1].name.endswith(state):
        os.utime(earlier[-1])
        return

    def copy_file(source: str, target: str) -> None:
        inside = os.path.relpath(source, folder)
        if "objects" in inside.split("/") and "info" not in inside.split("/"):
            for twin in (source, *(f"{last}/{inside}" for last in earlier[-1:])):
                with suppress(OSError):
                    os.link(twin, target, follow_symlinks=False)
                    return
        with suppress(FileNotFoundError):  # The user's own git may be at work.
            if os.path.isfile(source) and not source.endswith(".lock"):
                shutil.copy2(source, target, follow_symlinks=False)

    moment = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{time.time_ns() % 10**9:09}"
    copy, unfinished = copies / f"{moment}-{state}", copies / f"unfinished-{moment}"
    try:
        shutil.copytree(folder, unfinished, symlinks=True, copy_function=copy_file)
        os.utime(unfinished.rename(copy))
    finally:
        remove_tree(str(unfinished))
    stale = [x for x in copies.parent.glob("*/*") if _age(x) > KEPT_SECONDS]
    for old in (*earlier[: 1 - COPIES_KEPT], *stale):
        remove_tree(str(old))


def _references(folder: str) -> bytes:
    named = [Path(folder, name) for name in ("HEAD", "packed-refs", "reftable/tables.list")]
    parts = []
    for path in (*named, *sorted(Path(folder, "refs").rglob("*"))):
        with suppress(OSError):
            if path.is_file():
                parts += [os.fsencode(path), path.read_bytes()]
    return b"\0".join(parts)


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return 0


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]
