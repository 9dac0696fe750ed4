"""Turns: starting, steering and stopping them, and what they report."""

from typing import Annotated, Any, Literal

from pydantic import Field

from protocol.asides import TurnAsides
from protocol.base import AbsolutePath, Omittable, Wire
from protocol.inputs import UserInput
from protocol.items import InTurn, ThreadItem
from protocol.policy import (
    ApprovalPolicy,
    ApprovalsReviewer,
    CollaborationMode,
    ReasoningSummary,
    SandboxPolicy,
)

TurnStatus = Literal["inProgress", "completed", "interrupted", "failed"]
ItemsView = Literal["notLoaded", "summary", "full"]

# The kind of failure: a name such as "contextWindowExceeded", or a name with details such as
# {"httpConnectionFailed": {"httpStatusCode": 502}}.
ErrorInfo = str | dict[str, Any]


class TurnError(Wire):
    message: str
    codex_error_info: ErrorInfo | None = None
    additional_details: str | None = None


class Turn(Wire):
    id: str
    items: list[ThreadItem] = []
    items_view: ItemsView = "notLoaded"
    status: TurnStatus = "inProgress"
    error: TurnError | None = None
    started_at: int | None = None
    completed_at: int | None = None
    duration_ms: int | None = None
    treadle: Omittable[TurnAsides] = None  # For clients with the `asides` extension.


class Environment(Wire):
    """A place where tools run. Treadle has one, `local`."""

    environment_id: str
    cwd: AbsolutePath
    runtime_workspace_roots: list[AbsolutePath] | None = None


class TurnOverrides(Wire):
    """Settings that hold from this turn on."""

    cwd: str | None = None
    runtime_workspace_roots: list[AbsolutePath] | None = None
    model: str | None = None
    effort: str | None = None
    summary: ReasoningSummary | None = None
    service_tier: str | None = None
    approval_policy: ApprovalPolicy | None = None
    approvals_reviewer: ApprovalsReviewer | None = None
    sandbox_policy: SandboxPolicy | None = None
    permissions: str | None = None
    collaboration_mode: CollaborationMode | None = None
    # An empty list takes away the tools that run commands and read or change files.
    environments: list[Environment] | None = None


class AdditionalContext(Wire):
    """Text that the model sees beside a message, and the user does not."""

    kind: Literal["untrusted", "application"]
    value: str


class UserSubmission(Wire):
    thread_id: str
    input: list[UserInput]
    client_user_message_id: str | None = None
    additional_context: dict[str, AdditionalContext] | None = None


class TurnToolOutput(Wire):
    """Input that the model reads as a tool's output, without the user's authority."""

    name: str
    namespace: str | None = None
    output: str | list[dict[str, Any]]


class TurnStartParams(UserSubmission, TurnOverrides):
    tool_output: TurnToolOutput | None = None
    service_tier_for_turn: str | None = None
    output_schema: dict[str, Any] | None = None


class TurnStartResponse(Wire):
    turn: Turn


class TurnSteerParams(UserSubmission):
    expected_turn_id: str


class TurnSteerResponse(Wire):
    turn_id: str


class TurnInterruptParams(InTurn):
    pass


class TurnInterruptResponse(Wire):
    pass


class ThreadCompactStartParams(Wire):
    thread_id: str


class ThreadCompactStartResponse(Wire):
    pass


class UncommittedChangesTarget(Wire):
    type: Literal["uncommittedChanges"] = "uncommittedChanges"


class BaseBranchTarget(Wire):
    type: Literal["baseBranch"] = "baseBranch"
    branch: str


class CommitTarget(Wire):
    type: Literal["commit"] = "commit"
    sha: str
    title: str | None = None


class CustomTarget(Wire):
    type: Literal["custom"] = "custom"
    instructions: str


ReviewTarget = Annotated[
    UncommittedChangesTarget | BaseBranchTarget | CommitTarget | CustomTarget,
    Field(discriminator="type"),
]


class ReviewStartParams(Wire):
    thread_id: str
    target: ReviewTarget
    delivery: Literal["inline"] | None = None


class ReviewStartResponse(Wire):
    turn: Turn
    review_thread_id: str


class TurnStartedNotification(Wire):
    thread_id: str
    turn: Turn


class TurnCompletedNotification(Wire):
    thread_id: str
    turn: Turn


class TurnDiffUpdatedNotification(InTurn):
    diff: str


class PlanStep(Wire):
    step: str
    status: Literal["pending", "inProgress", "completed"]


class TurnPlanUpdatedNotification(InTurn):
    explanation: str | None = None
    plan: list[PlanStep]


class TokenCounts(Wire):
    total_tokens: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0


class ThreadTokenUsage(Wire):
    total: TokenCounts
    last: TokenCounts
    model_context_window: int | None = None


class ThreadCost(Wire):
    cost_usd: float
    partial: bool  # Whether it leaves out requests whose price is not known.


class ThreadTokenUsageUpdatedNotification(InTurn):
    token_usage: ThreadTokenUsage
    treadle: Omittable[ThreadCost] = None  # For clients with the `cost` extension.


class ErrorNotification(InTurn):
    error: TurnError
    will_retry: bool


class WarningNotification(Wire):
    thread_id: str | None = None
    message: str
