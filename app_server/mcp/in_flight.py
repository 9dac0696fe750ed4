"""The requests in flight to one server: their time limits, and who answers its questions.

Time that the user takes to answer is not the server's, so every clock stops meanwhile.
"""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import anyio

from app_server.mcp.errors import McpError
from protocol.mcp import Json

Ask = Callable[[Json], Awaitable[Json]]


@dataclass(eq=False)
class _Caller:
    ask: Ask | None
    timeout: float
    clock: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    questions: list[anyio.CancelScope] = field(default_factory=list)


# Over HTTP, a question is handled in the context of the request that it came in answer to.
_origin: ContextVar[_Caller | None] = ContextVar("origin", default=None)


class InFlightRequests:
    def __init__(self) -> None:
        self._callers: list[_Caller] = []
        self._open_questions = 0

    @contextmanager
    def calling(self, timeout: float, ask: Ask | None) -> Iterator[None]:
        caller = _Caller(ask, timeout)
        self._callers.append(caller)
        self._reset_deadline(caller)
        token = _origin.set(caller)
        try:
            with caller.clock:
                yield
        finally:
            _origin.reset(token)
            self._callers.remove(caller)
            for question in caller.questions:
                question.cancel()
        if caller.clock.cancelled_caught:
            raise McpError(f"did not answer within {timeout:g} s (tool_timeout_sec)")

    async def elicit(self, question: Json) -> Json:
        """Over stdio nothing ties a question to a call, so the newest call is taken for its cause.

        If that call ends first, the question is withdrawn and put to the next.
        """
        while askers := [caller for caller in self._callers if caller.ask]:
            caller = next((each for each in askers if each is _origin.get()), askers[-1])
            assert caller.ask
            with self._clocks_stopped(), anyio.CancelScope() as scope:
                caller.questions.append(scope)
                return await caller.ask(question)
        return {"action": "cancel"}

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
