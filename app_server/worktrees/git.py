"""Git, as the server runs it on the user's repository. Every call here blocks.

It has no sandbox, and an agent may have written any file of a work tree, so it runs no other
program: no hook, filter or file system monitor, and nothing that fetches. A worktree's own `.git`
is never followed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from app_server.processes.blocking import BlockingChild
from app_server.processes.child import Launch
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from protocol.errors import RpcError

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.safecrlf": "false",
    "submodule.recurse": "false",
    "protocol.allow": "never",
}
_INHERITED = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
# All of a call's input is written before its output is read, so it must fit in a pipe.
_BATCH_BYTES = 12_000

Tree = dict[str, tuple[int, str]]  # The mode and object of each path, in the order of an index.


class GitError(RpcError):
    """It carries git's own words."""


@dataclass
class Git:
    keepers: Keepers
    top: str  # The folder that it runs in.
    git_dir: str | None = None  # If None, git looks for it from `top`.
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, *arguments: str, feed: bytes = b"", may_fail: bool = False) -> bytes:
        """With `may_fail`, the exit code 1, by which git says "none" or "no", is no error."""
        return self._run(_SETTINGS | self._without_filters, arguments, feed, may_fail)

    def line(self, *arguments: str, feed: bytes = b"", may_fail: bool = False) -> str:
        return os.fsdecode(self.run(*arguments, feed=feed, may_fail=may_fail)).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """For a command that is given `-z`."""
        return _fields(self.run(*arguments))

    def for_each(self, lines: Iterable[str], *arguments: str, may_fail: bool = False) -> list[str]:
        """For a command that is given `-z`, and reads its paths from its input."""
        outputs = (self.run(*arguments, feed=x, may_fail=may_fail) for x in _batches(lines))
        return [each for output in outputs for each in _fields(output)]

    def ignored(self, paths: Iterable[str]) -> set[str]:
        named = (f"./{path}" for path in paths)  # Or else a leading colon would have a meaning.
        found = self.for_each(named, "check-ignore", "--no-index", "-z", "--stdin", may_fail=True)
        return {path.removeprefix("./") for path in found}

    def tree(self, commit: str) -> Tree:
        entries = (line.partition("\t") for line in self.fields("ls-tree", "-r", "-z", commit))
        return {path: (int(facts[:6], 8), facts.rpartition(" ")[2]) for facts, _, path in entries}

    def commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        """In the user's name, or in Treadle's if git has not been told one."""
        identity = []
        for key, otherwise in (("user.name", "Treadle"), ("user.email", "treadle@localhost")):
            identity += ["-c", f"{key}={self.line('config', key, may_fail=True) or otherwise}"]
        lineage = [word for parent in parents for word in ("-p", parent)]
        text = f"{message.strip()}\n".encode(errors="replace")
        return self.line(*identity, "commit-tree", "--no-gpg-sign", *lineage, tree, feed=text)

    @cached_property
    def _without_filters(self) -> dict[str, str]:
        question = ("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        keys = _fields(self._run(_SETTINGS, question, b"", may_fail=True))
        off = {"clean": "", "smudge": "", "process": "", "required": "false"}
        return {f"{key.rpartition('.')[0]}.{name}": off[name] for key in keys for name in off}

    def _run(
        self, settings: Mapping[str, str], arguments: tuple[str, ...], feed: bytes, may_fail: bool
    ) -> bytes:
        if not (git := find_program("git")):
            raise GitError("git was not found on PATH, in a folder that commands cannot write to")
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"PATH": os.defpath, "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
        env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if self.git_dir:
            env |= {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.top}
        launch = Launch([git, *arguments], Path(self.top), {**env, **self.variables})
        code, output, errors = BlockingChild(self.keepers, launch).finish(feed)
        if code and not (may_fail and code == 1):
            raise GitError(f"git: {errors.decode(errors='replace').strip()}")
        return output


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _batches(lines: Iterable[str]) -> Iterator[bytes]:
    batch = b""
    for line in lines:
        batch += os.fsencode(line) + b"\0"
        if len(batch) > _BATCH_BYTES:
            yield batch
            batch = b""
    if batch:
        yield batch
