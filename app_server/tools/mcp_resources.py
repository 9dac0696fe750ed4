"""The model's tools for listing and reading what servers publish."""

import json

from anyio import to_thread

from app_server.mcp.errors import McpError
from app_server.mcp.leases import ServerLease
from app_server.mcp.results import item_result, result_parts
from app_server.model.items import Frozen, Text
from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.masking import fit_parts
from app_server.tools.mcp_call import tracked
from protocol.items import McpToolCallItem

SHOWN = ("uri", "uriTemplate", "name", "description", "mimeType")


class _Which(Frozen):
    server: str | None = None


class _Address(Frozen):
    server: str
    uri: str


async def _list(context: ToolContext, call_id: str, arguments: _Which) -> ToolResult:
    name, servers = arguments.server, context.turn.thread.mcp_servers
    chosen = [servers.named(name)] if name else [h for h in servers if h.server.state == "ready"]
    item = _item(call_id, LIST.name, name or "all", {"server": name} if name else {})
    with tracked(context.turn, item):
        text = "\n".join([line for lease in chosen for line in await _lines(lease)])
        text = text or "There are no resources."
        item.result = item_result({"content": [{"type": "text", "text": text}]})
        item.status = "completed"
    return ToolResult(await fit_parts([Text(text=text)], context))


async def _lines(lease: ServerLease) -> list[str]:
    server, timeout = lease.server, lease.settings.tool_timeout_sec
    try:
        listed = await server.request(lambda session: session.resources(), timeout)
        listed += await server.request(lambda session: session.resource_templates(), timeout)
    except McpError as error:
        return [error.for_model(server.name)]
    records = ({key: each[key] for key in SHOWN if key in each} for each in listed)
    return [json.dumps({"server": server.name} | each, ensure_ascii=False) for each in records]


async def _read(context: ToolContext, call_id: str, address: _Address) -> ToolResult:
    lease = context.turn.thread.mcp_servers.named(address.server)
    item = _item(call_id, READ.name, address.server, address.model_dump())
    with tracked(context.turn, item):
        contents = await lease.server.request(
            lambda session: session.read_resource(address.uri), lease.settings.tool_timeout_sec
        )
        embedded = [{"type": "resource", "resource": each} for each in contents]
        item.result = item_result({"content": embedded})
        item.status = "completed"
    parts = await to_thread.run_sync(result_parts, {"content": embedded}, abandon_on_cancel=True)
    return ToolResult(await fit_parts(parts, context))


def _item(call_id: str, tool: str, server: str, arguments: object) -> McpToolCallItem:
    return McpToolCallItem(
        id=call_id, server=server, tool=tool, arguments=arguments, read_only_hint=True
    )


LIST = Tool(
    "list_mcp_resources",
    "mcp",
    "List the resources and URI templates of one MCP server, or of all.",
    _Which,
    _list,
    parallel=lambda context, arguments: True,
)
READ = Tool(
    "read_mcp_resource",
    "mcp",
    "Read a resource from an MCP server.",
    _Address,
    _read,
    parallel=lambda context, arguments: True,
)
