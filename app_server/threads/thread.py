"""A loaded thread: its settings, its subscribers, and at most one active turn.

Each change is stored first, in one transaction, and made in memory only if that succeeds. Whoever
calls a method that stores anything must hold the thread's claim.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Literal

import anyio

from app_server.agent.conversation import Conversation, Held
from app_server.agent.history import Record
from app_server.agent.loop import run_turn
from app_server.agent.prompts import prompt
from app_server.agent.submission import Submission, masked
from app_server.agent.turn import TurnSpec
from app_server.client import Client
from app_server.config.limits import within_limits
from app_server.config.load import ConfigError, load_config, load_layers
from app_server.config.schema import Config
from app_server.config.worktrees import place_of
from app_server.ids import now_ms
from app_server.sandbox.access import thread_access
from app_server.services.server import ServerServices
from app_server.services.thread import ThreadServices
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import PREVIEW_CHARACTERS, ThreadRow
from app_server.store.database import StoreError
from app_server.store.log import Log
from app_server.store.store import no_rollout
from app_server.store.timeline import Timeline, text_of
from app_server.threads.active_turn import ActiveTurn, Job, TurnKind, TurnOptions, note_interruption
from app_server.threads.agent_states import note_cut_agents
from app_server.threads.claim import Claim
from app_server.threads.rewinding import rewind
from app_server.threads.shown_settings import settings_updated
from app_server.threads.subscribers import Subscribers
from app_server.tools.toolset import toolset_for
from protocol.base import Wire
from protocol.threads import (
    ActiveStatus,
    InactiveStatus,
    ThreadStatus,
    ThreadStatusChangedNotification,
)
from protocol.turns import Turn, WarningNotification

NOTHING = Submission([], [])
NO_OPTIONS = TurnOptions()
UNCHECKED = "The model has not been sent your message: the turn ended before a hook had checked it."


class LoadedThread:
    def __init__(
        self,
        server: ServerServices,
        thread_id: str,
        log: Log,
        claim: Claim,
        settings: Settings,
        on_change: Callable[["LoadedThread"], None],
    ) -> None:
        """Call this in a transaction. `on_change` is told when subscribers come and go."""
        self.id = thread_id
        self.log = log
        self.claim = claim
        self.settings = settings
        self.subscribers = Subscribers(thread_id, self._changed)
        self.services = ThreadServices(server, thread_id, log, self.subscribers, claim.kept)
        self.services.lineage = self.row.read_lineage()
        self.conversation = Conversation(log)
        self.active: ActiveTurn | None = None
        # The thread that has this one open as a sub-agent. It keeps this one in memory.
        self.parent: LoadedThread | None = None
        self.closed = anyio.Event()
        self.pursue_goal: Callable[[], None] = lambda: None  # Set by whoever runs the thread.
        self.pass_on_settings: Callable[[], None] = lambda: None  # To its sub-agents. Likewise.
        self._server = server
        self._on_change = on_change
        self._failed = False
        self._published = self.status
        if (timeline := Timeline(log)).end_cut_turn():
            note_interruption(self.conversation, timeline.cut_answer())
            note_cut_agents(thread_id, self.conversation)
        claim.sign()

    @property
    def status(self) -> ThreadStatus:
        if self.active:
            return ActiveStatus(active_flags=self.subscribers.waiting)
        return InactiveStatus(type="systemError" if self._failed else "idle")

    @property
    def is_at_work(self) -> bool:
        """An item that is open outside a turn is a background terminal."""
        return self.active is not None or bool(self.services.items.in_progress())

    @property
    def row(self) -> ThreadRow:
        if row := catalog.find(self.log.database, self.id):
            return row
        raise no_rollout(self.id)

    @property
    def watchers(self) -> list[Callable[[Wire], None]]:
        """Who is told of its status. A client could take a sub-agent's for its own thread's."""
        if self.services.lineage:
            return [client.emit for client in self.subscribers.clients]
        return self._server.listeners

    def config(self, settings: Settings | None = None) -> Config:
        settings = settings or self.settings
        return load_config(self._server, settings.cwd, settings.config)

    def subscribe(self, client: Client) -> None:
        """Tell a client how the thread stands, and from now on all that happens in it."""
        layers = load_layers(self._server, self.settings.cwd, self.settings.config)
        usage = self.conversation.usage
        if usage.turn_id:
            client.emit(usage.notification(self.id, usage.turn_id))
        # An editor that knows our extensions asks the user about a project's content itself.
        asks = client.extensions & {"buffers", "review", "undo"}
        asked = {x.how_to_accept for x in layers.contents if x.digest and asks}
        for warning in layers.warnings:
            if warning not in asked:
                client.emit(WarningNotification(thread_id=self.id, message=warning))
        self.subscribers.add(client)
        if layers.config.mcp_servers:
            self.services.mcp_servers.follow(layers.config, self.settings)

    def announce(self, notification: Wire) -> None:
        """Tell the subscribers once the caller next waits, which is after its reply."""

        async def emit() -> None:
            self.subscribers.emit(notification)

        self.services.spawn(emit)

    async def change_settings(self, settings: Settings) -> None:
        if settings != self.settings:
            config = self.config(settings)
            async with self.log.database.transaction():
                self._store_settings(settings)
            self._adopt(settings, config)

    def impose(self, settings: Settings) -> None:
        """As `change_settings`, for a change that cannot wait for the store's lock."""
        if settings != self.settings:
            config = self.config(settings)
            self._store_settings(settings)
            self._adopt(settings, config)

    async def submit(
        self,
        settings: Settings,
        submission: Submission,
        options: TurnOptions,
        check_active: Callable[[ActiveTurn | None], None],
    ) -> ActiveTurn:
        """Give input to the active turn, or else to a new one. `check_active` may refuse."""
        config, changed = self.config(settings), settings != self.settings
        await self._have_files(settings, config)
        texts = filter(None, map(text_of, submission.items))
        masks = await self.services.secrets.look_for(texts, settings, config)
        submission = submission._replace(records=masked(submission.records, masks))
        async with self._between_turn_ends():
            check_active(active := self.active)
            if changed:
                self._store_settings(settings)
            turn = active or self._store_turn("regular", settings, config, options)
            held = _needs_checking(submission, config)
            shows = self._store_message(turn, NOTHING if held else submission)
        if held:
            self._hold(turn, submission)
        if changed:
            self.announce(settings_updated(self.id, settings))
        if active:
            active.options = options.over(active.options)
        self._adopt(settings, config)
        self.conversation.inbox.expect_answer(shows)
        if not active:
            self._launch(turn, run_turn)
        return turn

    async def run_job(
        self, kind: TurnKind, job: Job, submission: Submission = NOTHING
    ) -> ActiveTurn:
        """Run a job in a turn of its own, or beside the active turn's if there is one."""
        config = self.config()
        await self._have_files(self.settings, config)
        async with self._between_turn_ends():
            if self.active:
                self.active.run_user_job(job)
                return self.active
            turn = self._store_turn(kind, self.settings, config, NO_OPTIONS)
            shows = self._store_input(turn, submission)
        self.conversation.inbox.expect_answer(shows)
        self._launch(turn, job)
        return turn

    async def stop(self) -> None:
        if self.active:
            self.active.is_replaced = not self.active.scope.interrupted
            self.active.scope.interrupt()
            await self.active.ended.wait()

    async def inject(self, records: list[Record]) -> None:
        masks = await self.services.secrets.glance(self.settings, self.config())
        async with self.log.database.transaction():
            self.conversation.inbox.store(masked(records, masks))
            catalog.update(self.log.database, self.log.key, listed=True)

    async def revert(self, before_turn_id: str) -> None:
        """Forget a turn and all after it. The settings stay as they are now."""
        assert self.active is None
        log = self.log
        async with log.database.transaction():
            opened = log.latest("opened")
            rewind(log, cut := Timeline(log).position_of(before_turn_id))
            if opened and opened.position >= cut:
                self.claim.sign()
            self._store_settings(self.settings)
            emptied = {} if log.latest("turn") else {"preview": ""}
            catalog.update(log.database, log.key, updated_ms=now_ms(), **emptied)
            if self.services.has_goal:
                self.services.goal_tracker.hold()
        self.conversation = Conversation(log)

    async def _have_files(self, settings: Settings, config: Config) -> None:
        """A worktree that has been discarded, or cleaned up, is made again for the next turn."""
        if not self.active and (place := place_of(settings.cwd)):
            from app_server.worktrees.making import fill_again
            from app_server.worktrees.worktree import Worktree

            worktree, home = Worktree(place, self._server.keepers), self._server.home
            if await fill_again(worktree, home, settings.cwd, config.worktrees.include):
                self.conversation.tell(prompt("new_worktree"))

    @asynccontextmanager
    async def _between_turn_ends(self) -> AsyncIterator[None]:
        """A transaction, in which the thread has no turn or one that can take more work."""
        while True:
            async with self.log.database.transaction():
                if not ((active := self.active) and active.is_ending):
                    yield
                    return
            await active.ended.wait()

    def _spec(self, settings: Settings, config: Config, options: TurnOptions) -> TurnSpec:
        if options.service_tier:
            settings = settings.model_copy(update={"service_tier": options.service_tier})
        settings = within_limits(settings, config)  # The limits may be newer than the settings.
        if config.hook_sources:
            from app_server.hooks.catalog import catalog_of

            # Such a hook may be a guard, so no turn goes ahead without it.
            if faults := catalog_of(config.hook_sources).managed_faults:
                raise ConfigError(faults[0])
        toolset = toolset_for(settings, config)
        if lineage := self.services.lineage:
            toolset = toolset.for_sub_agent(lineage, config)
        return TurnSpec(settings, config, self.conversation, toolset, options.output_schema)

    def _store_settings(self, settings: Settings) -> None:
        self.log.append("settings", settings.to_json())
        columns = {"provider": settings.provider, "model": settings.model}
        catalog.update(self.log.database, self.log.key, cwd=str(settings.cwd), **columns)

    def _store_turn(
        self, kind: TurnKind, settings: Settings, config: Config, options: TurnOptions
    ) -> ActiveTurn:
        Timeline(self.log).end_cut_turn()  # A full disk may have left it without an end.
        return ActiveTurn(self.services, kind, options, self._spec(settings, config, options))

    def _store_input(self, turn: ActiveTurn, submission: Submission) -> list[Callable[[], None]]:
        shows = [self.services.items.store_now(turn.id, item) for item in submission.items]
        records = [record.model_copy(update={"turn": turn.id}) for record in submission.records]
        self.conversation.inbox.store(records)
        text = next(filter(None, map(text_of, submission.items)), "").strip()
        preview, now = self.row.preview or text[:PREVIEW_CHARACTERS], now_ms()
        times = {"updated_ms": now, "recency_ms": now}
        catalog.update(self.log.database, self.log.key, listed=True, preview=preview, **times)
        return shows

    def _store_message(self, turn: ActiveTurn, submission: Submission) -> list[Callable[[], None]]:
        shows = self._store_input(turn, submission)
        if submission.items and self.services.has_goal:
            self.services.goal_tracker.hear_user()
        return shows

    def _hold(self, turn: ActiveTurn, submission: Submission) -> None:
        from protocol.hooks import HookedMessageNotification

        client_id = next(x.client_id for x in submission.items if x.type == "userMessage")

        def report(state: Literal["held", "admitted", "refused"]) -> None:
            news = HookedMessageNotification(thread_id=self.id, client_id=client_id, state=state)
            self.subscribers.emit(news)

        store = partial(self._store_held, turn, submission)
        self.conversation.inbox.held.append(Held(_words_of(submission), store, report))
        report("held")

    def _store_held(
        self, turn: ActiveTurn, submission: Submission, checked: bool
    ) -> list[Callable[[], None]]:
        with self.log.database.together():
            if checked:
                return self._store_message(turn, submission)
            self.services.warn(UNCHECKED)
            return self._store_input(turn, Submission(submission.items, []))

    def _adopt(self, settings: Settings, config: Config) -> None:
        """Put stored settings in force. Narrower access binds at once, in mid-response too."""
        before, self.settings, active = self.settings, settings, self.active
        if active:
            active.spec = self._spec(settings, config, active.options)
        if settings != before:
            access = thread_access(settings, self._server.home)
            if thread_access(before, self._server.home).exceeds(access):
                self.services.grants.clear()
                self.services.terminals.restrict(access, active.id if active else None)
            self.pass_on_settings()

    def _launch(self, turn: ActiveTurn, job: Job) -> None:
        """Start the turn's task. It first runs at the caller's next await, after the reply."""
        self.active, self._failed = turn, False
        if self.services.has_goal:
            self.services.goal_tracker.begin_turn()
        at_work = ExitStack()
        at_work.enter_context(self.claim.kept())

        async def run() -> None:
            with at_work:
                self._changed()
                await turn.run(job, self._end)

        self.services.spawn(run)

    def _end(self, turn: Turn) -> None:
        assert self.active
        with suppress(StoreError):  # The turn's end must be told, and no other should start.
            if self.services.has_goal:
                self._settle_goal(self.active, turn)
        self.active, self._failed = None, turn.status == "failed"
        self._changed()

    def _settle_goal(self, active: ActiveTurn, turn: Turn) -> None:
        tracker = self.services.goal_tracker
        if active.kind == "regular":
            tracker.end_turn(turn)
        if active.scope.interrupted and not active.is_replaced:
            tracker.hold()
        self.pursue_goal()

    def _changed(self) -> None:
        if (status := self.status) != self._published:
            self._published = status
            changed = ThreadStatusChangedNotification(thread_id=self.id, status=status)
            for emit in self.watchers:
                emit(changed)
        self._on_change(self)


def _needs_checking(submission: Submission, config: Config) -> bool:
    if not (config.hook_sources and any(x.type == "userMessage" for x in submission.items)):
        return False
    from app_server.hooks.runner import is_hooked

    return is_hooked(config, "UserPromptSubmit")


def _words_of(submission: Submission) -> str:
    return "\n".join(filter(None, map(text_of, submission.items)))
