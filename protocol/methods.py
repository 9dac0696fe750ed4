"""The one method table.

A row names its types instead of importing them, so that only the areas in use are loaded. The row
`("turns", "TurnStart")` stands for `protocol.turns.TurnStartParams` and `TurnStartResponse`, or
among notifications for `protocol.turns.TurnStartNotification`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from protocol.base import Wire


class Method(NamedTuple):
    area: str
    stem: str
    # Requests about one thread, or else of one area, run in the order they came, unless concurrent.
    concurrent: bool = False
    # Only for clients that set `capabilities.experimentalApi`.
    experimental: bool = False
    # Only for clients that set this member of `capabilities.treadle`.
    extension: str | None = None
    # A question for the user: `serverRequest/resolved` follows it, and the thread waits meanwhile.
    for_user: bool = False
    # The member of `capabilities.treadle` that a client needs to get the params' `treadle` member.
    enriched_for: str | None = None

    @property
    def params(self) -> "type[Wire]":
        return _load(self.area, self.stem + "Params")

    @property
    def response(self) -> "type[Wire]":
        return _load(self.area, self.stem + "Response")

    @property
    def notification(self) -> "type[Wire]":
        return _load(self.area, self.stem + "Notification")


CLIENT_REQUESTS = {
    "initialize": Method("handshake", "Initialize"),
    "thread/start": Method("threads", "ThreadStart", concurrent=True),
    "thread/resume": Method("threads", "ThreadResume"),
    "thread/fork": Method("threads", "ThreadFork"),
    "thread/revert": Method("threads", "ThreadRevert"),
    "thread/unsubscribe": Method("threads", "ThreadUnsubscribe"),
    "thread/inject_items": Method("threads", "ThreadInjectItems"),
    "thread/settings/update": Method("threads", "ThreadSettingsUpdate", experimental=True),
    "thread/read": Method("history", "ThreadRead"),
    "thread/turns/list": Method("history", "ThreadTurnsList"),
    "thread/items/list": Method("history", "ThreadItemsList"),
    "thread/list": Method("catalog", "ThreadList"),
    "thread/search": Method("catalog", "ThreadSearch", concurrent=True, experimental=True),
    "thread/loaded/list": Method("catalog", "ThreadLoadedList"),
    "thread/name/set": Method("catalog", "ThreadSetName"),
    "thread/metadata/update": Method("catalog", "ThreadMetadataUpdate"),
    "thread/archive": Method("catalog", "ThreadArchive"),
    "thread/unarchive": Method("catalog", "ThreadUnarchive"),
    "thread/delete": Method("catalog", "ThreadDelete"),
    "thread/goal/set": Method("goals", "ThreadGoalSet"),
    "thread/goal/get": Method("goals", "ThreadGoalGet"),
    "thread/goal/clear": Method("goals", "ThreadGoalClear"),
    "turn/start": Method("turns", "TurnStart"),
    "turn/steer": Method("turns", "TurnSteer"),
    "turn/interrupt": Method("turns", "TurnInterrupt", concurrent=True),
    "thread/compact/start": Method("turns", "ThreadCompactStart"),
    "review/start": Method("turns", "ReviewStart"),
    "command/exec": Method("commands", "CommandExec", concurrent=True),
    "command/exec/write": Method("commands", "CommandExecWrite", concurrent=True),
    "command/exec/resize": Method("commands", "CommandExecResize", concurrent=True),
    "command/exec/terminate": Method("commands", "CommandExecTerminate", concurrent=True),
    "thread/shellCommand": Method("commands", "ThreadShellCommand"),
    "thread/backgroundTerminals/list": Method(
        "commands", "ThreadBackgroundTerminalsList", experimental=True
    ),
    "thread/backgroundTerminals/terminate": Method(
        "commands", "ThreadBackgroundTerminalsTerminate", experimental=True
    ),
    "thread/backgroundTerminals/clean": Method(
        "commands", "ThreadBackgroundTerminalsClean", experimental=True
    ),
    "model/list": Method("models", "ModelList", concurrent=True),
    "account/read": Method("account", "GetAccount"),
    "account/login/start": Method("account", "LoginAccount"),
    "account/login/cancel": Method("account", "CancelLoginAccount"),
    "account/logout": Method("account", "LogoutAccount"),
    "account/rateLimits/read": Method("account", "GetAccountRateLimits"),
    "config/read": Method("config", "ConfigRead"),
    "config/value/write": Method("config", "ConfigValueWrite"),
    "config/batchWrite": Method("config", "ConfigBatchWrite"),
    "configRequirements/read": Method("config", "ConfigRequirementsRead"),
    "skills/list": Method("skills", "SkillsList"),
    "skills/config/write": Method("skills", "SkillsConfigWrite"),
    "skills/extraRoots/set": Method("skills", "SkillsExtraRootsSet"),
    "permissionProfile/list": Method("capabilities", "PermissionProfileList"),
    "collaborationMode/list": Method("capabilities", "CollaborationModeList", experimental=True),
    "app/list": Method("capabilities", "AppsList"),
    "app/installed": Method("capabilities", "AppsInstalled"),
    "plugin/list": Method("capabilities", "PluginList"),
    "plugin/installed": Method("capabilities", "PluginInstalled"),
    "experimentalFeature/list": Method("capabilities", "ExperimentalFeatureList"),
    "hooks/list": Method("hooks", "HooksList"),
    "fs/readFile": Method("files", "FsReadFile"),
    "fs/writeFile": Method("files", "FsWriteFile"),
    "fs/createDirectory": Method("files", "FsCreateDirectory"),
    "fs/getMetadata": Method("files", "FsGetMetadata"),
    "fs/readDirectory": Method("files", "FsReadDirectory"),
    "fs/remove": Method("files", "FsRemove"),
    "fs/copy": Method("files", "FsCopy"),
    "fs/watch": Method("files", "FsWatch"),
    "fs/unwatch": Method("files", "FsUnwatch"),
    "fuzzyFileSearch": Method("files", "FuzzyFileSearch", concurrent=True),
    "mcpServerStatus/list": Method("mcp", "ListMcpServerStatus", concurrent=True),
    "mcpServer/tool/call": Method("mcp", "McpServerToolCall", concurrent=True),
    "mcpServer/resource/read": Method("mcp", "McpResourceRead", concurrent=True),
    "mcpServer/oauth/login": Method("mcp", "McpServerOauthLogin", concurrent=True),
    "config/mcpServer/reload": Method("mcp", "McpServerRefresh"),
    "treadle/buffers/saving": Method("editor", "BuffersSaving", extension="saves"),
    "treadle/thread/accept": Method("editor", "ThreadAccept", extension="undo"),
    "treadle/thread/changes": Method("editor", "ThreadChanges", extension="undo"),
    "treadle/thread/undo": Method("editor", "ThreadUndo", extension="undo"),
    "treadle/thread/redo": Method("editor", "ThreadRedo", extension="undo"),
    "treadle/turn/changes": Method("editor", "TurnChanges", extension="undo"),
    "treadle/turn/undo": Method("editor", "TurnUndo", extension="undo"),
    "treadle/turn/redo": Method("editor", "TurnRedo", extension="undo"),
    "treadle/worktree/list": Method("worktrees", "WorktreeList", extension="worktrees"),
    "treadle/worktree/changes": Method("worktrees", "WorktreeChanges", extension="worktrees"),
    "treadle/worktree/apply": Method("worktrees", "WorktreeApply", extension="worktrees"),
    "treadle/worktree/undo": Method("worktrees", "WorktreeUndo", extension="worktrees"),
    "treadle/worktree/keep": Method("worktrees", "WorktreeKeep", extension="worktrees"),
    "treadle/worktree/discard": Method("worktrees", "WorktreeDiscard", extension="worktrees"),
    "treadle/grants/list": Method("grants", "GrantsList", extension="grants"),
    "treadle/grants/remove": Method("grants", "GrantsRemove", extension="grants"),
    "treadle/ports/list": Method("grants", "PortsList", extension="grants"),
    "treadle/ports/open": Method("grants", "PortsOpen", extension="grants"),
    "treadle/caches/reset": Method("grants", "CachesReset", concurrent=True, extension="grants"),
    "treadle/provider/list": Method("providers", "ProviderList", extension="providers"),
    "treadle/provider/check": Method(
        "providers", "ProviderCheck", concurrent=True, extension="providers"
    ),
    "treadle/provider/save": Method("providers", "ProviderSave", extension="providers"),
    "treadle/thread/provider/set": Method("providers", "ThreadProviderSet", extension="providers"),
}

SERVER_REQUESTS = {
    "item/commandExecution/requestApproval": Method(
        "approvals", "CommandExecutionRequestApproval", for_user=True, enriched_for="grants"
    ),
    "item/fileChange/requestApproval": Method(
        "approvals", "FileChangeRequestApproval", for_user=True, enriched_for="review"
    ),
    "mcpServer/elicitation/request": Method("mcp", "McpServerElicitationRequest", for_user=True),
    "item/tool/requestUserInput": Method("client_tools", "ToolRequestUserInput", for_user=True),
    "item/tool/call": Method("client_tools", "DynamicToolCall"),
    "treadle/buffers/read": Method("editor", "BuffersRead", extension="buffers"),
    "treadle/buffers/write": Method("editor", "BuffersWrite", extension="buffers"),
}

SERVER_NOTIFICATIONS = {
    "thread/started": Method("threads", "ThreadStarted"),
    "thread/status/changed": Method("threads", "ThreadStatusChanged"),
    "thread/settings/updated": Method("threads", "ThreadSettingsUpdated", experimental=True),
    "thread/reverted": Method("threads", "ThreadReverted"),
    "thread/closed": Method("threads", "ThreadClosed"),
    "thread/name/updated": Method("catalog", "ThreadNameUpdated"),
    "thread/archived": Method("catalog", "ThreadArchived"),
    "thread/unarchived": Method("catalog", "ThreadUnarchived"),
    "thread/deleted": Method("catalog", "ThreadDeleted"),
    "thread/goal/updated": Method("goals", "ThreadGoalUpdated", enriched_for="goals"),
    "thread/goal/cleared": Method("goals", "ThreadGoalCleared"),
    "thread/tokenUsage/updated": Method("turns", "ThreadTokenUsageUpdated", enriched_for="cost"),
    "turn/started": Method("turns", "TurnStarted"),
    "turn/completed": Method("turns", "TurnCompleted"),
    "turn/diff/updated": Method("turns", "TurnDiffUpdated"),
    "turn/plan/updated": Method("turns", "TurnPlanUpdated"),
    "error": Method("turns", "Error"),
    "warning": Method("turns", "Warning"),
    "treadle/turn/aside": Method("asides", "TurnAside", extension="asides"),
    "treadle/jobs/changed": Method("grants", "JobsChanged", extension="grants"),
    "treadle/ports/changed": Method("grants", "PortsChanged", extension="grants"),
    "treadle/hooks/message": Method("hooks", "HookedMessage", extension="hooks"),
    "hook/started": Method("hooks", "HookStarted"),
    "hook/completed": Method("hooks", "HookCompleted"),
    "item/started": Method("items", "ItemStarted"),
    "item/completed": Method("items", "ItemCompleted"),
    "item/agentMessage/delta": Method("items", "AgentMessageDelta"),
    "item/plan/delta": Method("items", "PlanDelta"),
    "item/reasoning/summaryPartAdded": Method("items", "ReasoningSummaryPartAdded"),
    "item/reasoning/summaryTextDelta": Method("items", "ReasoningSummaryTextDelta"),
    "item/reasoning/textDelta": Method("items", "ReasoningTextDelta"),
    "item/commandExecution/outputDelta": Method("items", "CommandExecutionOutputDelta"),
    "item/commandExecution/terminalInteraction": Method("items", "TerminalInteraction"),
    "item/mcpToolCall/progress": Method("mcp", "McpToolCallProgress"),
    "item/autoApprovalReview/started": Method("approvals", "ItemGuardianApprovalReviewStarted"),
    "item/autoApprovalReview/completed": Method("approvals", "ItemGuardianApprovalReviewCompleted"),
    "serverRequest/resolved": Method("threads", "ServerRequestResolved"),
    "command/exec/outputDelta": Method("commands", "CommandExecOutputDelta"),
    "account/updated": Method("account", "AccountUpdated"),
    "account/login/completed": Method("account", "AccountLoginCompleted"),
    "configWarning": Method("config", "ConfigWarning"),
    "skills/changed": Method("skills", "SkillsChanged"),
    "fs/changed": Method("files", "FsChanged"),
    "mcpServer/startupStatus/updated": Method("mcp", "McpServerStatusUpdated"),
    "mcpServer/oauthLogin/completed": Method("mcp", "McpServerOauthLoginCompleted"),
}


@cache
def method_of(kind: "type[Wire]") -> tuple[str, Method]:
    """The name and row of the method that carries these params or this notification."""
    for table, suffix in (
        (SERVER_NOTIFICATIONS, "Notification"),
        (SERVER_REQUESTS, "Params"),
        (CLIENT_REQUESTS, "Params"),
    ):
        for name, method in table.items():
            if method.stem + suffix == kind.__name__:
                return name, method
    raise LookupError(f"{kind.__name__} is not in the method table")


def _load(area: str, name: str) -> "type[Wire]":
    kind: type[Wire] = getattr(import_module(f"protocol.{area}"), name)
    return kind
