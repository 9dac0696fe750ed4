"""What can be done with a thread. Handlers and the command line reach threads only through this.

A use case takes the thread's claim for as long as it writes. None waits after its last effect, so
its caller's reply comes before whatever it set in motion.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread

from app_server.agent.history import Record
from app_server.agent.loop import run_compaction
from app_server.agent.submission import Submission, read_submission
from app_server.agent.trimming import made_valid
from app_server.config.schema import Config
from app_server.config.worktrees import place_of
from app_server.ids import new_id
from app_server.model.parsing import parse_item
from app_server.rpc.queues import Queues
from app_server.sandbox.temp import TempFolders
from app_server.services.server import ServerServices
from app_server.services.team import Team
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.log import Log
from app_server.store.store import check_id, no_rollout
from app_server.store.timeline import Timeline
from app_server.threads.active_turn import ActiveTurn, TurnOptions
from app_server.threads.git_info import note_git_info
from app_server.threads.loaded import ForkSource, LoadedThreads, archived, stored_settings
from app_server.threads.overrides import with_provider, with_thread_overrides, with_turn_overrides
from app_server.threads.shown_settings import settings_updated
from app_server.threads.thread import NO_OPTIONS, LoadedThread
from app_server.threads.views import View, find_view, view_of
from app_server.tools.toolset import toolset_for
from app_server.workspace import checkpoints
from protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, RpcError
from protocol.inputs import TextInput
from protocol.items import UserMessageItem
from protocol.threads import (
    ThreadForkParams,
    ThreadInjectItemsParams,
    ThreadResumeParams,
    ThreadRevertedNotification,
    ThreadSettingsUpdateParams,
    ThreadStartParams,
)
from protocol.turns import ReviewTarget, Turn, TurnError, TurnStartParams, TurnSteerParams

if TYPE_CHECKING:
    from app_server.threads.goals import Goals
    from app_server.threads.listing import Listing
    from app_server.threads.undo import Undo
    from app_server.threads.worktrees import Worktrees


class Threads:
    def __init__(self, server: ServerServices, queues: Queues) -> None:
        self._server = server
        self._queues = queues
        self.loaded = LoadedThreads(
            server,
            queues,
            self._new_team,
            lambda thread: self.goals.pursue(thread),
            self._pass_on_settings,
        )

    @cached_property
    def goals(self) -> "Goals":
        from app_server.threads.goals import Goals

        return Goals(self._server, self.loaded, self._queues)

    @cached_property
    def listing(self) -> "Listing":
        from app_server.threads.listing import Listing

        return Listing(self._server, self.loaded)

    @cached_property
    def undo(self) -> "Undo":
        from app_server.threads.undo import Undo

        return Undo(self._server, self.loaded)

    @cached_property
    def worktrees(self) -> "Worktrees":
        from app_server.threads.worktrees import Worktrees

        return Worktrees(self._server, self.loaded)

    async def view(self, thread_id: str) -> View:
        if view := await find_view(self._server, self.loaded, check_id(thread_id)):
            return view
        raise RpcError(f"thread not loaded: {thread_id}")

    # Opening a thread. If the block fails, a thread that was loaded for it is unloaded again.

    @asynccontextmanager
    async def start(self, params: ThreadStartParams) -> AsyncIterator[LoadedThread]:
        settings = await with_thread_overrides(self._server, None, params)
        if params.dynamic_tools:
            settings = settings.model_copy(update={"dynamic_tools": params.dynamic_tools})
            toolset_for(settings, Config())  # It refuses a name that is reserved.
        async with self._created(settings, params) as thread:
            yield thread

    @asynccontextmanager
    async def resume(self, params: ThreadResumeParams) -> AsyncIterator[LoadedThread]:
        view = await self._resumable(params.thread_id)
        if not view.loaded:  # A request that is refused must not take it from another server.
            await with_thread_overrides(self._server, stored_settings(view.log), params)
        async with self.loaded.claimed(params.thread_id) as thread:
            settings = await with_thread_overrides(self._server, thread.settings, params)
            await thread.change_settings(self._within_parents(thread, settings))
            await thread.log.database.caught_up()
            yield thread

    @asynccontextmanager
    async def fork(self, params: ThreadForkParams) -> AsyncIterator[LoadedThread]:
        origin = await self._resumable(params.thread_id)
        source = ForkSource(origin.row, origin.log, _fork_point(origin, params))
        stored = origin.loaded.settings if origin.loaded else stored_settings(origin.log)
        settings = await with_thread_overrides(self._server, stored, params)
        async with self._created(settings, params, source) as fork:
            if params.defer_goal_continuation:
                self.goals.carry_over(origin, fork)
            yield fork

    # Turns.

    async def submit(self, params: TurnStartParams) -> str:
        """Start a turn, or steer the active one. Returns its id."""
        async with self._open(params.thread_id) as thread:
            settings = with_turn_overrides(self._server, thread.settings, params)
            settings = self._within_parents(thread, settings)
            submission = await read_submission(self._server, settings, params, params.tool_output)
            options = TurnOptions(params.output_schema, params.service_tier_for_turn)
            is_first = not (thread.services.ephemeral or thread.row.listed)
            check = partial(_check_steerable, code=INTERNAL_ERROR)
            turn = await thread.submit(settings, submission, options, check)
            if is_first:
                thread.services.spawn(note_git_info, thread)
            return turn.id

    async def steer(self, params: TurnSteerParams) -> str:
        def check(active: ActiveTurn | None) -> None:
            if active is None or active.is_ending:
                raise RpcError("no active turn to steer")
            if active.id != (expected := params.expected_turn_id):
                raise RpcError(f"expected active turn id `{expected}` but found `{active.id}`")
            _check_steerable(active, INVALID_REQUEST)

        thread = self._with_turn(params.thread_id, "steer")
        check(thread.active)
        if not params.input:
            raise RpcError("input must not be empty")
        with thread.claim.kept():
            submission = await read_submission(self._server, thread.settings, params)
            return (await thread.submit(thread.settings, submission, NO_OPTIONS, check)).id

    def interrupt(self, thread_id: str, turn_id: str) -> None:
        """A client that does not know the turn's id yet sends an empty one."""
        active = self._with_turn(thread_id, "interrupt").active
        assert active
        if turn_id not in (active.id, ""):
            raise RpcError(f"expected active turn id {turn_id} but found {active.id}")
        active.scope.interrupt()

    async def compact(self, thread_id: str) -> None:
        """Like a code review, this takes the place of the turn in progress."""
        async with self._open(thread_id) as thread:
            await thread.stop()
            await thread.run_job("compact", run_compaction)

    async def review_code(self, thread_id: str, target: ReviewTarget) -> Turn:
        from app_server.agent.code_review import describe, run_code_review

        subject, request = describe(target)
        item = UserMessageItem(id=new_id(), content=[TextInput(text=request)])
        job = partial(run_code_review, subject=subject, request=request)
        async with self._open(thread_id) as thread:
            await thread.stop()
            is_first = not (thread.services.ephemeral or thread.row.listed)
            turn = await thread.run_job("review", job, Submission([item], []))
            if is_first:
                thread.services.spawn(note_git_info, thread)
        shown = UserMessageItem(id=item.id, content=[TextInput(text=subject)])
        return Turn(id=turn.id, items=[shown])

    async def run_user_command(self, thread_id: str, script: str, seconds: float) -> None:
        from app_server.agent.user_command import run_user_command

        async with self._open(thread_id) as thread:
            if not script:
                raise RpcError("command must not be empty")
            await thread.run_job("shell", partial(run_user_command, script=script, timeout=seconds))

    # Changing a thread.

    async def update_settings(self, params: ThreadSettingsUpdateParams) -> None:
        async with self._open(params.thread_id) as thread:
            settings = with_turn_overrides(self._server, thread.settings, params)
            if "service_tier" in params.model_fields_set:  # Here null clears it.
                settings = settings.model_copy(update={"service_tier": params.service_tier})
            settings = self._within_parents(thread, settings)
            if settings != thread.settings:
                await thread.change_settings(settings)
                thread.announce(settings_updated(thread.id, settings))

    async def move(self, thread_id: str, provider: str, model: str | None) -> Settings:
        """To another provider. A turn that is running goes there with its next request."""
        async with self._open(thread_id) as thread:
            settings = await with_provider(self._server, thread.settings, provider, model)
            if settings != thread.settings:
                await thread.change_settings(settings)
                thread.announce(settings_updated(thread.id, settings))
            return settings

    async def inject(self, params: ThreadInjectItemsParams) -> None:
        async with self._open(params.thread_id) as thread:
            await thread.inject(_injected(params, thread.settings.provider))

    async def revert(self, thread_id: str, before_turn_id: str) -> View:
        """The file changes of the turns that are dropped can still be undone."""
        async with self._open(thread_id) as thread:
            Timeline(thread.log).position_of(before_turn_id)  # A wrong id must not stop the turn.
            await thread.stop()
            await thread.revert(before_turn_id)
            thread.announce(ThreadRevertedNotification(thread_id=thread_id))
            return view_of(thread)

    async def archive(self, thread_id: str) -> None:
        await self.listing.archive(thread_id)
        store = self._server.store
        for row in reversed(
            [store.existing(thread_id), *catalog.descendants(store.database, thread_id)]
        ):
            await self._leave_worktree(row)

    async def delete(self, thread_id: str) -> None:
        """Its checkpoints go with it, but for those of turns that a fork still has."""
        view = await find_view(self._server, self.loaded, check_id(thread_id))
        if view is None:
            raise no_rollout(thread_id)
        if view.loaded and (view.loaded.services.ephemeral or not view.row.listed):
            await self.loaded.unload(view.loaded)
            return
        database = view.log.database
        async with self.loaded.taken_out(thread_id) as row:
            for child in reversed(catalog.descendants(database, thread_id)):
                await self.delete(child.id)
            # It is gone from here on. If we die midway, a later start sweeps up the rest.
            async with database.transaction():
                catalog.update(database, row.key, listed=False)
            await Log(database, row.key).erase()
            catalog.remove(database, row.key)
        await to_thread.run_sync(TempFolders(self._server.home, thread_id, mounted=False).remove)
        if (self._server.home.private / checkpoints.FOLDER).exists():
            heir_of = partial(catalog.fork_with_turn, database)
            was_last = not catalog.any_in_folder(database, row.cwd)
            await self._server.checkpoints.forget(thread_id, heir_of, was_last=was_last)
        await self._leave_worktree(row)

    @asynccontextmanager
    async def _created(
        self,
        settings: Settings,
        params: ThreadStartParams | ThreadForkParams,
        source: ForkSource | None = None,
    ) -> AsyncIterator[LoadedThread]:
        create = partial(self.loaded.created, ephemeral=bool(params.ephemeral), source=source)
        if params.treadle and params.treadle.worktree:
            worktrees = self.worktrees
            async with worktrees.new(settings, beside=True) as new, create(new.settings) as thread:
                worktrees.give(new, thread)
                yield thread
        else:
            async with create(settings) as thread:
                yield thread

    async def _leave_worktree(self, row: catalog.ThreadRow) -> None:
        is_a_guest = (lineage := row.read_lineage()) and not lineage.worktree
        if not is_a_guest and (place := place_of(Path(row.cwd))):
            await self.worktrees.leave(place, row.id)

    def _new_team(self, thread: LoadedThread) -> Team:
        from app_server.threads.agents.team import ThreadTeam

        return ThreadTeam(thread, self.loaded, self._queues)

    def _pass_on_settings(self, thread: LoadedThread) -> None:
        if any(each.services.lineage for each in self.loaded.all()):
            from app_server.threads.agents.inheritance import pass_on_settings

            pass_on_settings(self.loaded, thread)

    def _within_parents(self, thread: LoadedThread, settings: Settings) -> Settings:
        """A client may use a sub-agent directly, but cannot give it rights of its own."""
        if thread.services.lineage is None:
            return settings
        from app_server.threads.agents.inheritance import chosen_by_client

        return chosen_by_client(self.loaded, thread, settings)

    @asynccontextmanager
    async def _open(self, thread_id: str) -> AsyncIterator[LoadedThread]:
        """A thread that some client has started or resumed here, and its claim."""
        await self.loaded.current(thread_id)  # Another server may have taken it just now.
        if not self.loaded.is_open(thread_id):
            raise RpcError(f"thread not found: {check_id(thread_id)}")
        async with self.loaded.claimed(thread_id) as thread:
            yield thread

    def _with_turn(self, thread_id: str, verb: str) -> LoadedThread:
        if not self.loaded.is_open(thread_id):
            raise RpcError(f"thread not found: {check_id(thread_id)}")
        thread = self.loaded.find(thread_id)
        if thread is None or thread.active is None:
            raise RpcError(f"no active turn to {verb}")
        return thread

    async def _resumable(self, thread_id: str) -> View:
        view = await find_view(self._server, self.loaded, check_id(thread_id, "session"))
        if view is None or not view.row.listed:
            raise no_rollout(thread_id)
        if view.row.archived:
            raise archived(thread_id)
        return view


