"""Items, the things that happen in a turn, and the notifications that follow their lives."""

from typing import Annotated, Any, Literal

from pydantic import Field

from protocol.base import Omittable, Wire
from protocol.inputs import UserInput

MessagePhase = Literal["commentary", "partial_answer", "final_answer"]
ActionStatus = Literal["inProgress", "completed", "failed", "declined"]
CallStatus = Literal["inProgress", "completed", "failed"]


class UserMessageItem(Wire):
    type: Literal["userMessage"] = "userMessage"
    id: str
    client_id: str | None = None
    content: list[UserInput]


class HookPromptFragment(Wire):
    text: str
    hook_run_id: str


class HookPromptItem(Wire):
    """What Stop hooks told the model, to keep it working."""

    type: Literal["hookPrompt"] = "hookPrompt"
    id: str
    fragments: list[HookPromptFragment]


class AgentMessageItem(Wire):
    type: Literal["agentMessage"] = "agentMessage"
    id: str
    text: str = ""
    phase: MessagePhase | None = None


class PlanItem(Wire):
    """The plan that the model proposes in plan mode."""

    type: Literal["plan"] = "plan"
    id: str
    text: str = ""


class ReasoningItem(Wire):
    type: Literal["reasoning"] = "reasoning"
    id: str
    summary: list[str] = []
    content: list[str] = []


class ReadAction(Wire):
    type: Literal["read"] = "read"
    command: str
    name: str
    path: str


class ListFilesAction(Wire):
    type: Literal["listFiles"] = "listFiles"
    command: str
    path: str | None = None


class SearchAction(Wire):
    type: Literal["search"] = "search"
    command: str
    query: str | None = None
    path: str | None = None


class UnknownAction(Wire):
    type: Literal["unknown"] = "unknown"
    command: str


CommandAction = Annotated[
    ReadAction | ListFilesAction | SearchAction | UnknownAction, Field(discriminator="type")
]
CommandSource = Literal["agent", "userShell", "unifiedExecStartup", "unifiedExecInteraction"]


class CommandExecutionItem(Wire):
    type: Literal["commandExecution"] = "commandExecution"
    id: str
    command: str
    cwd: str
    process_id: str | None = None
    source: CommandSource = "agent"
    status: ActionStatus = "inProgress"
    command_actions: list[CommandAction] = []
    aggregated_output: str | None = None
    exit_code: int | None = None
    duration_ms: int | None = None


class AddKind(Wire):
    type: Literal["add"] = "add"


class DeleteKind(Wire):
    type: Literal["delete"] = "delete"


class UpdateKind(Wire):
    type: Literal["update"] = "update"
    move_path: Annotated[str | None, Field(alias="move_path")] = None


class FileUpdateChange(Wire):
    path: str
    kind: Annotated[AddKind | DeleteKind | UpdateKind, Field(discriminator="type")]
    diff: str


class FileChangeItem(Wire):
    type: Literal["fileChange"] = "fileChange"
    id: str
    changes: list[FileUpdateChange]
    status: ActionStatus = "inProgress"


class McpToolCallResult(Wire):
    content: list[Any]
    structured_content: Any = None
    meta: Annotated[Any, Field(alias="_meta")] = None


class McpToolCallError(Wire):
    message: str


class McpToolCallItem(Wire):
    type: Literal["mcpToolCall"] = "mcpToolCall"
    id: str
    server: str
    tool: str
    arguments: Any
    status: CallStatus = "inProgress"
    read_only_hint: bool | None = None
    result: McpToolCallResult | None = None
    error: McpToolCallError | None = None
    duration_ms: int | None = None


class DynamicText(Wire):
    type: Literal["inputText"] = "inputText"
    text: str


class DynamicImage(Wire):
    type: Literal["inputImage"] = "inputImage"
    image_url: str


class DynamicAudio(Wire):
    type: Literal["inputAudio"] = "inputAudio"
    audio_url: str


