"""Where a folder tree holds things that need guarding: repositories, `.env` files and venvs.

It is asked before every command, so after one walk it reads only the folders that have changed.
"""

import os
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import anyio

from app_server.scope import Scope
from app_server.workspace.dirty_folders import DirtyFolders

MOST_FOLDERS = 50_000  # The walk is breadth first, so those that are left out are the deepest.
MOST_TREES = 16
# Large, made by tools, and not looked into by editors or git.
BULK = frozenset({"node_modules", "__pycache__", ".cache", ".gradle", ".mypy_cache", ".next"})
# What a package of a project keeps its registry's credentials in.
TOOL_SETTINGS = frozenset(
    {".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pip.conf", "uv.toml", "auth.json"}
    | {".cargo", ".bundle", ".mvn", "gradle.properties", "local.properties"}
    | {"nuget.config", "NuGet.Config", ".dev.vars", ".flaskenv"}
)
_GIT_FOLDER = frozenset({"HEAD", "objects", "refs"})


class Found(NamedTuple):
    """Real paths, sorted."""

    git: tuple[str, ...] = ()  # Each `.git`, be it a folder or a pointer, and each bare repository.
    env_files: tuple[str, ...] = ()
    venvs: tuple[str, ...] = ()
    tool_settings: tuple[str, ...] = ()  # Those, and files such as `prod.env`.


class _Folder(NamedTuple):
    stamp: int | None  # Its time of change, for a folder that cannot be watched.
    inner: set[str]
    found: Found


class Surveys:
    def __init__(self, owner: Scope) -> None:
        self._trees: dict[str, _Tree] = {}
        self._lock = anyio.Lock(fast_acquire=True)
        owner.on_close(lambda: self._keep(0))

    async def of(self, root: str) -> Found:
        """What is now in the tree at the real path `root`. No link is followed."""
        async with self._lock:
            tree = self._trees.pop(root, None) or _Tree(root)
            self._keep(MOST_TREES - 1)
            self._trees[root] = tree
            if tree.may_have_changed():
                await anyio.to_thread.run_sync(tree.refresh)
            return tree.found

    def _keep(self, count: int) -> None:
        while len(self._trees) > count:
            self._trees.pop(next(iter(self._trees))).dirty_folders.close()


class _Tree:
    def __init__(self, root: str) -> None:
        self.found = Found()
        self.dirty_folders = DirtyFolders()
        self._root = root
        self._folders: dict[str, _Folder] = {}
        self._due = {root}
        self._unwatched: set[str] = set()
        self._notable: set[str] = set()

    def may_have_changed(self) -> bool:
        written = self.dirty_folders.drain()
        self._due |= self._folders.keys() if written is None else written
        return bool(self._due or self._unwatched)

    def refresh(self) -> None:
        changed = {each for each in self._unwatched if _stamp(each) != self._folders[each].stamp}
        known = (self._due | changed) & {self._root, *self._folders}
        queue, self._due = deque(sorted(known, key=len)), set()
        while queue:
            folder = queue.popleft()
            # A folder that was dropped earlier in this loop has no parent any more.
            if folder == self._root or self._is_inside(folder):
                queue += self._read(folder)
        kinds = zip(Found(), *(self._folders[each].found for each in self._notable), strict=True)
        self.found = Found(*(tuple(sorted(x for paths in kind for x in paths)) for kind in kinds))

    def _is_inside(self, folder: str) -> bool:
        parent = self._folders.get(os.path.dirname(folder))
        return parent is not None and folder in parent.inner

    def _read(self, folder: str) -> list[str]:
        """Returns the folders inside that are new."""
        before = self._folders.get(folder)
        if before is None and len(self._folders) >= MOST_FOLDERS:
            return []
        stamp = None if self.dirty_folders.watch(folder, folder) else _stamp(folder)
        self._folders[folder] = now = _Folder(stamp, *_list(folder))
        for members, belongs in (
            (self._unwatched, stamp is not None),
            (self._notable, any(now.found)),
        ):
            (members.add if belongs else members.discard)(folder)
        for gone in before.inner - now.inner if before else ():
            self._drop(gone)
        return [each for each in now.inner if each not in self._folders]

    def _drop(self, folder: str) -> None:
        self._unwatched.discard(folder)
        self._notable.discard(folder)
        if dropped := self._folders.pop(folder, None):
            for each in dropped.inner:
                self._drop(each)


def _list(folder: str) -> tuple[set[str], Found]:
    entries: dict[str, os.DirEntry[str]] = {}
    with suppress(OSError), os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing}
    if entries.keys() >= _GIT_FOLDER and ".git" not in entries:
        return set(), Found(git=(folder,))
    git = (entries.pop(".git").path,) if ".git" in entries else ()
    env_files = tuple(
        x.path for name, x in entries.items() if name.startswith(".env") and x.is_file()
    )
    if "lib" in entries and ("pyvenv.cfg" in entries or "conda-meta" in entries):
        return set(), Found(git, env_files, (folder,))
    folders = (x for x in entries.values() if x.is_dir(follow_symlinks=False))
    settings = (
        x for x in entries.values() if x.name in TOOL_SETTINGS or x.name[1:].endswith(".env")
    )
    found = Found(git, env_files, tool_settings=tuple(x.path for x in settings))
    return {x.path for x in folders if x.name not in BULK}, found


def _stamp(folder: str) -> int:
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return 0
