"""What can be done with the worktrees that threads work in.

A worktree belongs to every thread whose `cwd` is in it. It is removed unasked only when it holds no
work and none of those threads could go on in it.
"""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio import to_thread

from app_server.client import Client
from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.config.worktrees import Place, all_places, place_of
from app_server.gate.policy import as_configured
from app_server.sandbox.access import access_for, thread_outline
from app_server.services.server import ServerServices
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import ThreadRow
from app_server.store.store import ThreadBusyError, check_id, no_rollout
from app_server.threads.loaded import LoadedThreads
from app_server.threads.overrides import within
from app_server.threads.subscribers import Subscribers
from app_server.threads.thread import LoadedThread
from app_server.threads.views import find_view
from app_server.workspace.buffers import Buffers
from app_server.workspace.checkpoints.changes import bounded
from app_server.workspace.files import Change
from app_server.workspace.paths import real_entry
from app_server.worktrees import applying, keeping, making
from app_server.worktrees.holdings import Holdings, read_holdings
from app_server.worktrees.worktree import Worktree, explained
from protocol.errors import RpcError
from protocol.policy import WorkspaceWrite
from protocol.turns import WarningNotification

log = logging.getLogger(__name__)

HOLDS_WORK = "the worktree holds work that has not been applied or kept"
_MOST_NAMED = 10


class NewWorktree(NamedTuple):
    worktree: Worktree
    settings: Settings  # For the thread that is to work in it.
    use: ExitStack


class Found(NamedTuple):
    place: Place
    thread_id: str
    is_leftover: bool
    holdings: Holdings | str  # Or else why it could not be looked through.
    rows: list[ThreadRow]
    has_child_with_work: bool


