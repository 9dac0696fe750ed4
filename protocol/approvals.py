"""The server asks before a command runs or a file changes."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Omittable, Wire
from protocol.editor import Proposal, Remark, Settlement
from protocol.items import AboutItem, CommandAction, InTurn

Decision = Literal["accept", "acceptForSession", "decline", "cancel"]


class ExecpolicyAmendment(Wire):
    execpolicy_amendment: Annotated[list[str], Field(alias="execpolicy_amendment", min_length=1)]


class AcceptWithAmendment(Wire):
    """Accept, and from now on allow commands that start with these words."""

    accept_with_execpolicy_amendment: ExecpolicyAmendment


class NetworkPolicyAmendment(Wire):
    host: str
    action: Literal["allow", "deny"]


class NetworkAmendmentChoice(Wire):
    network_policy_amendment: Annotated[
        NetworkPolicyAmendment, Field(alias="network_policy_amendment")
    ]


class ApplyNetworkAmendment(Wire):
    """Allow or deny this host, now and from now on."""

    apply_network_policy_amendment: NetworkAmendmentChoice


CommandDecision = Decision | AcceptWithAmendment | ApplyNetworkAmendment


class NetworkApprovalContext(Wire):
    host: str
    protocol: Literal["http", "https"]


class FileSystemPermissions(Wire):
    read: list[str] | None = None
    write: list[str] | None = None


class AdditionalPermissions(Wire):
    file_system: FileSystemPermissions | None = None


class GrantQuestion(Wire):
    """The `treadle` member of a question about a command: what it asks for beyond its sandbox."""

    outside: Omittable[bool] = None  # It would run with no sandbox at all.
    git: Omittable[list[str]] = None  # Git's own folders, to write.
    folders: Omittable[list[str]] = None  # Other folders or files, to write.
    host_ports: Omittable[list[int]] = None  # Ports of the user's machine, to connect to.
    port: Omittable[int] = None  # One that it listens on, to open to the user's browser.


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
    # What the command gets besides its sandbox, in which it stays.
    additional_permissions: Omittable[AdditionalPermissions] = None
    # With these, the question is about a host that the item's command is connecting to.
    network_approval_context: Omittable[NetworkApprovalContext] = None
    proposed_network_policy_amendments: Omittable[list[NetworkPolicyAmendment]] = None
    treadle: Omittable[GrantQuestion] = None


class CommandExecutionRequestApprovalResponse(Wire):
    decision: CommandDecision
    treadle: Omittable[Remark] = None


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


class ReviewedConnection(Wire):
    type: Literal["networkAccess"] = "networkAccess"
    host: str
    port: int
    protocol: Literal["http", "https"]
    target: str


ReviewedAction = Annotated[
    ReviewedCommand | ReviewedInput | ReviewedPatch | ReviewedMcpCall | ReviewedConnection,
    Field(discriminator="type"),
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
