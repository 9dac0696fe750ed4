"""Writable views of the user's tool caches, one set for each project.

A command reads the real caches through overlays, and what it writes goes to the project's store in
our home. Where a cache cannot be overlaid, or does not exist, the tool is sent to a private one.
"""

import fcntl
import hashlib
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import anyio

from app_server.home import Home
from app_server.sandbox.access import is_within
from app_server.sandbox.namespaces import Namespaces
from app_server.sandbox.places import CACHES, Cache
from app_server.sandbox.temp import remove_tree
from app_server.scope import ServerScope

STALE_SECONDS = 10  # How long the user's own changes to a cache may stay unseen.
MEASURING_SECONDS = 120  # The least time between two measurements of the stores.


class CacheView(NamedTuple):
    """What a command needs in order to use a project's caches."""

    namespace: int | None = None  # The mount namespace that holds the overlays.
    overlays: Mapping[str, str] = {}  # For each real folder, what to mount over it.
    private: str | None = None  # The folder of the caches that stand in for the others.
    variables: Mapping[str, str] = {}


class _Store:
    """One project's folder, which this process holds. Two overlays must never share one."""

    def __init__(self, home: Home, name: str) -> None:
        for number in count():
            self.folder = home.folder("caches", f"{name}-{number}").resolve()
            self.lock = os.open(self.folder, os.O_RDONLY)
            with suppress(BlockingIOError):
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            os.close(self.lock)
        self.view = CacheView()
        self.refreshed_at = time.monotonic()

    @property
    def is_discarded(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self.lock), os.stat(self.folder))
        except FileNotFoundError:
            return True

    def close(self) -> None:
        if self.view.namespace is not None:
            os.close(self.view.namespace)
        os.close(self.lock)


class Caches:
    def __init__(self, server: ServerScope, namespaces: Namespaces) -> None:
        self._server = server
        self._namespaces = namespaces
        self._stores: dict[str, _Store] = {}
        self._lock = anyio.Lock(fast_acquire=True)
        self._measured_at = -float(MEASURING_SECONDS)
        server.on_close(self._close)

    async def view(
        self, project: Path, env: Mapping[str, str], *, overlay: bool, read_only: bool
    ) -> CacheView:
        """`env` says where the caches are. Use the result before the next `await`.

        `read_only` commands have caches apart, or they could plant code for those that may write.
        """
        wanted = _real_folders(env)
        # An overlay keeps to the folder that it was made from, so one that the user has deleted or
        # made anew calls for another store.
        folders = sorted((real, _inode(real)) for real in wanted.values())
        name = hashlib.sha256(repr((project, folders, read_only)).encode()).hexdigest()[:12]
        async with self._lock:
            if name in self._stores and self._stores[name].is_discarded:
                self._stores.pop(name).close()
            if (store := self._stores.get(name)) is None:
                store = _Store(self._server.home, name)
                try:
                    store.view = await self._furnish(store.folder, wanted, overlay)
                except BaseException:
                    store.close()
                    raise
                self._stores[name] = store
            elif store.view.overlays and time.monotonic() - store.refreshed_at > STALE_SECONDS:
                stores = [os.path.dirname(merged) for merged in store.view.overlays.values()]
                with suppress(OSError):  # A stale cache is still a cache.
                    await self._namespaces.run(
                        "refresh overlays", stores, within=store.view.namespace
                    )
                store.refreshed_at = time.monotonic()
            os.utime(store.lock)
            return store.view

    def trim_soon(self, max_bytes: int) -> None:
        if time.monotonic() - self._measured_at > MEASURING_SECONDS:
            self._measured_at = time.monotonic()
            self._server.spawn(anyio.to_thread.run_sync, trim, self._server.home, max_bytes)

    async def _furnish(self, store: Path, wanted: Mapping[Cache, str], overlay: bool) -> CacheView:
        present = {real for real in wanted.values() if os.path.isdir(real)} if overlay else set()
        outermost = [x for x in present if not any(is_within(x, y) for y in present - {x})]
        layers = {
            real: store / hashlib.sha256(os.fsencode(real)).hexdigest()[:8] for real in outermost
        }
        for layer in layers.values():
            for part in ("upper", "work", "merged"):
                (layer / part).mkdir(parents=True, exist_ok=True)
        mounted, fds = list[str](), list[int]()
        if layers:
            pairs = [(real, str(layer)) for real, layer in layers.items()]
            mounted, fds = await self._namespaces.run("mount overlays", pairs)
        overlays = {
            real: f"{layer}/merged" for real, layer in layers.items() if str(layer) in mounted
        }
        variables = {"UV_LINK_MODE": "copy"}  # A hard link cannot leave an overlay.
        for cache, real in wanted.items():
            if not any(is_within(real, each) for each in overlays):
                variables |= _stand_in(cache, real, store / "private" / cache.variable)
            elif cache.always_named:
                variables[cache.variable] = real
        (store / "private").mkdir(exist_ok=True)
        return CacheView(next(iter(fds), None), overlays, str(store / "private"), variables)

    def _close(self) -> None:
        while self._stores:
            self._stores.popitem()[1].close()


def reset(home: Home) -> int:
    """Discard all that commands have added to any project's caches. Returns how many bytes."""
    return trim(home, -1)


def trim(home: Home, max_bytes: int) -> int:
    """Discard the stores that were used longest ago, until the rest fit."""
    stores = []
    for store in (home.private / "caches").glob("*"):
        with suppress(OSError):
            stores.append((store.stat().st_mtime, _size(store), store))
    total = left = sum(size for _, size, _ in stores)
    for _, size, store in sorted(stores):
        if left > max_bytes or store.name.startswith("old-"):
            # A server that has it mounted sees that the name has gone, and starts another.
            with suppress(OSError):
                remove_tree(str(store.rename(store.with_name(f"old-{secrets.token_hex(6)}"))))
            left -= size
    return total - left


def _size(folder: Path) -> int:
    size = 0
    for _, _, files, parent in os.fwalk(folder):
        for name in files:
            with suppress(OSError):
                size += os.lstat(name, dir_fd=parent).st_blocks * 512
    return size


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _real_folders(env: Mapping[str, str]) -> dict[Cache, str]:
    user = env.get("HOME") or os.path.expanduser("~")
    paths = {"HOME": user, "XDG_DATA_HOME": env.get("XDG_DATA_HOME") or f"{user}/.local/share"}
    for cache in CACHES:
        default = cache.default and f"{paths[cache.base]}/{cache.default}"
        paths[cache.variable] = env.get(cache.variable, "").split(":")[0] or default
    named = {cache: os.path.join(paths[cache.variable], cache.part) for cache in CACHES}
    return {cache: os.path.realpath(path) for cache, path in named.items() if os.path.isabs(path)}


def _stand_in(cache: Cache, real: str, private: Path) -> dict[str, str]:
    """The variables that send a tool to `private`."""
    with suppress(FileExistsError):  # Only once: from then on a command may have put a link here.
        private.mkdir(parents=True)
        for name in cache.shared:
            if os.path.exists(f"{real}/{name}"):
                (private / name).symlink_to(f"{real}/{name}")
    if "." not in cache.variable:
        return {cache.variable: str(private)}
    return {"MAVEN_OPTS": f"-D{cache.variable}={private}"}