def _check_steerable(active: ActiveTurn | None, code: int) -> None:
    if active and not active.steerable:
        error = TurnError(
            message=f"cannot steer a {active.kind} turn",
            codex_error_info={"activeTurnNotSteerable": {"turnKind": active.kind}},
        )
        raise RpcError(error.message, code, error.model_dump())


def _fork_point(origin: View, params: ThreadForkParams) -> int:
    timeline = origin.timeline
    if params.last_turn_id and params.before_turn_id:
        raise RpcError("lastTurnId cannot be combined with beforeTurnId")
    if params.before_turn_id:
        return timeline.position_of(params.before_turn_id)
    return timeline.position_after(params.last_turn_id) if params.last_turn_id else origin.log.end()


def _injected(params: ThreadInjectItemsParams, provider: str) -> list[Record]:
    if not params.items:
        raise RpcError("items must not be empty")
    records = []
    for index, raw in enumerate(params.items):
        try:
            records.append(Record(item=parse_item(raw, provider)))
        except ValueError as error:
            raise RpcError(f"items[{index}] is not a valid response item: {error}") from None
    valid = made_valid(records)
    kept = set(map(id, valid))
    if lost := [index for index, record in enumerate(records) if id(record) not in kept]:
        raise RpcError(f"items[{lost[0]}] lacks the item that it belongs with")
    return valid
