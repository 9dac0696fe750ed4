"""The guards that depend on what a workspace holds, added to an `Access` as the disk now stands.

The user's repositories are read-only at any depth. One that a command has made stays writable, so
that work on it can go on, and is watched instead. In doubt, a repository is the user's.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

import anyio
from anyio import to_thread

from app_server.errors import ToolError
from app_server.guard.control_files import CONFIGS
from app_server.guard.git_settings import GitSettings
from app_server.guard.hard_links import install_stamp, linked_node_modules, unshare
from app_server.guard.history import keep_history
from app_server.guard.watch import Identity, Watch, identity
from app_server.processes.keepers import Keepers
from app_server.sandbox.access import Access, ancestors, git_folders, is_within
from app_server.scope import ServerScope
from app_server.workspace.survey import Surveys

CHECK_SECONDS = 1
MOST_SEALED = 300  # Each is a mount. Further repositories are watched.
MOST_MADE = 100  # Each takes a descriptor. Earlier ones become read-only.

Report = Callable[[str], None]


class Guarded(NamedTuple):
    access: Access
    check: Callable[[], Awaitable[None]]  # It also runs every second, and on leaving.
    claim: Callable[[], Awaitable[None]]  # Takes the new repositories for the command's own.


class Guards:
    def __init__(self, server: ServerScope, surveys: Surveys, keepers: Keepers) -> None:
        self._server = server
        self._surveys = surveys
        self._settings = GitSettings(keepers)
        # Each is held open, or a later repository of the user's could be given its inode.
        self._made: dict[Identity, int] = {}
        server.on_close(lambda: self._keep_made(0))
        self._watches: dict[Watch, Report] = {}
        self._unshared: dict[str, object] = {}
        self._checking = anyio.Lock(fast_acquire=True)
        self._copying = anyio.Lock(fast_acquire=True)

    async def protect(self, access: Access) -> Access:
        try:
            return (await self._protect(access, await self._entries(access)))[0]
        except OSError as error:
            raise ToolError(str(error)) from None

    @asynccontextmanager
    async def around(
        self, access: Access, report: Report, *, enforced: bool = True
    ) -> AsyncIterator[Guarded]:
        """For the time that something can write. It raises `OSError` if history cannot be kept."""
        for earlier in list(self._watches):  # What they planted must not pass for the user's own.
            await self._check(earlier)
        entries = await self._entries(access)
        access, absent = await self._protect(access, entries)
        access = await self._separate_packages(access, report)
        await self._keep_histories(access, [] if enforced else entries)
        watch = Watch(access, entries, absent, enforced=enforced)
        self._watches[watch] = report
        self._server.spawn(self._keep_checking, watch)
        try:
            yield Guarded(access, partial(self._check, watch), partial(self._claim, watch))
        finally:
            try:
                await self._check(watch)
            finally:
                del self._watches[watch]

    async def _separate_packages(self, access: Access, report: Report) -> Access:
        """A folder of packages that stays linked to the user's cache becomes read-only."""
        for root in _surveyed_roots(access):
            for folder in (*(await self._surveys.of(root)).venvs, *linked_node_modules(root)):
                try:
                    if access.mode(folder) == "write":
                        await self._unshare(folder)
                except OSError as error:
                    access = access.with_rules([folder], "read")
                    report(
                        f"{folder!r} is read-only, since its files are shared with a package "
                        f"cache and could not be copied: {error.strerror}."
                    )
        return access

    async def _unshare(self, folder: str) -> None:
        async with self._copying:
            if self._unshared.get(folder) != (stamp := install_stamp(folder)):
                await to_thread.run_sync(unshare, folder, abandon_on_cancel=True)
                self._unshared[folder] = stamp

    async def _entries(self, access: Access) -> list[str]:
        """The `.git`s in the writable roots, and above them, whose hooks may lie inside."""
        entries = list(access.open_git)
        for root in _surveyed_roots(access):
            entries += (await self._surveys.of(root)).git
            entries += (f"{x}/.git" for x in ancestors(root) if os.access(f"{x}/.git", os.F_OK))
        # A root such as the home also holds the hidden stores, and our copies of histories.
        shown = (x for x in dict.fromkeys(entries) if access.mode(x) != "hidden")
        return [x for x in shown if not (access.temp and is_within(x, access.temp.folder))]

    async def _protect(self, access: Access, entries: list[str]) -> tuple[Access, list[str]]:
        """Also returns the files that cannot be protected, since they do not exist."""
        users = sorted((x for x in entries if identity(x) not in self._made), key=len)[:MOST_SEALED]

        def guard(paths: list[str]) -> list[str]:
            return [x for x in paths if access.mode(x) == "write" and x not in access.rules]

        named, sealed = [], []
        for entry in entries:
            folders = git_folders(entry)
            settings = await self._settings.named_by(entry)
            for folder in guard(list(settings.hook_folders)):
                with suppress(OSError):  # A command could make it, so it must be there to seal.
                    os.makedirs(folder, exist_ok=True)
            named += guard([*settings.hook_folders, *settings.files])
            if folders and access.rules.get(folders[0]) == "write":
                named += _always_sealed(folders)
            else:
                sealed += guard([os.path.realpath(entry), *folders]) if entry in users else []
        access = access.with_rules([*sealed, *named], "read")
        # Git LFS needs a scratch folder there, even for `git status` under `read-only`.
        cwd = os.path.realpath(access.cwd)
        readable = dict.fromkeys([*entries, *(f"{x}/.git" for x in (cwd, *ancestors(cwd)))])
        stores = dict.fromkeys(f"{x}/lfs" for entry in readable for x in git_folders(entry)[:1])
        emptied = [x for x in stores if _is_plain_folder(x) and access.mode(x) == "read"]
        absent = [path for path in named if not os.path.lexists(path)]
        return access._replace(emptied=tuple(emptied), movable=access.movable.union(sealed)), absent

    async def _keep_histories(self, access: Access, unsealed: list[str]) -> None:
        entries = [*access.open_git, *(x for x in unsealed if identity(x) not in self._made)]
        folders = dict.fromkeys(folder for entry in entries for folder in git_folders(entry)[:1])
        try:
            for folder in folders:
                await to_thread.run_sync(keep_history, self._server.home, folder)
        except OSError as error:
            raise OSError(f"No copy of git's history could be kept first: {error}") from None

    async def _keep_checking(self, watch: Watch) -> None:
        while watch in self._watches:
            await anyio.sleep(CHECK_SECONDS)
            await self._check(watch)

    async def _check(self, watch: Watch) -> None:
        with anyio.CancelScope(shield=True):
            async with self._checking:
                if report := self._watches.get(watch):
                    for finding in watch.check(await self._entries(watch.access)):
                        report(finding)

    async def _claim(self, watch: Watch) -> None:
        for entry in watch.new_among(await self._entries(watch.access)):
            if (made := identity(entry)) not in self._made:
                with suppress(OSError):
                    self._made[made] = os.open(entry, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
                self._keep_made(MOST_MADE)

    def _keep_made(self, count: int) -> None:
        while len(self._made) > count:
            os.close(self._made.pop(next(iter(self._made))))


def _surveyed_roots(access: Access) -> list[str]:
    roots = {str(root) for root in access.writable_roots if access.confined}
    outermost = (root for root in roots if roots.isdisjoint(ancestors(root)))
    return sorted(filter(os.path.isdir, outermost))


def _always_sealed(folders: list[str]) -> list[str]:
    """What stays read-only in a git folder that is open to writing."""
    paths = (f"{folder}/{name}" for folder in folders for name in ("hooks", *CONFIGS))
    return [path for path in paths if os.path.exists(path) and not os.path.islink(path)]


def _is_plain_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
