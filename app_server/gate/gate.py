"""The gate that every side effect passes, and the only place that asks for approval.

With a reviewer other than the user, the client is never asked: some accept whatever they are sent.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple

from app_server.audience import AskError
from app_server.errors import RefusedError, ToolError
from app_server.gate.decision import Grant, Verdict
from app_server.gate.effect import ApprovableEffect, Case, Effect
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.sandbox.access import UNCONFINED, Access
from app_server.thread_scope import TurnScope
from protocol.asides import Answered, AnsweredQuestion

if TYPE_CHECKING:
    from protocol.approvals import Review

LONGEST_REASON = 2000
NOBODY_ASKED = (
    "This needs approval, and nobody could be asked. The user has not refused it: do without it, "
    "and say what is left to do."
)


class DeclinedError(RefusedError):
    """The user, a hook or the approval judge said no."""


class Permit(NamedTuple):
    access: Access  # What the effect may touch.
    policy: Policy
    approved: bool  # Whether someone was asked about this very effect.


class Gate(NamedTuple):
    turn: TurnScope
    policy: Callable[[], Policy]  # The one in force now, which the client may change at any time.
    grants: set[Grant]
    recorder: Recorder
    judge: Callable[[Case], Awaitable["Review"]]
    # Hooks hear of a question first. They grant it, raise `DeclinedError`, or pass it on.
    hooks: Callable[[ApprovableEffect], Awaitable[bool]]

    @asynccontextmanager
    async def admit(
        self, effect: Effect, announce: Callable[[], object] = lambda: None
    ) -> AsyncIterator[Permit]:
        """Carry out the effect in the block. If it may not go ahead, this raises `ToolError`.

        `announce` starts the effect's item. It is called before any question, and not at all if
        the policy refuses outright.
        """
        policy = self.policy()
        verdict = await self._weigh(effect, policy)
        announce()
        approved: Verdict | None = None
        while True:
            if verdict != approved and self.must_ask(verdict):
                assert isinstance(effect, ApprovableEffect)
                await self._approve(effect, policy, verdict)
                approved = verdict
            access = effect.access(policy) if verdict.sandboxed else UNCONFINED
            # Recording starts only now, since what the user saves while deciding is not the turn's.
            async with effect.recording(self.recorder, policy, access):
                if self.policy() == policy:
                    yield Permit(access, policy, verdict == approved)
                    return
            # The policy changed during one of the waits above, so it decides again.
            policy = self.policy()
            verdict = await self._weigh(effect, policy)

    async def _weigh(self, effect: Effect, policy: Policy) -> Verdict:
        if effect.family in policy.withheld:
            raise ToolError("This tool has been turned off in this conversation.")
        verdict = await effect.weigh(self.turn, policy)
        if verdict.outcome == "refuse":
            raise RefusedError(verdict.reason)
        return verdict

    def must_ask(self, verdict: Verdict) -> bool:
        return verdict.asks and not (verdict.subjects and verdict.subjects <= self.grants)

    async def _approve(self, effect: ApprovableEffect, policy: Policy, verdict: Verdict) -> None:
        ask = self._ask_user if policy.settings.reviewer == "user" else self._ask_judge
        try:
            if not await self.hooks(effect):
                await ask(effect, policy, verdict)
        except DeclinedError:
            effect.mark_declined()
            raise

    async def _ask_user(self, effect: ApprovableEffect, policy: Policy, verdict: Verdict) -> None:
        try:
            decision, remark = await effect.ask_user(self.turn, policy, verdict)
        except AskError as error:
            reason = f"Nothing was done, since the request for approval failed: {error}"
            raise RefusedError(reason) from None
        if decision == "acceptForSession":
            self.grants.update(verdict.subjects)
        if decision == "cancel":
            self.turn.interrupt()
            self.turn.root.interrupt()  # A sub-agent's question was put in that turn's name.
        if decision in ("decline", "cancel"):
            if remark and remark.unasked:
                raise DeclinedError(NOBODY_ASKED)
            reason = ((remark and remark.reason) or "").strip()[:LONGEST_REASON]
            if reason:
                why = AnsweredQuestion(question="Declined, with this reason:", answers=[reason])
                self.turn.thread.items.add_aside(self.turn.id, Answered(questions=[why]))
            raise DeclinedError(effect.if_declined + f". The user said: {reason}" * bool(reason))

    async def _ask_judge(self, effect: ApprovableEffect, policy: Policy, verdict: Verdict) -> None:
        case = effect.case(policy)
        detail = "\n".join(filter(None, (verdict.reason, case.detail)))
        ruling = await self.judge(case._replace(detail=detail))
        if ruling.status != "approved":
            raise DeclinedError(
                f"The automatic review did not approve this: {ruling.rationale} Do not seek the "
                "same result another way. Choose a safer step, or ask the user."
            )
