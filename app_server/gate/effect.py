"""What the gate must know of a side effect."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from app_server.gate.decision import Verdict
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.sandbox.access import Access
from app_server.thread_scope import TurnScope

if TYPE_CHECKING:
    from protocol.approvals import Decision, ReviewedAction
    from protocol.editor import Remark


class Case(NamedTuple):
    """A request for approval, as the approval judge sees it."""

    item_id: str
    action: "ReviewedAction"
    detail: str = ""  # What the judge needs to see beyond the action.


class Answer(NamedTuple):
    decision: "Decision"
    remark: "Remark | None" = None


class Effect(ABC):
    family = ""  # Of the tools that have it, if they can be turned off.

    @abstractmethod
    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        """Gather the facts, and have `policy` decide. It may be called more than once."""

    def access(self, policy: Policy) -> Access:
        """What it may touch, if it stays in the sandbox."""
        return policy.access()

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        """What records this effect's changes to files, for undo."""
        return nullcontext()


class ApprovableEffect(Effect):
    """An effect whose verdict may be to ask."""

    @property
    @abstractmethod
    def if_declined(self) -> str:
        """What the model is told."""

    @abstractmethod
    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer: ...

    @abstractmethod
    def case(self, policy: Policy) -> Case: ...

    def mark_declined(self) -> None:
        """Show the refusal in the effect's item, if that has a status for it."""