class Worktrees:
    def __init__(self, server: ServerServices, loaded: LoadedThreads) -> None:
        self._server = server
        self._loaded = loaded

    @asynccontextmanager
    async def new(self, settings: Settings, *, beside: bool = False) -> AsyncIterator[NewWorktree]:
        """A copy of the checkout at `settings.cwd`. The block makes a thread and calls `give`.

        If that checkout is itself a worktree, as a child's may be, the new one applies to it. A
        fork is made `beside` it, and applies where it does. If the block fails, nothing is left.
        """
        server, cwd = self._server, settings.cwd
        config = load_config(server, cwd, settings.config)
        include = config.worktrees.include
        with ExitStack() as use:
            with explained():
                place = await to_thread.run_sync(
                    lambda: making.locate(server.keepers, server.home, cwd, beside=beside)
                )
                making.reserve(worktree := Worktree(place, server.keepers), use)
            try:
                outer = place_of(cwd)
                top = outer.root if outer else place.checkout
                with explained():
                    await to_thread.run_sync(making.fill, worktree, server.home, top, include)
                    inside = within(place, settings, leaving=outer)
                    making.make_cwd(worktree, inside.cwd)
                    if settings.path_limits.rules or config.requirements:
                        await to_thread.run_sync(
                            _refuse_if_it_reveals, worktree, top, settings, inside, config
                        )
                yield NewWorktree(worktree, inside, use)
            except BaseException:
                with anyio.CancelScope(shield=True), suppress(RpcError, OSError):
                    await to_thread.run_sync(making.remove, worktree)
                raise

    def give(self, new: NewWorktree, thread: LoadedThread) -> None:
        worktree = new.worktree
        with explained():
            worktree.save(replace(worktree.ledger(), thread_id=thread.id))
        use = new.use.pop_all()

        async def on_close() -> None:
            thread.services.cancel()  # It may be closing because the whole server is.
            use.close()
            if thread.services.ephemeral or not self._server.store.find(thread.id):
                await self.tidy(worktree.place)

        thread.services.on_close(on_close)

    async def of(self, thread_id: str) -> Worktree:
        """A leftover is still known by the id of the thread that it was made for."""
        server = self._server
        if view := await find_view(server, self._loaded, check_id(thread_id)):
            if place := place_of(Path(view.row.cwd)):
                return Worktree(place, server.keepers)
            raise RpcError(f"thread {thread_id} has no worktree")
        for place in all_places(server.home):
            with suppress(OSError):
                if (worktree := Worktree(place, server.keepers)).ledger().thread_id == thread_id:
                    return worktree
        raise no_rollout(thread_id)

    async def all(self, cwd: Path | None = None, thread_id: str | None = None) -> list[Found]:
        """Those that have files. A leftover that holds nothing is removed instead."""
        found = []
        for place in reversed(all_places(self._server.home)):
            if cwd and place.counterpart(cwd) is None:
                continue
            worktree = Worktree(place, self._server.keepers)
            if thread_id and not self._is_of(worktree, thread_id):
                continue
            await self.tidy(place)
            if worktree.is_filled:
                with suppress(FileNotFoundError):  # Another server has just removed it.
                    found.append(await self._look_through(worktree, thread_id))
        return found

    async def changes(self, worktree: Worktree) -> tuple[list[Change | Path], list[str]]:
        """What an apply would merge, and the ignored paths that it would leave."""

        def read() -> tuple[list[Change | Path], list[str]]:
            holdings = read_holdings(worktree)
            return bounded(applying.pending_changes(worktree, holdings)), holdings.ignored

        async with worktree.locked():
            return await to_thread.run_sync(read) if worktree.is_filled else ([], [])

    async def apply(
        self,
        worktree: Worktree,
        paths: Sequence[str] | None = None,
        client: Client | None = None,
        *,
        overwrite: bool = False,
    ) -> applying.Outcome:
        """`client` is asked for its unsaved buffers, if no client that has them follows it."""
        named, server = _named(worktree.place, paths), self._server
        if overwrite and not named:
            raise RpcError("`overwrite` needs `paths`, which name the files to overwrite")
        # Applying must not plant what the sandbox would have kept out of the checkout.
        checkout = Path(worktree.place.checkout)
        access = await server.guards.protect(access_for(WorkspaceWrite(), checkout, server.home))
        async with server.checkpoints.writing() as written, self._at_rest(worktree):
            buffers = self._buffers(worktree, client)
            outcome = await applying.apply(
                worktree, server.home, buffers, named, access.can_write, overwrite=overwrite
            )
            written.update(str(change.path) for change in outcome.done)
        return outcome

    async def undo(
        self, worktree: Worktree, paths: Sequence[str] | None = None, client: Client | None = None
    ) -> applying.Outcome:
        named, server = _named(worktree.place, paths), self._server
        async with server.checkpoints.writing() as written, worktree.locked():
            buffers = self._buffers(worktree, client)
            outcome = await applying.undo(worktree, server.home, buffers, named)
            written.update(str(change.path) for change in outcome.done)
        return outcome

    async def keep(
        self, worktree: Worktree, branch: str | None = None, message: str | None = None
    ) -> keeping.Branched:
        titles = (row.name or row.preview.partition("\n")[0][:72] for row in self._rows(worktree))
        message = (message or "").strip() or next(filter(None, titles), "Keep a worktree's changes")
        async with self._at_rest(worktree):
            return await to_thread.run_sync(keeping.keep, worktree, branch, message)

    async def discard(self, worktree: Worktree, *, force: bool = False) -> None:
        """Its threads stay. The next turn of one starts from a new copy of the checkout."""
        async with worktree.locked():
            self._refuse_if_at_work(worktree)
            if not force and (work := await to_thread.run_sync(_work_in, worktree)):
                raise RpcError(f"{HOLDS_WORK}: {work}. Discard it by force to lose that.")
            if child := await to_thread.run_sync(self._child_with_work, worktree):
                raise RpcError(f"apply, keep or discard the worktree of thread {child} first")
            for thread in self._loaded_in(worktree):
                if thread.services.has_run_commands:
                    for terminal in await thread.services.terminals.running():
                        await terminal.stop()
            is_needed = self._has_thread(worktree)
            await to_thread.run_sync(making.empty if is_needed else making.remove, worktree)

    async def tidy(self, place: Place) -> bool:
        """Remove it if it holds nothing and its threads are all archived or gone.

        Returns True if its work is all that it stays for.
        """
        worktree = Worktree(place, self._server.keepers)
        try:
            if self._is_wanted(worktree):
                return False
            async with worktree.locked():
                if self._is_wanted(worktree):
                    return False
                if await to_thread.run_sync(
                    lambda: _work_in(worktree) or self._child_with_work(worktree)
                ):
                    return True
                if not self._rows(worktree):
                    await to_thread.run_sync(making.remove, worktree)
                elif worktree.is_filled:
                    await to_thread.run_sync(making.empty, worktree)
        except (RpcError, OSError) as error:
            log.warning("the worktree %s was left as it is: %s", place.root, error)
            return worktree.is_filled
        return False

    async def leave(self, place: Place, thread_id: str) -> None:
        """A thread that worked there has been archived or deleted."""
        if await self.tidy(place):
            message = (
                f"The worktree {place.root} stays, since it holds work that has not been applied "
                f"or kept. The id {thread_id} still names it."
            )
            self._server.broadcast(WarningNotification(message=message))

    async def _look_through(self, worktree: Worktree, asked_for: str | None) -> Found:
        thread_id, rows = asked_for or worktree.ledger().thread_id, self._rows(worktree)
        if rows and all(row.id != thread_id for row in rows):
            thread_id = rows[0].id
        holdings: Holdings | str
        child = None
        try:
            async with worktree.locked():
                holdings = await to_thread.run_sync(read_holdings, worktree)
                child = await to_thread.run_sync(self._child_with_work, worktree)
        except RpcError as error:
            holdings = str(error)
        is_leftover = not self._has_thread(worktree)
        return Found(worktree.place, thread_id, is_leftover, holdings, rows, bool(child))

    @asynccontextmanager
    async def _at_rest(self, worktree: Worktree) -> AsyncIterator[None]:
        async with worktree.locked():
            self._refuse_if_at_work(worktree)
            if not worktree.is_filled:
                raise RpcError("the worktree has been removed, and holds nothing")
            yield

    def _refuse_if_at_work(self, worktree: Worktree) -> None:
        loaded, rows = self._loaded_in(worktree), self._rows(worktree)
        for thread in loaded:
            if thread.active:
                raise RpcError(f"turn {thread.active.id} is still running; interrupt it first")
        for row in rows:
            if self._server.store.claims.held_elsewhere(row.key):
                raise ThreadBusyError(row.id)
        # Only the server that has an ephemeral thread can tell whether it is at work.
        if not (loaded or rows) and worktree.is_in_use:
            raise ThreadBusyError(worktree.ledger().thread_id)

    def _buffers(self, worktree: Worktree, client: Client | None) -> Buffers:
        for thread in self._loaded_in(worktree):
            if "buffers" in thread.subscribers.extensions:
                return thread.services.buffers
        thread_id = worktree.ledger().thread_id
        audience = Subscribers(thread_id, lambda: None)
        audience.clients += [client] if client else []
        return Buffers(thread_id, audience)

    def _child_with_work(self, worktree: Worktree) -> str | None:
        """The id of a thread whose own worktree has yet to be applied to this one. It blocks."""
        places = (x for x in all_places(self._server.home) if x.checkout == worktree.place.root)
        children = (Worktree(place, self._server.keepers) for place in places)
        return next((child.ledger().thread_id for child in children if _work_in(child)), None)

    def _is_of(self, worktree: Worktree, thread_id: str) -> bool:
        with suppress(OSError):  # Another server may have just removed it.
            if worktree.ledger().thread_id == thread_id:
                return True
        return any(row.id == thread_id for row in self._rows(worktree))

    def _is_wanted(self, worktree: Worktree) -> bool:
        is_open = bool(self._loaded_in(worktree)) or worktree.is_in_use
        return is_open or any(not row.archived for row in self._rows(worktree))

    def _has_thread(self, worktree: Worktree) -> bool:
        return bool(self._rows(worktree)) or self._is_wanted(worktree)

    def _rows(self, worktree: Worktree) -> list[ThreadRow]:
        return catalog.all_within(self._server.store.database, worktree.place.root)

    def _loaded_in(self, worktree: Worktree) -> list[LoadedThread]:
        return [x for x in self._loaded.all() if x.settings.cwd.is_relative_to(worktree.root)]


