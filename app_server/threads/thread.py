"""A loaded thread: its settings, its subscribers, and at most one active turn."""

from collections.abc import Callable

import anyio

from app_server.agent.history import Record, enqueue
from app_server.agent.items import Items
from app_server.agent.loop import run_turn
from app_server.agent.preparation import forget_history
from app_server.agent.submission import Submission
from app_server.agent.turn import AgentTurn
from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.ids import now_ms
from app_server.model.items import message
from app_server.scope import ServerScope, ThreadScope
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import PREVIEW_CHARACTERS, ThreadRecord
from app_server.store.log import Log
from app_server.store.timeline import Timeline, text_of
from app_server.threads.active_turn import ActiveTurn, Job, TurnKind, note_interruption
from app_server.threads.subscribers import Subscribers
from protocol.threads import (
    ActiveStatus,
    InactiveStatus,
    ThreadStatus,
    ThreadStatusChangedNotification,
)
from protocol.turns import Turn


class LoadedThread:
    def __init__(
        self,
        server: ServerScope,
        thread_id: str,
        log: Log,
        settings: Settings,
        on_change: Callable[["LoadedThread"], None],
    ) -> None:
        """The caller holds the thread's claim. `on_change` is told when subscribers change."""
        self.id = thread_id
        self.log = log
        self.settings = settings
        self.subscribers = Subscribers(thread_id, self._changed)
        self.scope = ThreadScope(
            server, thread_id, self.subscribers, self._tell, ephemeral=log.database.path is None
        )
        self.items = Items(thread_id, log, self.subscribers)
        self.active: ActiveTurn | None = None
        self.closed = anyio.Event()
        self._on_change = on_change
        self._failed = False
        self._published = self.status
        with log.database.transaction():
            if Timeline(log).end_cut_turn():
                note_interruption(log)
            log.append("opened", b"{}")

    @property
    def turn(self) -> AgentTurn | None:
        return self.active.context if self.active else None

    @property
    def status(self) -> ThreadStatus:
        if self.active:
            return ActiveStatus(active_flags=self.subscribers.waiting)
        return InactiveStatus(type="systemError" if self._failed else "idle")

    @property
    def record(self) -> ThreadRecord:
        record = catalog.find(self.log.database, self.id)
        assert record, "only the holder of the claim can remove it"
        return record

    def config(self) -> Config:
        return load_config(self.scope.server, self.settings.cwd, self.settings.config)

    def has_turn(self, turn_id: str) -> bool:
        return bool(self.log.read("turn", turn=turn_id))

    def change_settings(self, settings: Settings) -> None:
        with self.log.database.transaction():
            self.log.append("settings", settings.to_json())
            columns = {"provider": settings.provider, "model": settings.model}
            catalog.update(self.log.database, self.log.key, cwd=str(settings.cwd), **columns)
        self.settings = settings
        if self.active and self.active.steerable:
            self.active.context.next_settings = settings, self.config()

    def start_turn(
        self,
        kind: TurnKind = "regular",
        job: Job = run_turn,
        submission: Submission | None = None,
    ) -> AgentTurn:
        """Store a turn with its input. It runs once the caller next waits, so after the reply."""
        assert self.active is None
        context = AgentTurn(self.scope, self.log, self.items, self.settings, self.config())
        with self.log.database.transaction():
            Timeline(self.log).end_cut_turn()  # A full disk may have left it without an end.
            active = ActiveTurn(context, kind)
            self._submit(context, submission or Submission([], []))
        self.active, self._failed = active, False
        self.scope.spawn(self._run, active, job)
        return context

    def steer(self, submission: Submission) -> None:
        assert self.active
        self._submit(self.active.context, submission)

    async def run_aside(self, job: Job) -> None:
        """Run a job of the user's in the active turn, or else in a turn of its own."""
        await self.settle()
        if self.active:
            self.active.add_aside(job)
        else:
            self.start_turn("shell", job)

    async def settle(self) -> None:
        """Wait out a turn that is already ending."""
        while self.active and not self.active.takes_work:
            await self.active.ended.wait()

    async def stop(self) -> None:
        if self.active:
            self.active.context.interrupt()
            await self.active.ended.wait()

    def inject(self, records: list[Record]) -> None:
        with self.log.database.transaction():
            enqueue(self.log, records)
            catalog.update(self.log.database, self.log.key, listed=True)

    def revert(self, before_turn_id: str) -> None:
        """Forget a turn and all after it. The settings stay as they are now."""
        assert self.active is None
        timeline = Timeline(self.log)
        with self.log.database.transaction():
            opened = self.log.latest("opened")
            self.log.cut(cut := timeline.position_of(before_turn_id))
            if opened and opened.position >= cut:
                self.log.append("opened", b"{}")
            self.change_settings(self.settings)
            emptied = {} if self.log.latest("turn") else {"preview": ""}
            catalog.update(self.log.database, self.log.key, updated_ms=now_ms(), **emptied)
        forget_history(self.scope)

    def _submit(self, context: AgentTurn, submission: Submission) -> None:
        database, now = self.log.database, now_ms()
        with database.transaction():
            shows = [self.items.store_now(context.id, item) for item in submission.items]
            records = [x.model_copy(update={"turn": context.id}) for x in submission.records]
            enqueue(self.log, records)
            text = next(filter(None, map(text_of, submission.items)), "").strip()
            preview = self.record.preview or text[:PREVIEW_CHARACTERS]
            times = {"updated_ms": now, "recency_ms": now}
            catalog.update(database, self.log.key, listed=True, preview=preview, **times)
        context.expect_input(shows)

    async def _run(self, active: ActiveTurn, job: Job) -> None:
        self._changed()
        await active.run(job, self._end)

    def _end(self, turn: Turn) -> None:
        self.active, self._failed = None, turn.status == "failed"
        self._changed()

    def _tell(self, text: str) -> None:
        enqueue(self.log, [Record(item=message("user", text))])

    def _changed(self) -> None:
        if (status := self.status) != self._published:
            self._published = status
            changed = ThreadStatusChangedNotification(thread_id=self.id, status=status)
            self.scope.server.broadcast(changed)
        self._on_change(self)
