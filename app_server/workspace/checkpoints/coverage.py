"""Which files are worth a copy: all that git tracks, source before data, and no bulk folders."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from app_server.workspace.checkpoints.record import folders_above

# Where an entry lies. In a bulk folder only what git tracks is covered.
SOURCE, IGNORED, BULK = range(3)

MAX_IGNORED_FILE_BYTES = 1 << 20
MAX_IGNORED_ENTRIES = 10_000  # In a whole tree.
BULK_ENTRIES = 500
# Tools can make these again. They count only where git ignores them.
DERIVED = {
    *(".cache", ".gradle", ".mypy_cache", ".next", ".nox", ".pytest_cache", ".ruff_cache", ".tox"),
    *(".venv", "__pycache__", "build", "dist", "node_modules", "target", "venv"),
}
_SOURCE_SUFFIXES = (
    *(".c", ".cc", ".cpp", ".cs", ".css", ".go", ".h", ".hpp", ".html", ".java", ".js", ".jsx"),
    *(".kt", ".lock", ".lua", ".md", ".php", ".py", ".rb", ".rs", ".sh", ".swift", ".toml", ".ts"),
    *(".tsx", ".vue", ".yaml", ".yml"),
)


def is_bulk(folder: str) -> bool:
    """Of a folder that git ignores."""
    if os.path.basename(folder) in DERIVED:
        return True
    count = 0
    for _, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        if count > BULK_ENTRIES:
            return True
    return False


def room_to_leave(name: str, size: int, budget: int, zone: int) -> int:
    """How much of the budget a new copy must leave free.

    It grows with the file's size, so in whatever order files are met, small ones and source code
    still fit when large ones no longer do.
    """
    if zone != SOURCE:
        return budget // 2
    if name.endswith(_SOURCE_SUFFIXES):
        return min(size * 16, budget // 8)
    return min(size * 256, budget // 2)


class _Index(NamedTuple):
    file: str
    stamp: tuple[int, int] | None
    paths: frozenset[str]  # With the folders that lead to them.


class Tracked:
    """What the repositories in and around a tree track. An index is read when first asked about."""

    def __init__(self, read_index: Callable[[str], list[str]]) -> None:
        self._read_index = read_index
        self._indexes: dict[str, _Index] = {}

    def near(self, folder: str) -> frozenset[str]:
        """The paths that the repository which holds this folder tracks."""
        for top in (folder, *folders_above(folder)):
            if os.path.lexists(f"{top}/.git"):
                if top not in self._indexes:
                    self._indexes[top] = self._read(top, _index_of(top))
                return self._indexes[top].paths
        return frozenset()

    def refresh(self) -> set[str]:
        """The paths that have come to be tracked."""
        added: set[str] = set()
        for top, old in self._indexes.items():
            if _stamp(old.file) != old.stamp:
                self._indexes[top] = self._read(top, old.file)
                added |= self._indexes[top].paths - old.paths
        return added

    def _read(self, top: str, file: str) -> _Index:
        stamp, paths = _stamp(file), set()
        for name in self._read_index(file) if os.path.isfile(file) else ():
            while name and (path := f"{top}/{name}") not in paths:
                paths.add(path)
                name = name.rpartition("/")[0]
        return _Index(file, stamp, frozenset(paths))


def _index_of(top: str) -> str:
    """In a worktree or a submodule, `.git` is a file that names the real folder."""
    folder = f"{top}/.git"
    if os.path.isfile(folder):
        with suppress(OSError), open(folder, "rb") as file:
            named = file.readline(4096).removeprefix(b"gitdir:").strip().replace(b"\0", b"")
            folder = os.path.join(top, os.fsdecode(named))
    return f"{folder}/index"


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(file)
        return status.st_ino, status.st_ctime_ns
    return None