def _refuse_if_it_reveals(
    worktree: Worktree, top: str, outside: Settings, inside: Settings, config: Config
) -> None:
    """A worktree shows all of the checkout at `top`, and a profile may show less. It blocks."""
    there, here = (
        as_configured(thread_outline(x), config, x.permission_profile) for x in (outside, inside)
    )
    for name in worktree.start().files:
        if there.mode(f"{top}/{name}") == "hidden" != here.mode(f"{worktree.root}/{name}"):
            raise RpcError("A worktree would show files that you may not read. Start without one.")


def _work_in(worktree: Worktree) -> str:
    """What removing it would lose, in words. Empty if nothing. It blocks."""
    if not worktree.is_filled:
        return "files that were put there after its removal" * making.has_stray_files(worktree)
    holdings = read_holdings(worktree)
    parts = (paths := holdings.unsaved)[:_MOST_NAMED]
    parts += [f"{len(paths) - _MOST_NAMED} more files"] * (len(paths) > _MOST_NAMED)
    parts += [f"{holdings.commits} commit(s) on no branch"] * bool(holdings.commits)
    return ", ".join(parts)


def _named(place: Place, paths: Sequence[str] | None) -> set[str] | None:
    """From the top folder. Each may be given in the worktree or in the checkout."""
    named = set()
    for path in paths or ():
        real = Path(place.checkout) if path == place.shown else real_entry(Path(path))
        if (relative := place.relative(real)) is None:
            raise RpcError(f"{path} is neither in the worktree nor in {place.shown}")
        named.add(str(relative))
    return None if paths is None or "." in named else named
