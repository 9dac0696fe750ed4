"""The private git repository that holds checkpoints. Every call here blocks.

Git only ever gets bytes on a pipe, with no work tree and nobody's config, so the user's own
repository, hooks, attributes and filters play no part. A turn is a commit that holds its record and
the blobs that the record names. Other blobs are files as last seen, which a later turn may need as
its "before"; a collection drops those and starts a new epoch, which tells every process to read its
files again.
"""

import fcntl
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from app_server.processes.blocking import BlockingChild
from app_server.processes.child import Launch
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from app_server.workspace.checkpoints.record import Step, TurnChanges, Version
from app_server.workspace.files import Change, Content
from app_server.workspace.presentation import blob_id

_SETTINGS = (
    "core.compression=1",
    "core.bigFileThreshold=1m",  # Git streams a larger blob instead of holding it.
    "pack.threads=1",
    "pack.window=0",
    "gc.autoDetach=false",
)
# Of the disk's free space, half is left for others, within these bounds.
_LEAST_LEFT_FREE, _MOST_LEFT_FREE = 8 << 20, 256 << 20
_LEFTOVERS = ("objects/pack/tmp_*", "objects/pack/.tmp-*", "objects/*/tmp_obj_*", "fast_import_*")


class CheckpointError(Exception):
    """The store cannot be used."""


class Saved(NamedTuple):
    """A turn's commit."""

    thread_id: str
    turn_id: str
    commit: str


class Summary(NamedTuple):
    """What a commit's message says, so that turns can be ranked without opening their records."""

    saved: int  # The repository's count when it was last saved.
    size: int
    order: int = 0


