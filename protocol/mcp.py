"""MCP servers as a client sees them. What a server says of itself is passed on as it came."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from protocol.base import Omittable, Wire
from protocol.editor import Remark
from protocol.items import AboutItem

Json = dict[str, Any]
AuthStatus = Literal["unsupported", "notLoggedIn", "bearerToken", "oAuth"]
StartupState = Literal["starting", "ready", "failed", "cancelled"]
ConnectionStatus = Literal["starting", "connected", "authenticationRequired", "failed", "disabled"]


class ListMcpServerStatusParams(Wire):
    cursor: str | None = None
    limit: NonNegativeInt | None = None
    detail: Literal["full", "toolsAndAuthOnly"] | None = None
    server_name: str | None = None
    thread_id: str | None = None


class McpServerStatus(Wire):
    name: str
    auth_status: AuthStatus
    runtime_status: ConnectionStatus | None = None
    server_info: Json | None = None
    server_capabilities: Json | None = None
    tools: dict[str, Json] = {}
    tools_error: str | None = None
    resources: list[Json] = []
    resource_templates: list[Json] = []


class ListMcpServerStatusResponse(Wire):
    data: list[McpServerStatus]
    next_cursor: str | None = None


class McpServerToolCallParams(Wire):
    thread_id: str
    server: str
    tool: str
    arguments: Json | None = None
    meta: Annotated[Json | None, Field(alias="_meta")] = None


class McpServerToolCallResponse(Wire):
    content: list[Any]
    structured_content: Omittable[Any] = None
    is_error: Omittable[bool] = None
    meta: Annotated[Omittable[Any], Field(alias="_meta")] = None


class McpResourceReadParams(Wire):
    server: str
    uri: str
    thread_id: str | None = None


class McpResourceReadResponse(Wire):
    contents: list[Json]


class McpServerOauthLoginParams(Wire):
    name: str
    scopes: list[str] | None = None
    thread_id: str | None = None
    timeout_secs: PositiveInt | None = None


class McpServerOauthLoginResponse(Wire):
    authorization_url: str
    login_id: str | None = None


class McpServerOauthLoginCompletedNotification(Wire):
    name: str
    success: bool
    error: Omittable[str] = None
    login_id: str | None = None
    thread_id: str | None = None


class McpServerRefreshParams(Wire):
    pass


class McpServerRefreshResponse(Wire):
    pass


class McpServerStatusUpdatedNotification(Wire):
    thread_id: str | None = None
    name: str
    status: StartupState
    error: str | None = None
    failure_reason: Literal["reauthenticationRequired"] | None = None


class McpToolCallProgressNotification(AboutItem):
    message: str


class McpServerElicitationRequestParams(Wire):
    """A server's question, or the approval of a call: an empty form, marked as such in `_meta`."""

    thread_id: str
    turn_id: str | None = None
    server_name: str
    mode: Literal["form", "url"] = "form"
    message: str
    meta: Annotated[Json | None, Field(alias="_meta")] = None
    requested_schema: Omittable[Json] = None
    url: Omittable[str] = None
    elicitation_id: Omittable[str] = None


class McpServerElicitationRequestResponse(Wire):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None
    meta: Annotated[Json | None, Field(alias="_meta")] = None
    treadle: Omittable[Remark] = None
