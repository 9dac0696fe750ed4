"""One worktree and its state, which lie side by side in the home. Reading and writing block.

    worktrees/ID/NAME/     the files, in a folder named as the checkout is
    worktrees/ID.state/    its place, start and ledger, its locks, and the bytes that git lacks

A worktree that has been emptied keeps its place for as long as a thread names it.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio

from app_server.config.worktrees import STATE_SUFFIX, Place
from app_server.home import find_home, write_whole
from app_server.processes.keepers import Keepers
from app_server.workspace.files import Content
from app_server.workspace.rollback import roll_back_abandoned
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Ledger, Start, Version
from protocol.errors import INTERNAL_ERROR, RpcError

_LOCK_RETRY_SECONDS = 0.02
_USUAL_MODE = 0o100644


class Worktree:
    def __init__(self, place: Place, keepers: Keepers) -> None:
        self.place = place
        self.root = Path(place.root)
        self.state = Path(f"{self.root.parent}{STATE_SUFFIX}")
        self.start_file = self.state / "start.json"
        self.ledger_file = self.state / "ledger.json"
        self.blobs = self.state / "blobs"
        # The shared git folder, since a command with the git grant can write the worktree's own.
        self.git = Git(keepers, place.root, place.repository)

    @property
    def is_filled(self) -> bool:
        return self.start_file.exists() and self.root.exists()

    def start(self) -> Start:
        return Start(*json.loads(self.start_file.read_bytes()))

    def ledger(self) -> Ledger:
        return Ledger.from_json(self.ledger_file.read_bytes())

    def save(self, ledger: Ledger) -> None:
        write_whole(self.ledger_file, ledger.to_json())

    def head(self, start: Start) -> str:
        question = ("rev-parse", "--verify", "--quiet", start.head_name)
        return self.git.line(*question, may_fail=True) or start.head

    def store(self, content: Content | None, start: Start) -> Version | None:
        if content is None:
            return None
        version = version_of(content, start)
        if not (self.blobs / version.blob).exists():
            write_whole(self.blobs / version.blob, content.data)
        return version

    def content(self, version: Version | None) -> Content | None:
        """For bytes that were not worth keeping, it gives a stand-in that merges with nothing."""
        if version is None:
            return None
        with suppress(FileNotFoundError):
            return Content((self.blobs / version.blob).read_bytes(), version.mode)
        with suppress(GitError):
            return Content(self.git.run("cat-file", "blob", version.blob), version.mode)
        return Content(b"\0" + version.blob.encode(), version.mode)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Whoever fills, empties, applies or keeps it holds this, in whichever server."""
        with explained():
            async with exclusively(self.state):
                # Another server may have been killed halfway through an apply.
                await anyio.to_thread.run_sync(roll_back_abandoned, find_home())
                yield

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Held by the server that made it, since its thread may not be in the store."""
        with (self.state / "in-use").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    @property
    def is_in_use(self) -> bool:
        with (self.state / "in-use").open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (OSError, json.JSONDecodeError) as error:
        raise RpcError(f"the worktree cannot be used: {error}", INTERNAL_ERROR) from None


@asynccontextmanager
async def exclusively(folder: Path | str) -> AsyncIterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await anyio.sleep(_LOCK_RETRY_SECONDS)
        yield
    finally:
        os.close(descriptor)


def blob_digest(size: int, head: str) -> "hashlib._Hash":
    """It is to be given the bytes. The length of a commit's name says which hash git uses."""
    kind = hashlib.sha1 if len(head) == 40 else hashlib.sha256
    return kind(b"blob %d\0" % size, usedforsecurity=False)


def version_of(content: Content, start: Start) -> Version:
    digest = blob_digest(len(content.data), start.head)
    digest.update(content.data)
    return Version(content.mode or _USUAL_MODE, digest.hexdigest())