DynamicContent = Annotated[DynamicText | DynamicImage | DynamicAudio, Field(discriminator="type")]


class DynamicToolCallItem(Wire):
    type: Literal["dynamicToolCall"] = "dynamicToolCall"
    id: str
    namespace: str | None = None
    tool: str
    arguments: Any
    status: CallStatus = "inProgress"
    content_items: list[DynamicContent] | None = None
    success: bool | None = None
    duration_ms: int | None = None


AgentTool = Literal["spawnAgent", "sendInput", "wait", "closeAgent", "resumeAgent"]
AgentStatus = Literal[
    "pendingInit", "running", "interrupted", "completed", "errored", "shutdown", "notFound"
]


class AgentState(Wire):
    status: AgentStatus
    message: str | None = None  # Its last answer, or the error that ended it.


class CollabAgentToolCallItem(Wire):
    """The agent starts, writes to, waits for, closes or resumes sub-agents."""

    type: Literal["collabAgentToolCall"] = "collabAgentToolCall"
    id: str
    tool: AgentTool
    status: CallStatus = "inProgress"
    sender_thread_id: str
    receiver_thread_ids: list[str] = []
    prompt: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    agents_states: dict[str, AgentState] = {}


class FunctionCallOutputItem(Wire):
    """A tool's output that the client sent as a turn's input."""

    type: Literal["functionCallOutput"] = "functionCallOutput"
    id: str
    name: str
    namespace: str | None = None
    output: str | list[dict[str, Any]]


class WebSearchAction(Wire):
    """A search has `query` or `queries`; opening a page, `url`; finding in one, also `pattern`."""

    type: Literal["search", "openPage", "findInPage", "other"] = "other"
    query: Omittable[str] = None
    queries: Omittable[list[str]] = None
    url: Omittable[str] = None
    pattern: Omittable[str] = None


class WebSearchItem(Wire):
    type: Literal["webSearch"] = "webSearch"
    id: str
    query: str = ""
    action: WebSearchAction | None = None


class ImageViewItem(Wire):
    type: Literal["imageView"] = "imageView"
    id: str
    path: str


class EnteredReviewModeItem(Wire):
    type: Literal["enteredReviewMode"] = "enteredReviewMode"
    id: str
    review: str


class ExitedReviewModeItem(Wire):
    type: Literal["exitedReviewMode"] = "exitedReviewMode"
    id: str
    review: str


class ContextCompactionItem(Wire):
    type: Literal["contextCompaction"] = "contextCompaction"
    id: str


ThreadItem = Annotated[
    UserMessageItem
    | HookPromptItem
    | AgentMessageItem
    | PlanItem
    | ReasoningItem
    | CommandExecutionItem
    | FileChangeItem
    | McpToolCallItem
    | DynamicToolCallItem
    | CollabAgentToolCallItem
    | FunctionCallOutputItem
    | WebSearchItem
    | ImageViewItem
    | EnteredReviewModeItem
    | ExitedReviewModeItem
    | ContextCompactionItem,
    Field(discriminator="type"),
]


class InTurn(Wire):
    thread_id: str
    turn_id: str


class AboutItem(InTurn):
    item_id: str


class ItemStartedNotification(InTurn):
    item: ThreadItem
    started_at_ms: int


class ItemCompletedNotification(InTurn):
    item: ThreadItem
    completed_at_ms: int


class AgentMessageDeltaNotification(AboutItem):
    delta: str


class PlanDeltaNotification(AboutItem):
    delta: str


class ReasoningSummaryPartAddedNotification(AboutItem):
    summary_index: int


class ReasoningSummaryTextDeltaNotification(AboutItem):
    delta: str
    summary_index: int


class ReasoningTextDeltaNotification(AboutItem):
    delta: str
    content_index: int


class CommandExecutionOutputDeltaNotification(AboutItem):
    delta: str


class TerminalInteractionNotification(AboutItem):
    process_id: str
    stdin: str
