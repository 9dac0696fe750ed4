"""Listing, undoing and redoing what a thread's turns did to files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from anyio import from_thread, to_thread

from app_server.config.load import load_config
from app_server.config.trust import project_root
from app_server.config.worktrees import place_of
from app_server.services.server import ServerServices
from app_server.store.log import Log
from app_server.store.store import check_id, no_rollout
from app_server.threads.loaded import LoadedThreads
from app_server.threads.rewinding import REDONE, UNDONE
from app_server.threads.views import find_view
from app_server.workspace.checkpoints import changes
from app_server.workspace.checkpoints.changes import ACCEPTED, Listed
from app_server.workspace.checkpoints.plan import is_only_a_folder, plan_restore
from app_server.workspace.checkpoints.record import NOTHING_TO_DO, Step, is_among
from app_server.workspace.checkpoints.repository import CheckpointError, Saved, Session
from app_server.workspace.checkpoints.restore import Order, Outcome, restore
from app_server.workspace.files import Change
from app_server.workspace.paths import ClientPaths
from protocol.errors import INTERNAL_ERROR, RpcError

_MAX_NAMED = 50


class Undo:
    def __init__(self, server: ServerServices, loaded: LoadedThreads) -> None:
        self._server = server
        self._loaded = loaded

    async def turn_changes(self, thread_id: str, turn_id: str) -> Listed:
        """This only reads, so it leaves the thread with whichever server has it."""
        log = await self._log_of(thread_id)
        with _explained():
            await self._turns_from(thread_id, log, turn_id)
            return await changes.turn_changes(self._server.checkpoints, turn_id)

    async def thread_changes(self, thread_id: str, *, include_accepted: bool) -> Listed:
        log = await self._log_of(thread_id)
        with _explained():
            turn_ids = await self._turn_ids(thread_id, log)
            return await changes.thread_changes(
                self._server.checkpoints, thread_id, turn_ids, include_accepted=include_accepted
            )

    async def accept(
        self, thread_id: str, whole: set[str], texts: Mapping[str, str | None]
    ) -> None:
        async with self._loaded.borrowed(thread_id) as thread:
            with _explained():
                turn_ids = await self._turn_ids(thread_id, thread.log)
                await changes.accept(thread.services.checkpoints, thread_id, turn_ids, whole, texts)

    async def restore(self, thread_id: str, order: Order) -> Outcome:
        """Undo or redo the order's turn, and tell the model. If `whole`, all later turns too.

        An order that names no turn begins at the thread's first.
        """
        async with self._loaded.borrowed(thread_id) as thread:
            with _explained():
                first = order.turn_ids[0] if order.turn_ids else None
                onward = await self._turns_from(thread_id, thread.log, first)
                order = replace(order, turn_ids=onward) if order.whole else order
                if thread.active and thread.active.id in order.turn_ids and not order.preview:
                    raise RpcError(f"turn {thread.active.id} is still running; interrupt it first")
                if self._has_lost_its_worktree(thread.settings.cwd):
                    if not order.preview:
                        raise RpcError("the thread's worktree has been removed, with its files")
                    order = replace(order, turn_ids=[])
                outcome = await restore(self._server.checkpoints, thread.services.buffers, order)
            if outcome.restored:
                names = list(map(ClientPaths(thread.settings.cwd).relative, outcome.restored))
                thread.conversation.tell(_notice(REDONE if order.redo else UNDONE, names))
        return outcome

    async def latest_turn(
        self, cwd: Path, paths: set[str] | None, *, redo: bool
    ) -> tuple[str, str]:
        """The ids of the thread and the turn that are next to undo, or redo, in this project."""
        config, checkpoints = load_config(self._server, cwd), self._server.checkpoints
        root, repository = project_root(config, cwd), checkpoints.repository

        def place_in_log(turn: Saved) -> int | None:
            """None for a turn of another project."""
            store = self._server.store
            row = store.find(turn.thread_id)
            if row is None or project_root(config, Path(row.cwd)) != root:
                return None
            return Log(store.database, row.key).arrival_of(turn.turn_id)

        def ranked(session: Session) -> Iterator[tuple[int, int, Saved]]:
            for turn in repository.turns():
                with suppress(CheckpointError):
                    summary, place = session.summary(turn.commit), None
                    if not turn.turn_id.startswith(ACCEPTED):
                        place = from_thread.run_sync(place_in_log, turn)
                    if place is not None:
                        yield summary.saved if redo else summary.order, place, turn

        def search() -> Saved | None:
            with repository.held(), repository.session() as session:
                turns = _latest_first(list(ranked(session)))
                is_due = _can_be_redone if redo else _can_be_undone
                return next((turn for turn in turns if is_due(turn, paths, session)), None)

        with _explained():
            await checkpoints.bring_up_to_date()
            found = await to_thread.run_sync(search) if repository.git_dir.exists() else None
        if found is None:
            where = ", ".join(sorted(paths)) if paths else root
            raise RpcError(f"nothing to {'redo' if redo else 'undo'} in {where}")
        return found.thread_id, found.turn_id

    def _has_lost_its_worktree(self, cwd: Path) -> bool:
        if (place := place_of(cwd)) is None:
            return False
        from app_server.worktrees.worktree import Worktree

        return not Worktree(place, self._server.keepers).is_filled

    async def _log_of(self, thread_id: str) -> Log:
        view = await find_view(self._server, self._loaded, check_id(thread_id, "session"))
        if view is None:
            raise no_rollout(thread_id)
        return view.log

    async def _turns_from(self, thread_id: str, log: Log, turn_id: str | None) -> list[str]:
        turn_ids = await self._turn_ids(thread_id, log)
        if turn_id is None:
            return turn_ids
        if turn_id not in turn_ids:
            raise RpcError(f"turn not found: {turn_id}")
        return turn_ids[turn_ids.index(turn_id) :]

    async def _turn_ids(self, thread_id: str, log: Log) -> list[str]:
        """In the order in which they ran, with those that a revert dropped."""
        repository = self._server.checkpoints.repository

        def recorded() -> list[str]:
            with repository.held():
                turn_ids = (turn.turn_id for turn in repository.turns(thread_id))
                return [each for each in turn_ids if not each.startswith(ACCEPTED)]

        logged = [entry.turn for entry in log.read("turn", "dropped") if entry.turn]
        # An early version left no trace in the log of the turns that it dropped.
        for turn_id in sorted(set(await to_thread.run_sync(recorded)) - set(logged)):
            logged.insert(sum(other < turn_id for other in logged), turn_id)
        return logged


def _latest_first(ranked: list[tuple[int, int, Saved]]) -> list[Saved]:
    """By the repository's count and then the place in the log.

    A checkpoint of the first format has no count, and if its turn was reverted no place either.
    Then it follows the turn whose id comes before its own.
    """
    keyed, previous = [], 0
    for count, place, turn in sorted(ranked, key=lambda each: each[2].turn_id):
        previous = place or previous
        keyed.append((count, previous, turn.turn_id, turn))
    return [turn for *_, turn in sorted(keyed, reverse=True)]


def _can_be_undone(turn: Saved, paths: set[str] | None, session: Session) -> bool:
    """A turn with nothing but changes that stay is offered once, so that the user hears of them."""
    record = session.record(turn.commit)
    plan = plan_restore([record], paths, {}, session, redo=False)
    left = plan.skipped or plan.doubtful or plan.only_copies
    standing = plan.changes.keys() | plan.conflicts
    # A missing file may live on under a name of the user's, who would then mean this turn.
    if standing - record.undone.keys() or plan.missing or (left and not record.tried):
        return True
    if left and paths and not record.steps.keys() <= record.undone.keys():
        return True
    # Something such as `git stash pop` has brought back what was undone.
    returned = {
        x for x in standing if _has_returned(record.undone[x], plan.changes.get(x), session)
    }
    if not returned:
        return False
    # But undoing an earlier turn leads to the same text, if this one had reversed that.
    saved = session.summary(turn.commit).saved
    for other in session.saved_after(saved, but=[record]):
        for path in returned & other.undone.keys() if other.order < record.order else ():
            change, undo = plan.changes.get(path), other.undone[path]
            if undo != NOTHING_TO_DO and not (
                change and change.before != session.content(undo.after)
            ):
                returned.remove(path)
    return bool(returned)


def _has_returned(undo: Step, change: Change | None, session: Session) -> bool:
    """One hunk that the user has typed again is not enough, and nor is a folder."""
    if change and is_only_a_folder(change):
        return False
    return undo == NOTHING_TO_DO or bool(change and change.before == session.content(undo.before))


def _can_be_redone(turn: Saved, paths: set[str] | None, session: Session) -> bool:
    return any(is_among(path, paths) for path in session.record(turn.commit).undone)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (CheckpointError, OSError) as error:
        raise RpcError(f"checkpoints cannot be used: {error}", INTERNAL_ERROR) from None


def _notice(opening: str, names: list[str]) -> str:
    listed = json.dumps(names[:_MAX_NAMED], ensure_ascii=False)
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    advice = "Read a file again before you rely on it, and do not reverse this unasked."
    return f"{opening}: {listed}{more}. {advice}\n</user_action>"
