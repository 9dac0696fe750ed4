"""One turn from start to end. It ends exactly once, and is stored as ended before that is told."""

import logging
from collections.abc import Awaitable, Callable
from typing import Literal

import anyio

from app_server.agent.history import Record, enqueue
from app_server.agent.loop import run_turn
from app_server.agent.prompts import prompt
from app_server.agent.turn import AgentTurn
from app_server.ids import now_ms
from app_server.model.events import ModelError
from app_server.model.items import message
from app_server.store import catalog
from app_server.store.log import Log
from app_server.store.timeline import Timeline
from app_server.tools.base import ToolError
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


class ActiveTurn:
    def __init__(self, context: AgentTurn, kind: TurnKind) -> None:
        """Stores the turn's start."""
        self.context = context
        self.kind = kind
        self.ended = anyio.Event()
        self._started_ms = now_ms()
        self._working = True
        self._asides: list[anyio.Event] = []
        self._turn = Turn(id=context.id, started_at=self._started_ms // 1000)
        self._position = Timeline(context.log).add_turn(self._turn)

    @property
    def takes_work(self) -> bool:
        """False once it is ending, when what it was given would never be seen to."""
        return self._working and not self.context.cancelled

    @property
    def steerable(self) -> bool:
        return self.kind in ("regular", "shell")

    def add_aside(self, job: Job) -> None:
        """Run a job beside the turn's own. The turn waits for it, and an interrupt stops it."""
        done = anyio.Event()
        self._asides.append(done)

        async def run() -> None:
            try:
                await job(self.context)
            finally:
                done.set()

        self.context.spawn(run)

    async def run(self, job: Job, on_end: Callable[[Turn], None]) -> None:
        context, turn = self.context, self._turn
        context.emit(TurnStartedNotification(thread_id=context.thread.id, turn=turn))
        turn.status = "interrupted"
        try:
            async with context.running():
                await self._work(job)
                if not context.cancelled:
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
        try:
            await job(self.context)
            while self._asides or (self.steerable and self.context.has_input):
                await (self._asides.pop(0).wait() if self._asides else run_turn(self.context))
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
        context, turn, now = self.context, self._turn, now_ms()
        turn.completed_at, turn.duration_ms = now // 1000, now - self._started_ms
        context.show_input()
        with context.log.database.transaction():
            if turn.status == "interrupted" and self.kind == "regular":
                note_interruption(context.log)
            Timeline(context.log).save_turn(self._position, turn)
            catalog.update(context.log.database, context.log.key, updated_ms=now)

    def _tell_end(self) -> None:
        context, turn, thread_id = self.context, self._turn, self.context.thread.id
        if turn.error:
            context.emit(
                ErrorNotification(
                    thread_id=thread_id, turn_id=turn.id, error=turn.error, will_retry=False
                )
            )
        if turn.status == "completed" and context.last_message:
            turn.items, turn.items_view = [context.last_message], "summary"
        context.emit(TurnCompletedNotification(thread_id=thread_id, turn=turn))
        self.ended.set()


def note_interruption(thread_log: Log) -> None:
    enqueue(thread_log, [Record(item=message("user", prompt("interrupted")), topic="interruption")])
