"""Hooks: the list of those that are configured, and the notifications about each run."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire

HookEventName = Literal[
    "preModelRequest",
    "postModelRequest",
    "preToolUse",
    "permissionRequest",
    "postToolUse",
    "preCompact",
    "postCompact",
    "sessionStart",
    "sessionEnd",
    "userPromptSubmit",
    "subagentStart",
    "subagentStop",
    "stop",
    "interrupt",
]
HookSource = Literal["system", "user", "project", "sessionFlags"]
HookTrustStatus = Literal["managed", "untrusted", "trusted", "modified"]
HookRunStatus = Literal["running", "completed", "failed", "blocked", "stopped"]
HookOutputKind = Literal["warning", "stop", "feedback", "context", "error"]


class ListedHook(Wire):
    """To trust one, upsert `hooks.state` with `{key: {trusted_hash: currentHash}}`."""

    key: str
    event_name: HookEventName
    matcher: str | None = None
    timeout_sec: int
    status_message: str | None = None
    additional_context_limit: int | None = None
    source_path: str
    source: HookSource
    plugin_id: str | None = None
    display_order: int
    enabled: bool
    is_managed: bool = False
    current_hash: str
    trust_status: HookTrustStatus


class CommandHook(ListedHook):
    handler_type: Literal["command"] = "command"
    command: str
    in_background: bool = Field(False, alias="async")


class McpToolHook(ListedHook):
    handler_type: Literal["mcpTool"] = "mcpTool"
    server: str
    tool: str


HookMetadata = Annotated[CommandHook | McpToolHook, Field(discriminator="handler_type")]


class HooksListParams(Wire):
    cwds: list[str] = []
    thread_id: str | None = None  # A loaded thread, whose own config then counts too.


class HookErrorInfo(Wire):
    path: str
    message: str


class HooksListEntry(Wire):
    cwd: str
    hooks: list[HookMetadata] = []
    errors: list[HookErrorInfo] = []
    warnings: list[str] = []


class HooksListResponse(Wire):
    data: list[HooksListEntry]


class HookOutputEntry(Wire):
    kind: HookOutputKind
    text: str


class HookRunSummary(Wire):
    id: str
    event_name: HookEventName
    handler_type: Literal["command", "mcpTool"]
    execution_mode: Literal["sync", "async"] = "sync"
    scope: Literal["thread", "turn"]
    source_path: str
    source: HookSource
    display_order: int
    status: HookRunStatus = "running"
    status_message: str | None = None
    started_at: int
    completed_at: int | None = None
    duration_ms: int | None = None
    entries: list[HookOutputEntry] = []


class HookStartedNotification(Wire):
    thread_id: str
    turn_id: str | None = None
    run: HookRunSummary


class HookCompletedNotification(Wire):
    thread_id: str
    turn_id: str | None = None
    run: HookRunSummary


class HookedMessageNotification(Wire):
    """A message that `UserPromptSubmit` hooks must see. It is stored only once it is admitted."""

    thread_id: str
    client_id: str | None = None
    state: Literal["held", "admitted", "refused"]
