"""The requests in flight to one server: their time limits, and who answers its questions.

Time that the user takes to answer is not the server's, so every clock stops meanwhile. A question
is shown only in a thread that is known to have caused it.
"""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from app_server.mcp.errors import McpError
from protocol.mcp import Json

SORTING_SECONDS = 5  # How long a question waits for other threads' calls to end.
LATE_SECONDS = 30  # How long a server may go on with a call that it was told to drop.


class Asker(NamedTuple):
    """The thread that a call is made for, and how to put a question to its user."""

    thread_id: str
    ask: Callable[[Json], Awaitable[Json]]


@dataclass(eq=False)
class _Caller:
    asker: Asker | None
    timeout: float
    clock: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    questions: list[anyio.CancelScope] = field(default_factory=list)  # The unanswered ones.
    answered: bool = False  # The server has finished with it, so it is waiting for no answer.

    @property
    def thread_id(self) -> str | None:
        return self.asker and self.asker.thread_id


# Over HTTP, a question is handled in the context of the request that it came in answer to.
_origin: ContextVar[_Caller | None] = ContextVar("origin", default=None)


class InFlightRequests:
    def __init__(self) -> None:
        self._callers: list[_Caller] = []
        self._dropped: dict[str, float] = {}  # When each thread last gave up on a call.
        self._one_ended = anyio.Event()
        self._open_questions = 0
        self._threads_take_turns = False

    @asynccontextmanager
    async def calling(self, timeout: float, asker: Asker | None) -> AsyncIterator[None]:
        caller = _Caller(asker, timeout)
        while asker and self._threads_take_turns and self._is_another_calling(asker):
            await self._one_ended.wait()
        self._callers.append(caller)
        self._reset_deadline(caller)
        token = _origin.set(caller)
        try:
            with caller.clock:
                try:
                    yield
                except McpError:
                    caller.answered = True
                    raise
                caller.answered = True
        finally:
            _origin.reset(token)
            self._end(caller)
        if caller.clock.cancelled_caught:
            raise McpError(f"did not answer within {timeout:g} s (tool_timeout_sec)")

    async def elicit(self, question: Json) -> Json:
        """If the call that is taken for its cause ends first, it goes to that thread's next."""
        origin = _origin.get()
        causes = [origin] if origin else await self._possible_causes()
        for caller in reversed(causes):
            if caller.asker and caller in self._callers:
                with self._clocks_stopped(), anyio.CancelScope() as scope:
                    caller.questions.append(scope)
                    answer = await caller.asker.ask(question)
                    caller.questions.remove(scope)
                    return answer
        return {"action": "cancel"}

    async def _possible_causes(self) -> list[_Caller]:
        """The calls of the one thread that can have caused a question, or none if that is unclear.

        On stdio nothing ties a question to a call. But the call that asked cannot finish without
        the answer, so any that does finish is ruled out. And now that the server is known to ask,
        threads take turns with it, which leaves no doubt about its later questions.
        """
        self._threads_take_turns = True
        causes, since = list(self._callers), anyio.current_time() - LATE_SECONDS
        dropped = {thread_id for thread_id, when in self._dropped.items() if when > since}
        with anyio.move_on_after(SORTING_SECONDS):
            while len(threads := {each.thread_id for each in causes}) > 1:
                await self._one_ended.wait()
                causes = [each for each in causes if not each.answered]
            return causes if dropped <= threads else []
        return []

    def _is_another_calling(self, asker: Asker) -> bool:
        return any(each.thread_id not in (None, asker.thread_id) for each in self._callers)

    def _end(self, caller: _Caller) -> None:
        self._callers.remove(caller)
        for question in caller.questions:
            question.cancel()
        # One that was dropped at its question is told `cancel`, and has no reason to ask again.
        if caller.thread_id and not caller.answered and not caller.questions:
            self._dropped[caller.thread_id] = anyio.current_time()
        self._one_ended.set()
        self._one_ended = anyio.Event()

    @contextmanager
    def _clocks_stopped(self) -> Iterator[None]:
        self._count_question(1)
        try:
            yield
        finally:
            self._count_question(-1)

    def _count_question(self, change: int) -> None:
        self._open_questions += change
        for caller in self._callers:
            self._reset_deadline(caller)

    def _reset_deadline(self, caller: _Caller) -> None:
        allowed = math.inf if self._open_questions else caller.timeout
        caller.clock.deadline = anyio.current_time() + allowed
