"""The private git repository that holds checkpoints. Every call here blocks.

Git only ever gets bytes on a pipe, with no work tree and nobody's config, so the user's own
repository, index, hooks, attributes and filters play no part. A turn is a commit that holds its
record and the blobs that the record names. Other blobs are files as last seen, which a later turn
may need as its "before"; a collection drops those and starts a new epoch, which tells every
process to read its files again.
"""

import fcntl
import os
import re
import secrets
import shutil
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

from app_server.processes.blocking import BlockingChild
from app_server.processes.child import Launch
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from app_server.workspace.checkpoints.record import TurnChanges, Version
from app_server.workspace.files import Content
from app_server.workspace.presentation import blob_id

_SETTINGS = ("core.compression=1", "pack.threads=1", "pack.window=0", "gc.autoDetach=false")


class CheckpointError(Exception):
    """The store cannot be used."""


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
        with self._lock(fcntl.LOCK_SH):
            if not self.git_dir.exists():
                self._create()
            yield

    @property
    def epoch(self) -> str:
        return (self.git_dir / "epoch").read_text()

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """What is written in a session is stored, and can be read, once it has ended."""
        with ExitStack() as processes:
            yield Session(self, processes)

    def load(self, turn_id: str) -> TurnChanges | None:
        """By turn alone, since a fork has its parent's turns."""
        commits = self._run("for-each-ref", "--format=%(objectname)", _ref("*", turn_id)).split()
        with self.session() as session:
            return session.record(commits[0]) if commits else None

    def records(self, *, by_last_saved: bool) -> Generator[TurnChanges, None, None]:
        """Every turn's, the latest first: to have run, or else to have been undone or added to."""
        if not self.git_dir.exists():
            return
        rank = "%(subject)" if by_last_saved else "%(refname:lstrip=-1)"  # Ids grow with time.
        with self.held(), self.session() as session:
            turns = self._run("for-each-ref", f"--format={rank} %(objectname)", "refs/turns")
            for line in sorted(turns.splitlines(), reverse=True):
                yield session.record(line.split()[-1])

    def turn_ids(self, thread_id: str) -> list[str]:
        with self.held():
            names = "--format=%(refname:lstrip=-1)"
            return self._run("for-each-ref", names, _ref(thread_id, "*")).split()

    def forget(self, thread_id: str, heirs: Mapping[str, str]) -> None:
        """`heirs` names, for some of its turns, another thread that they pass to."""
        with self.held():
            with self.session() as session:
                for turn_id, heir in heirs.items():
                    if record := self.load(turn_id):
                        session.save(replace(record, thread_id=heir))
            refs = _ref(thread_id, "*")
            if commands := self._run("for-each-ref", "--format=delete %(refname)", refs):
                (self.git_dir / "collection-due").touch()
                self._run("update-ref", "--stdin", feed=commands)

    def tidy(self, max_bytes: int | None) -> bool:
        """Collect if that is due. False if it has to wait for a process that holds the store."""
        # Half is kept free for what the next scan of a tree may add.
        too_large = max_bytes is not None and self._size() > max_bytes // 2
        if not too_large and not (self.git_dir / "collection-due").exists():
            return True
        with suppress(BlockingIOError), self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB):
            _start_epoch(self.git_dir)
            shutil.rmtree(self.listings, ignore_errors=True)
            if max_bytes:
                self._expire_beyond(max_bytes // 4)
            self._run("gc", "--quiet", "--prune=now")
            (self.git_dir / "collection-due").unlink(missing_ok=True)
            return True
        return False

    def _size(self) -> int:
        counts = self._run("count-objects", "-v")
        return 1024 * sum(map(int, re.findall(r"^size\S*: (\d+)", counts, re.MULTILINE)))

    def _expire_beyond(self, budget: int) -> None:
        turns = self._run("for-each-ref", "--format=%(subject) %(objectname)", "refs/turns")
        with self.session() as session:
            for line in sorted(turns.splitlines(), reverse=True):
                _, size, commit = line.split()
                if int(size) <= budget:
                    budget -= int(size)
                else:
                    record = session.record(commit)
                    record.expire()
                    session.save(record)

    @contextmanager
    def _lock(self, how: int) -> Iterator[None]:
        with open(self.folder / "lock", "a") as file:
            fcntl.flock(file, how)
            yield

    def _create(self) -> None:
        draft = Repository(self.folder, self._keepers)
        draft.git_dir = self.folder / f"new-{secrets.token_hex(6)}"
        draft._run("init", "--quiet", "--bare", "--template=")
        _start_epoch(draft.git_dir)
        try:
            draft.git_dir.rename(self.git_dir)
        except OSError:  # Another process was first.
            shutil.rmtree(draft.git_dir)

    def _run(self, *arguments: str, feed: str = "") -> str:
        process = self.start(*arguments)
        return _finish(process, feed.encode()).decode()

    def start(self, *arguments: str) -> BlockingChild:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        env = {
            "PATH": os.defpath,
            "GIT_DIR": str(self.git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        launch = Launch([_find_git(), *settings, *arguments], self.folder, env)
        return BlockingChild(self._keepers, launch)


class Session:
    """One git to write and one to read, each started only if it is needed."""

    def __init__(self, repository: Repository, processes: ExitStack) -> None:
        self.repository = repository
        self.processes = processes

    def store(self, content: Content) -> Version:
        assert content.mode is not None
        if content.is_folder:
            return Version(content.mode)
        self._write(b"blob\n" + _data(content.data))
        return Version(content.mode, len(content.data), blob_id(content.data))

    def save(self, record: TurnChanges) -> None:
        sizes = record.blob_sizes()
        # The subject lets a collection rank and weigh turns without opening them.
        subject = f"{time.time_ns():020} {sum(sizes.values())}"
        self._write(
            f"commit {_ref(record.thread_id, record.turn_id)}\n".encode()
            + f"committer treadle <> {int(time.time())} +0000\n".encode()
            + _data(subject.encode())
            + "".join(f"M 644 {blob} {blob[:2]}/{blob}\n" for blob in sizes).encode()
            + b"M 644 inline record.json\n"
            + _data(record.to_json())
        )

    def content(self, version: Version | None) -> Content | None:
        if version is None:
            return None
        return Content(self._read(version.blob) if version.blob else b"", version.mode)

    def record(self, commit: str) -> TurnChanges:
        return TurnChanges.from_json(self._read(f"{commit}:record.json"))

    def _write(self, data: bytes) -> None:
        self.repository.bytes_written += len(data)
        # If git has failed, the end of the session reports why.
        with suppress(BrokenPipeError):
            self._importer[0].write(data)

    def _read(self, name: str) -> bytes:
        requests, replies = self._reader
        requests.write(f"{name}\n".encode())
        requests.flush()
        header = replies.readline().split()
        if header[1:2] != [b"blob"]:
            raise CheckpointError(f"{name} is missing from {self.repository.git_dir}")
        return replies.read(int(header[2]) + 1)[:-1]

    @cached_property
    def _importer(self) -> tuple[IO[bytes], IO[bytes]]:
        return self._start("fast-import", "--quiet", "--force", "--depth=0")

    @cached_property
    def _reader(self) -> tuple[IO[bytes], IO[bytes]]:
        return self._start("cat-file", "--batch")

    def _start(self, *arguments: str) -> tuple[IO[bytes], IO[bytes]]:
        process = self.repository.start(*arguments)
        self.processes.callback(_finish, process)
        return process.stdin, process.stdout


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


def _start_epoch(git_dir: Path) -> None:
    (git_dir / "epoch").write_text(secrets.token_hex(8))


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _ref(thread_id: str, turn_id: str) -> str:
    names = (name if name == "*" else re.sub(r"[^\w-]", "_", name) for name in (thread_id, turn_id))
    return "/".join(["refs/turns", *names])
