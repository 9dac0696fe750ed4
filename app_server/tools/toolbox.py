"""Which tools a thread offers, in a fixed order, and which one a call names.

A call to any built-in tool runs, offered or not: models call the names that they were trained on.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from app_server.config.schema import Config
from app_server.model.items import Message, ToolSpec, WebSearchSpec, message
from app_server.scope import ThreadScope
from app_server.settings import Settings
from app_server.tools.apply_patch import APPLY_PATCH
from app_server.tools.base import Tool, ToolError, TurnContext
from app_server.tools.request_user_input import REQUEST_USER_INPUT
from app_server.tools.shell import EXEC_COMMAND, SHELL, WRITE_STDIN
from app_server.tools.update_plan import UPDATE_PLAN
from app_server.tools.view_image import VIEW_IMAGE
from protocol.client_tools import DynamicToolSpec
from protocol.errors import RpcError

if TYPE_CHECKING:
    from app_server.tools.mcp.thread import ThreadMcp

BUILT_IN = (
    SHELL,
    EXEC_COMMAND,
    WRITE_STDIN,
    APPLY_PATCH,
    UPDATE_PLAN,
    VIEW_IMAGE,
    REQUEST_USER_INPUT,
)


def start_tools(thread: ThreadScope, settings: Settings, config: Config) -> None:
    if config.mcp_servers:
        _mcp(thread).start(config, settings.cwd)


async def tool_specs(turn: TurnContext) -> list[ToolSpec]:
    dialect = turn.endpoint.dialect
    tools = [SHELL] if dialect.shell == "shell" else [EXEC_COMMAND, WRITE_STDIN]
    tools += APPLY_PATCH, UPDATE_PLAN
    if dialect.images:
        tools.append(VIEW_IMAGE)
    if not dialect.lean:
        tools.append(REQUEST_USER_INPUT)
    specs = [tool.spec(dialect) for tool in (*tools, *_dynamic(turn.settings.dynamic_tools))]
    if search := web_search_spec(turn):
        specs.append(search)
    if turn.config.mcp_servers:
        specs += await _mcp(turn.thread).specs(turn)
    return specs


def web_search_spec(turn: TurnContext) -> WebSearchSpec | None:
    mode = turn.config.web_search
    offered = turn.endpoint.dialect.web_search and mode != "disabled"
    return WebSearchSpec(live=mode == "live") if offered else None


async def tool_notices(turn: TurnContext) -> list[Message]:
    """What the model must be told before its next request."""
    notices = []
    if _uses_mcp(turn):
        notices += [message("developer", text) for text in await _mcp(turn.thread).notices(turn)]
    if "buffers" in turn.thread.audience.extensions:
        from app_server.tools.editor_notices import buffer_notices

        notices += [message("user", text) for text in await buffer_notices(turn)]
    return notices


def find_tool(turn: TurnContext, name: str) -> Tool:
    for tool in (*BUILT_IN, *_dynamic(turn.settings.dynamic_tools)):
        if tool.name == name:
            return tool
    if _uses_mcp(turn) and (found := _mcp(turn.thread).find(name)):
        return found
    offered = ", ".join(spec.name for spec in turn.tool_specs if spec.type != "web_search")
    raise ToolError(f"unsupported call: {name}. The tools are: {offered}.")


def check_dynamic_tools(specs: Sequence[DynamicToolSpec]) -> None:
    taken = {"web_search", "list_mcp_resources", "read_mcp_resource", *(x.name for x in BUILT_IN)}
    for tool in _dynamic(specs):
        if tool.name in taken or tool.name.startswith("mcp_"):
            raise RpcError(f"dynamic tool name is repeated or reserved: {tool.name}")
        taken.add(tool.name)


def _dynamic(specs: Sequence[DynamicToolSpec]) -> list[Tool]:
    if not specs:
        return []
    from app_server.tools.dynamic import dynamic_tools

    return dynamic_tools(specs)


def _uses_mcp(turn: TurnContext) -> bool:
    """A thread's tools outlast a server that was taken out of the config."""
    return bool(turn.config.mcp_servers) or any(x.name == "mcp_call" for x in turn.tool_specs)


def _mcp(thread: ThreadScope) -> "ThreadMcp":
    from app_server.tools.mcp.thread import ThreadMcp

    return thread.get(ThreadMcp)
