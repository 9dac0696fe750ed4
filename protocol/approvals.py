"""The server asks before a command runs or a file changes."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Omittable, Wire
from protocol.editor import Proposal, Settlement
from protocol.items import AboutItem, CommandAction, InTurn

Decision = Literal["accept", "acceptForSession", "decline", "cancel"]


class ExecpolicyAmendment(Wire):
    execpolicy_amendment: Annotated[list[str], Field(alias="execpolicy_amendment", min_length=1)]


class AcceptWithAmendment(Wire):
    """Accept, and from now on allow commands that start with these words."""

    accept_with_execpolicy_amendment: ExecpolicyAmendment


CommandDecision = Decision | AcceptWithAmendment


class CommandExecutionRequestApprovalParams(AboutItem):
    started_at_ms: int
    # With "writeStdin", the question is about typing into the item's running command.
    kind: Literal["command", "writeStdin"] = "command"
    approval_id: Omittable[str] = None
    command: str | None = None
    cwd: str | None = None
    command_actions: list[CommandAction] | None = None
    reason: str | None = None
    proposed_execpolicy_amendment: list[str] | None = None
    available_decisions: list[CommandDecision] | None = None


class CommandExecutionRequestApprovalResponse(Wire):
    decision: CommandDecision


class FileChangeRequestApprovalParams(AboutItem):
    started_at_ms: int
    reason: str | None = None
    grant_root: str | None = None
    treadle: Omittable[Proposal] = None


class FileChangeRequestApprovalResponse(Wire):
    decision: Decision
    treadle: Omittable[Settlement] = None


class ReviewedCommand(Wire):
    type: Literal["command"] = "command"
    command: str
    cwd: str
    source: Literal["shell", "unifiedExec"]


class ReviewedInput(Wire):
    type: Literal["writeStdin"] = "writeStdin"
    approval_id: str
    cwd: str
    process_id: str
    stdin: str


class ReviewedPatch(Wire):
    type: Literal["applyPatch"] = "applyPatch"
    cwd: str
    files: list[str]


class ReviewedMcpCall(Wire):
    type: Literal["mcpToolCall"] = "mcpToolCall"
    server: str
    tool_name: str


ReviewedAction = Annotated[
    ReviewedCommand | ReviewedInput | ReviewedPatch | ReviewedMcpCall, Field(discriminator="type")
]
RiskLevel = Literal["low", "medium", "high", "critical"]


class Review(Wire):
    status: Literal["inProgress", "approved", "denied", "timedOut", "aborted"]
    rationale: str | None = None
    risk_level: RiskLevel | None = None


class ItemGuardianApprovalReviewStartedNotification(InTurn):
    """A model is judging a request in the user's place."""

    review_id: str
    target_item_id: str
    started_at_ms: int
    action: ReviewedAction
    review: Review


class ItemGuardianApprovalReviewCompletedNotification(
    ItemGuardianApprovalReviewStartedNotification
):
    completed_at_ms: int
    decision_source: Literal["agent"] = "agent"
