"""One turn from start to end. It ends exactly once, and is stored as ended before that is told."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

import anyio

from app_server.agent.conversation import Conversation
from app_server.agent.history import Record
from app_server.agent.loop import run_turn
from app_server.agent.prompts import prompt
from app_server.agent.turn import AgentTurn, TurnSpec
from app_server.errors import ToolError
from app_server.ids import now_ms
from app_server.model.events import ModelError
from app_server.model.items import message
from app_server.services.thread import ThreadServices
from app_server.services.turn import TurnServices
from app_server.store import catalog
from app_server.store.timeline import Timeline
from protocol.errors import RpcError
from protocol.turns import (
    ErrorNotification,
    Turn,
    TurnCompletedNotification,
    TurnError,
    TurnStartedNotification,
)

Job = Callable[[AgentTurn], Awaitable[None]]
TurnKind = Literal["regular", "review", "compact", "shell"]

log = logging.getLogger(__name__)


class TurnOptions(NamedTuple):
    """What a client chose for one turn alone."""

    output_schema: dict[str, Any] | None = None
    service_tier: str | None = None

    def over(self, earlier: "TurnOptions") -> "TurnOptions":
        schema = earlier.output_schema if self.output_schema is None else self.output_schema
        return TurnOptions(schema, self.service_tier or earlier.service_tier)


class ActiveTurn:
    def __init__(
        self, thread: ThreadServices, kind: TurnKind, options: TurnOptions, spec: TurnSpec
    ) -> None:
        """Stores the turn's start."""
        self.scope = TurnServices(thread)
        self.id = self.scope.id
        self.kind = kind
        self.spec = spec  # Replaced whole when the client changes something. The loop reads it.
        self.options = options
        self.ended = anyio.Event()
        self.is_replaced = False  # It was interrupted to make way for other work.
        self.agent = AgentTurn(self.scope, lambda: self.spec)
        self._log = spec.conversation.log
        self._started_ms = now_ms()
        self._working = True
        self._user_jobs: list[anyio.Event] = []
        self._turn = Turn(id=self.id, started_at=self._started_ms // 1000)
        self._position = Timeline(self._log).add_turn(self._turn)

    @property
    def is_ending(self) -> bool:
        """Whether it is too late for this turn to take more input or another job."""
        return not self._working or self.scope.cancelled

    @property
    def result(self) -> Turn | None:
        """The turn as `turn/completed` gave it, once it has ended."""
        return self._turn if self.ended.is_set() else None

    @property
    def steerable(self) -> bool:
        return self.kind in ("regular", "shell")

    def run_user_job(self, job: Job) -> None:
        """Run a job beside the turn's own. The turn waits for it, and an interrupt stops it."""
        done = anyio.Event()
        self._user_jobs.append(done)

        async def run() -> None:
            try:
                await job(self.agent)
            finally:
                done.set()

        self.scope.spawn(run)

    async def run(self, job: Job, on_end: Callable[[Turn], None]) -> None:
        scope, turn = self.scope, self._turn
        scope.emit(TurnStartedNotification(thread_id=scope.thread.id, turn=turn))
        turn.status = "interrupted"
        try:
            async with scope.running():
                await self._work(job)
                if not scope.cancelled:
                    turn.status = "completed"
        except Exception as error:
            self._fail(error)
        finally:
            try:
                self._store_end()
            except RpcError as error:
                self._fail(error)
            on_end(turn)
            self._tell_end()

    async def _work(self, job: Job) -> None:
        """The job, then what was added meanwhile: the user's commands, and input for the model."""
        inbox = self.spec.conversation.inbox
        try:
            await job(self.agent)
            await self._log.database.caught_up()
            while self._user_jobs or (self.steerable and inbox.needs_answer):
                await (self._user_jobs.pop(0).wait() if self._user_jobs else run_turn(self.agent))
                await self._log.database.caught_up()
        finally:
            self._working = False

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._turn.status = "failed"
        if isinstance(error, ModelError):
            self._turn.error = TurnError(message=error.message, codex_error_info=error.info)
        elif isinstance(error, RpcError | ToolError):
            self._turn.error = TurnError(message=str(error), codex_error_info="other")
        else:
            log.error("a turn failed", exc_info=error)
            text = f"Internal error: {error!r}"
            self._turn.error = TurnError(message=text, codex_error_info="internalServerError")

    def _store_end(self) -> None:
        conversation, turn, now = self.spec.conversation, self._turn, now_ms()
        turn.completed_at, turn.duration_ms = now // 1000, now - self._started_ms
        conversation.inbox.show_all()
        with self._log.database.together():
            if turn.status == "interrupted" and self.kind == "regular":
                note_interruption(conversation)
            Timeline(self._log).save_turn(self._position, turn)
            catalog.update(self._log.database, self._log.key, updated_ms=now)

    def _tell_end(self) -> None:
        agent, turn = self.agent, self._turn
        agent.report_usage()
        if turn.error:
            self.scope.emit(ErrorNotification(**agent.address, error=turn.error, will_retry=False))
        if turn.status == "completed" and agent.last_message:
            turn.items, turn.items_view = [agent.last_message], "summary"
        self.scope.emit(TurnCompletedNotification(thread_id=self.scope.thread.id, turn=turn))
        self.ended.set()


def note_interruption(conversation: Conversation, cut_answer: str = "") -> None:
    """`cut_answer` is what the user has read of a message that a crash kept from the history."""
    said = [Record(item=message("assistant", cut_answer))] if cut_answer.strip() else []
    note = Record(item=message("user", prompt("interrupted")), topic="interruption")
    conversation.inbox.store([*said, note])
