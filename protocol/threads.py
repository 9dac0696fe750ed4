"""Threads: starting, resuming, forking and reverting them."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from protocol.base import AbsolutePath, Omittable, Wire
from protocol.client_tools import DynamicToolSpec
from protocol.policy import (
    ActivePermissionProfile,
    ApprovalPolicy,
    ApprovalsReviewer,
    CollaborationMode,
    ReasoningSummary,
    SandboxMode,
    SandboxPolicy,
)
from protocol.turns import Environment, ItemsView, Turn, TurnOverrides

ActiveFlag = Literal["waitingOnApproval", "waitingOnUserInput"]
SortDirection = Literal["asc", "desc"]
ThreadSource = Literal["cli", "vscode", "exec", "appServer", "unknown"]


class InactiveStatus(Wire):
    type: Literal["notLoaded", "idle", "systemError"]


class ActiveStatus(Wire):
    type: Literal["active"] = "active"
    active_flags: list[ActiveFlag] = []


ThreadStatus = Annotated[InactiveStatus | ActiveStatus, Field(discriminator="type")]


class GitInfo(Wire):
    sha: str | None = None
    branch: str | None = None
    origin_url: str | None = None


class ThreadSpawn(Wire):
    model_config = ConfigDict(alias_generator=None)

    parent_thread_id: str
    depth: int
    agent_path: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None


class SpawnedAgent(Wire):
    thread_spawn: Annotated[ThreadSpawn, Field(alias="thread_spawn")]


class SubAgentSource(Wire):
    sub_agent: SpawnedAgent


class Thread(Wire):
    """Times are in seconds since the epoch. `turns` is filled only where a request asks for it."""

    id: str
    session_id: str
    forked_from_id: str | None = None
    project_id: str | None = None
    name: str | None = None
    preview: str
    ephemeral: bool
    history_mode: Literal["legacy", "paginated"] = "paginated"
    model: str | None = None
    model_provider: str
    created_at: int
    updated_at: int
    recency_at: int | None = None
    status: ThreadStatus
    path: str | None = None
    cwd: str
    cli_version: str
    source: ThreadSource | SubAgentSource
    # These four are set for a sub-agent, whose `sessionId` is the id of its first ancestor.
    thread_source: str | None = None
    parent_thread_id: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None
    can_accept_direct_input: bool | None = None
    git_info: GitInfo | None = None
    turns: list[Turn] = []


class ThreadOverrides(Wire):
    """Settings that replace the configured ones, or those of a stored thread."""

    cwd: str | None = None
    runtime_workspace_roots: list[AbsolutePath] | None = None
    model: str | None = None
    model_provider: str | None = None
    service_tier: str | None = None
    approval_policy: ApprovalPolicy | None = None
    approvals_reviewer: ApprovalsReviewer | None = None
    sandbox: SandboxMode | None = None
    permissions: str | None = None
    base_instructions: str | None = None
    developer_instructions: str | None = None
    config: dict[str, Any] | None = None
    # An empty list takes away the tools that run commands and read or change files.
    environments: list[Environment] | None = None


class ThreadOptions(Wire):
    """The `treadle` member of a request that makes a thread."""

    worktree: bool = False


class WorktreePlace(Wire):
    path: str  # Its top folder.
    checkout: str  # The top folder that its changes are applied to.


class OpenedExtras(Wire):
    """The `treadle` member of a reply that opens a thread."""

    worktree: WorktreePlace


class OpenedThread(Wire):
    """A thread with the settings that are in force."""

    thread: Thread
    model: str
    model_provider: str
    service_tier: str | None = None
    reasoning_effort: str | None = None
    cwd: str
    runtime_workspace_roots: list[str] = []
    instruction_sources: list[str] = []
    approval_policy: ApprovalPolicy
    approvals_reviewer: ApprovalsReviewer
    sandbox: SandboxPolicy
    active_permission_profile: ActivePermissionProfile | None = None
    treadle: Omittable[OpenedExtras] = None


class AboutThread(Wire):
    thread_id: str


class ThreadStartParams(ThreadOverrides):
    ephemeral: bool | None = None
    dynamic_tools: list[DynamicToolSpec] | None = None
    treadle: Omittable[ThreadOptions] = None


class ThreadStartResponse(OpenedThread):
    pass


class TurnsPageRequest(Wire):
    limit: Annotated[int, Field(ge=0)] | None = None
    sort_direction: SortDirection | None = None
    items_view: ItemsView | None = None


class TurnsPage(Wire):
    data: list[Turn]
    next_cursor: str | None = None
    backwards_cursor: str | None = None


class ThreadResumeParams(AboutThread, ThreadOverrides):
    exclude_turns: bool = False
    initial_turns_page: TurnsPageRequest | None = None


class ThreadResumeResponse(OpenedThread):
    collaboration_mode: CollaborationMode | None = None
    initial_turns_page: TurnsPage | None = None
    turns_backwards_cursor: str | None = None
    items_backwards_cursor: str | None = None


class ThreadForkParams(AboutThread, ThreadOverrides):
    last_turn_id: str | None = None
    before_turn_id: str | None = None
    ephemeral: bool = False
    exclude_turns: bool = False
    # The fork gets the thread's goal, and takes it up after its first turn.
    defer_goal_continuation: bool = False
    treadle: Omittable[ThreadOptions] = None


class ThreadForkResponse(OpenedThread):
    pass


class ThreadRevertParams(AboutThread):
    before_turn_id: str


class ThreadRevertResponse(Wire):
    thread: Thread
    turns_backwards_cursor: str | None = None
    items_backwards_cursor: str | None = None


class ThreadUnsubscribeParams(AboutThread):
    pass


class ThreadUnsubscribeResponse(Wire):
    status: Literal["notLoaded", "notSubscribed", "unsubscribed"]


class ThreadInjectItemsParams(AboutThread):
    """Responses API items, to be added to what the model sees."""

    items: list[dict[str, Any]]


class ThreadInjectItemsResponse(Wire):
    pass


class ThreadSettingsUpdateParams(AboutThread, TurnOverrides):
    pass


class ThreadSettingsUpdateResponse(Wire):
    pass


class ThreadSettings(Wire):
    cwd: str
    model: str
    model_provider: str
    effort: str | None = None
    summary: ReasoningSummary | None = None
    service_tier: str | None = None
    approval_policy: ApprovalPolicy
    approvals_reviewer: ApprovalsReviewer
    sandbox_policy: SandboxPolicy
    active_permission_profile: ActivePermissionProfile | None = None
    collaboration_mode: CollaborationMode


class ThreadSettingsUpdatedNotification(AboutThread):
    thread_settings: ThreadSettings


class ThreadStartedNotification(Wire):
    thread: Thread


class ThreadStatusChangedNotification(AboutThread):
    status: ThreadStatus


class ThreadRevertedNotification(AboutThread):
    pass


class ThreadClosedNotification(AboutThread):
    pass


class ServerRequestResolvedNotification(AboutThread):
    request_id: int | str