class Repository:
    def __init__(self, folder: Path, keepers: Keepers) -> None:
        self._keepers = keepers
        self.folder = folder
        self.git_dir = folder / "store.git"
        self.listings = folder / "listings"
        self.bytes_written = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep any process from collecting meanwhile. The repository is made on first use."""
        with self.lock("lock", fcntl.LOCK_SH):
            if not self.git_dir.exists():
                draft = self.draft()
                try:
                    draft.git_dir.rename(self.git_dir)
                except OSError:  # Another process was first.
                    shutil.rmtree(draft.git_dir)
            yield

    @property
    def epoch(self) -> str:
        return (self.git_dir / "epoch").read_text()

    def start_epoch(self) -> None:
        with open(os.open(self.git_dir / "epoch", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(secrets.token_hex(8))  # In place, so that it works on a full disk.

    def count(self) -> int:
        """A number above all that any process has had from here, whatever the clock has done."""
        with self.lock("count", fcntl.LOCK_EX) as file:
            number = max(int.from_bytes(os.pread(file, 8, 0)) + 1, time.time_ns())
            os.pwrite(file, number.to_bytes(8), 0)
        return number

    def room(self) -> int:
        """How many more bytes the disk can spare."""
        free = shutil.disk_usage(self.folder).free
        return max(0, free - max(_LEAST_LEFT_FREE, min(free // 2, _MOST_LEFT_FREE)))

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """What is written in a session is stored, and can be read, once it has ended."""
        try:
            with ExitStack() as processes:
                yield Session(self, processes)
        except CheckpointError:
            self.sweep()
            raise

    def sweep(self) -> None:
        """Remove what a git that failed or was killed has left, unless one is writing now."""
        with suppress(OSError), self.lock("writers", fcntl.LOCK_EX | fcntl.LOCK_NB):
            for pattern in _LEFTOVERS:
                for leftover in self.git_dir.glob(pattern):
                    leftover.unlink()

    def turns(self, thread_id: str = "*", turn_id: str = "*") -> list[Saved]:
        columns = "--format=%(refname:lstrip=2)/%(objectname)"
        lines = self.run("for-each-ref", columns, _ref(thread_id, turn_id)).split()
        return [Saved(*line.split("/")) for line in lines]

    def load(self, turn_id: str) -> TurnChanges | None:
        """By turn alone, since a fork has its parent's turns."""
        found = self.turns(turn_id=turn_id)
        with self.session() as session:
            return session.record(found[0].commit) if found else None

    def forget(self, thread_id: str, heirs: Mapping[str, str]) -> bool:
        """`heirs` names, for some of its turns, a thread that they pass to. True if it had any."""
        with self.session() as session:
            for turn_id, heir in heirs.items():
                if record := self.load(turn_id):
                    session.save(replace(record, thread_id=heir))
        turns = self.turns(thread_id)
        if turns:
            commands = "".join(f"delete {_ref(each.thread_id, each.turn_id)}\n" for each in turns)
            self.run("update-ref", "--stdin", feed=commands)
        return bool(turns)

    def files_in_index(self, index: str) -> list[str]:
        """The paths in another repository's index. Nothing else of that repository is read."""
        names = _finish(self.start("ls-files", "-z", GIT_INDEX_FILE=index))
        return os.fsdecode(names).split("\0")[:-1]

    @contextmanager
    def lock(self, name: str, how: int) -> Iterator[int]:
        file = os.open(self.folder / name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(file, how)
            yield file
        finally:
            os.close(file)

    def draft(self) -> "Repository":
        """An empty repository beside this one."""
        draft = Repository(self.folder, self._keepers)
        draft.git_dir = self.folder / f"new-{secrets.token_hex(6)}"
        draft.run("init", "--quiet", "--bare", "--template=")
        draft.start_epoch()
        return draft

    def run(self, *arguments: str, feed: str = "") -> str:
        return _finish(self.start(*arguments), feed.encode()).decode()

    def start(self, *arguments: str, **variables: str) -> BlockingChild:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        env = {
            "PATH": os.defpath,
            "GIT_DIR": str(self.git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            # Or else glibc hands zlib's buffers back to the kernel after every blob.
            "MALLOC_TRIM_THRESHOLD_": str(4 << 20),
            "MALLOC_MMAP_THRESHOLD_": str(1 << 20),
        }
        launch = Launch([_find_git(), *settings, *arguments], self.folder, env | variables)
        return BlockingChild(self._keepers, launch)


class Session:
    """One git to write and one to read, each started only if it is needed."""

    def __init__(self, repository: Repository, processes: ExitStack) -> None:
        self.repository = repository
        self.processes = processes

    def store(self, content: Content, stored: Version | None = None) -> Version:
        """Bytes that are those of the `stored` version are not written again."""
        assert content.mode is not None
        if content.is_folder:
            return Version(content.mode)
        blob = blob_id(content.data)
        if stored is None or stored.blob != blob:
            self._write(b"blob\n", *_data(content.data))
        return Version(content.mode, len(content.data), blob)

    def store_step(self, change: Change) -> Step:
        before, after = (self.store(x) if x else None for x in (change.before, change.after))
        return Step(before, after)

    def save(self, record: TurnChanges, rank: int | None = None) -> None:
        """It becomes the last saved, unless it is given the `rank` that it had."""
        sizes = record.blob_sizes()
        if rank is None:
            rank = self.repository.count()
        message = f"{rank:020} {sum(sizes.values())} {record.order}"
        self.keep(_ref(record.thread_id, record.turn_id), sizes, message)
        self._write(b"M 644 inline record.json\n", *_data(record.to_json()))

    def keep(self, ref: str, blobs: Iterable[str], message: str = "") -> None:
        self._write(
            f"commit {ref}\ncommitter treadle <> {int(time.time())} +0000\n".encode(),
            *_data(message.encode()),
            "".join(f"M 644 {blob} {blob[:2]}/{blob}\n" for blob in blobs).encode(),
        )

    def content(self, version: Version | None) -> Content | None:
        if version is None:
            return None
        return Content(self.read(version.blob) if version.blob else b"", version.mode)

    def record(self, commit: str) -> TurnChanges:
        try:
            return TurnChanges.from_json(self.read(f"{commit}:record.json"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CheckpointError(f"the checkpoint {commit} is damaged") from None

    def summary(self, commit: str) -> Summary:
        try:
            return Summary(*map(int, self.read(commit).partition(b"\n\n")[2].split()))
        except (ValueError, TypeError):
            raise CheckpointError(f"the checkpoint {commit} is damaged") from None

    def saved_after(self, count: int, *, but: Iterable[TurnChanges]) -> Iterator[TurnChanges]:
        """The records of other turns that have run, or been undone or redone, since `count`."""
        own = {record.turn_id for record in but}
        for turn in self.repository.turns():
            with suppress(CheckpointError):
                if turn.turn_id not in own and self.summary(turn.commit).saved > count:
                    yield self.record(turn.commit)

    def read(self, name: str) -> bytes:
        reader = self._reader
        with suppress(BrokenPipeError):
            reader.stdin.write(f"{name}\n".encode())
            reader.stdin.flush()
        if len(header := reader.stdout.readline().split()) == 3:
            data = reader.stdout.read(int(header[2]))
            if reader.stdout.read(1):
                return data
        del self._reader  # A damaged object ends git, so the next read gets another.
        raise CheckpointError(f"{name} is missing or damaged in {self.repository.git_dir}")

    def _write(self, *parts: bytes) -> None:
        self.repository.bytes_written += sum(map(len, parts))
        # If git has failed, the end of the session reports why.
        with suppress(BrokenPipeError):
            self._importer.writelines(parts)

    @cached_property
    def _importer(self) -> IO[bytes]:
        self.processes.enter_context(self.repository.lock("writers", fcntl.LOCK_SH))
        process = self.repository.start("fast-import", "--quiet", "--force", "--depth=0")
        self.processes.callback(_finish, process)
        return process.stdin

    @cached_property
    def _reader(self) -> BlockingChild:
        process = self.repository.start("cat-file", "--batch")
        self.processes.callback(process.finish)
        return process


def _find_git() -> str:
    if git := find_program("git"):
        return git
    raise CheckpointError(
        "git was not found on PATH, in a folder that commands cannot write to. "
        "Install it with the system's package manager."
    )


def _finish(process: BlockingChild, feed: bytes = b"") -> bytes:
    code, output, errors = process.finish(feed)
    if code:
        raise CheckpointError(f"git failed: {errors.decode(errors='replace').strip()}")
    return output


def _data(data: bytes) -> tuple[bytes, bytes, bytes]:
    return b"data %d\n" % len(data), data, b"\n"


def _ref(thread_id: str, turn_id: str) -> str:
    names = (name if name == "*" else re.sub(r"[^\w-]", "_", name) for name in (thread_id, turn_id))
    return "/".join(["refs/turns", *names])
