"""What is written down about a worktree. Paths start at its top folder.

These are stored with the standard library's JSON, which can carry a name that is not UTF-8.
"""

import json
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


class Version(NamedTuple):
    mode: int  # As `st_mode`.
    blob: str  # Git's name for the very bytes on disk, which no filter has changed.


Versions = dict[str, Version | None]  # None stands for a path where nothing is.


class Step(NamedTuple):
    path: str
    before: Version | None
    after: Version | None
    moved_from: str | None = None


class Start(NamedTuple):
    """The worktree as it was made."""

    head: str
    git_dir: str  # Its own, inside the repository's.
    files: dict[str, tuple[int, str, int]]  # Each one's version, and then its time of change.
    uncommitted: list[str]
    included: list[str]  # The ignored files that were copied.
    inner: list[str]  # Submodules and other repositories, whose files were copied.
    period: tuple[int, int]  # When git wrote the files whose time is given as 0.
    folders: dict[str, int]  # Their inodes. A file keeps its time when its folder is renamed.

    @property
    def head_name(self) -> str:
        """The name of its present `HEAD`, in any checkout of the repository."""
        return f"worktrees/{os.path.basename(self.git_dir)}/HEAD"

    def version(self, path: str) -> Version | None:
        entry = self.files.get(path)
        return Version(*entry[:2]) if entry else None

    def base(self, path: str, bases: Versions) -> Version | None:
        """`bases` has only the paths whose base is not their version at the start."""
        return bases[path] if path in bases else self.version(path)


class Applied(NamedTuple):
    """How the histories of a worktree and its checkout stood when a path was applied."""

    shared: str  # The newest commit that both had.
    tips: list[str]  # The newest commits of each. What those hold is older than the path's base.


class Merged(NamedTuple):
    """What an apply did about one file, or about the two names of a renamed one."""

    bases: Versions  # The ledger's, as they were before.
    written: list[Step]
    new_folders: list[str]
    applied: dict[str, Applied]  # The ledger's, as they were before.
    asked: list[Step]  # The thread's own change. The checkout may have had some of it already.


class Kept(NamedTuple):
    branch: str
    commit: str
    head: str  # The worktree's, at the time.
    files: Versions  # Those that differed from the start.


@dataclass
class Ledger:
    """What has happened since the start."""

    thread_id: str = ""
    # The version that the thread's change to a file is measured from, where that is not the start.
    bases: Versions = field(default_factory=dict)
    applies: list[list[Merged]] = field(default_factory=list)
    kept: Kept | None = None
    is_set_up: bool = False
    # The ignored paths that the set-up command made, with the time when it had finished.
    furnished: dict[str, int] = field(default_factory=dict)
    set_up_files: Versions = field(default_factory=dict)  # The others that it changed, as it did.
    applied: dict[str, Applied] = field(default_factory=dict)  # By path, for its latest apply.
    # Each commit that work was kept in, and the newest that the checkout had too by then.
    kept_commits: dict[str, str] = field(default_factory=dict)
    origin: str = ""  # The top folder of the worktree that it was forked from.
    inherited: list[str] = field(default_factory=list)  # The paths with changes from there.

    def take_back(self, merged: Merged) -> None:
        self.bases |= merged.bases
        for path in merged.bases:
            self.applied.pop(path, None)
        self.applied |= merged.applied

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        raw = json.loads(data)
        raw |= {name: _versions(raw[name]) for name in ("bases", "set_up_files")}
        raw["applies"] = [list(map(_merged, apply)) for apply in raw["applies"]]
        # An older ledger has the two parts of `applied` apart.
        shared, tips = raw.pop("applied_at", {}), raw.pop("tips_when_applied", {})
        older = {path: [commit, tips.get(path, [])] for path, commit in shared.items()}
        raw["applied"] = _applied(raw.get("applied", older))
        if kept := raw["kept"]:
            raw["kept"] = Kept(kept[0], kept[1], kept[2], _versions(kept[3]))
        return cls(**raw)


def _merged(raw: list[Any]) -> Merged:
    bases, written, new_folders, *rest = raw
    applied, asked = rest or ({}, [])  # An older ledger lacks these.
    return Merged(_versions(bases), _steps(written), new_folders, _applied(applied), _steps(asked))


def _steps(raw: list[Any]) -> list[Step]:
    return [Step(path, _version(old), _version(new), source) for path, old, new, source in raw]


def _applied(raw: dict[str, Any]) -> dict[str, Applied]:
    return {path: Applied(*each) for path, each in raw.items()}


def _versions(raw: dict[str, Any]) -> Versions:
    return {path: _version(each) for path, each in raw.items()}


def _version(raw: list[Any] | None) -> Version | None:
    return Version(*raw) if raw else None
