"""Asks about the hosts that a thread's commands connect to, once however many connections wait."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio

from app_server.errors import ToolError
from app_server.gate.connections import HostEffect
from app_server.gate.gate import Gate
from app_server.network.hosts import Target
from app_server.terminals.terminal import Terminal

MOST_QUESTIONS = 8  # That are open at once.


@dataclass
class _Question:
    refusal: str | None = None  # None until it is answered, and empty for a yes.
    over: anyio.Event = field(default_factory=anyio.Event)


class HostQuestions:
    def __init__(self, latest_gate: Callable[[], Gate]) -> None:
        self._latest_gate = latest_gate
        self._open: dict[str, _Question] = {}
        self._unused: dict[str, _Question] = {}  # Allowed once, for a command that had given up.

    def permit_for(self, terminal: Terminal) -> Callable[[Target], Awaitable[None]]:
        """An answer for "once" lasts for as long as that command runs."""
        answers: dict[str, _Question] = {}

        async def permit(target: Target) -> None:
            gate, effect, subject = (
                self._latest_gate(),
                HostEffect(terminal.item, target),
                target.subject,
            )
            verdict = await effect.weigh(gate.turn, gate.policy())
            if verdict.outcome == "refuse":
                raise ToolError(verdict.reason)
            if not gate.must_ask(verdict):
                return
            if subject not in answers:
                waiting = self._unused.pop(subject, None) or self._open.get(subject)
                answers[subject] = waiting or self._ask(gate, effect, terminal)
            question = answers[subject]
            await question.over.wait()
            if question.refusal is None:
                answers.pop(subject, None)
                raise ToolError(_between_turns(subject))
            if question.refusal:
                raise ToolError(question.refusal)

        return permit

    async def answered(self) -> None:
        while self._open:
            await next(iter(self._open.values())).over.wait()

    def _ask(self, gate: Gate, effect: HostEffect, terminal: Terminal) -> _Question:
        subject, question, thread = effect.target.subject, _Question(), gate.turn.thread
        if gate.turn.cancelled:
            raise ToolError(_between_turns(subject))
        if len(self._open) >= MOST_QUESTIONS:
            raise ToolError(f"{subject} was refused, since too many hosts await an answer.")

        async def ask() -> None:
            try:
                async with gate.admit(effect):
                    question.refusal = ""
                if terminal.failed:
                    self._unused[subject] = question
                    thread.note(f"{subject} was allowed after the command gave up. Run it again.")
            except ToolError as error:
                question.refusal = f"{subject} was refused. {error}"
                thread.note(question.refusal)
            finally:
                del self._open[subject]
                question.over.set()

        self._open[subject] = question
        gate.turn.spawn(ask)
        return question


def _between_turns(subject: str) -> str:
    return f"{subject} was refused, since the user can be asked about a host only during a turn."
