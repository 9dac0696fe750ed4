"""The model's tools for listing and reading what servers publish."""

import json

from pydantic import BaseModel

from app_server.model.items import Call, FunctionSpec, Part, Text
from app_server.tools.base import Tool, TurnContext, parse_arguments
from app_server.tools.mcp.calls import tracked
from app_server.tools.mcp.errors import McpError
from app_server.tools.mcp.held import Held, HeldServers
from app_server.tools.mcp.results import item_result, resource_part
from app_server.tools.outputs import fit
from protocol.items import McpToolCallItem

SHOWN = ("uri", "uriTemplate", "name", "description", "mimeType")

LIST_SPEC = FunctionSpec(
    name="list_mcp_resources",
    description="List the resources and URI templates of one MCP server, or of all.",
    parameters={"type": "object", "properties": {"server": {"type": "string"}}},
)
READ_SPEC = FunctionSpec(
    name="read_mcp_resource",
    description="Read a resource from an MCP server.",
    parameters={
        "type": "object",
        "properties": {"server": {"type": "string"}, "uri": {"type": "string"}},
        "required": ["server", "uri"],
    },
)


class Which(BaseModel):
    server: str | None = None


class Address(BaseModel):
    server: str
    uri: str


async def _list(turn: TurnContext, call: Call) -> list[Part]:
    name = parse_arguments(call, Which).server
    servers = turn.thread.get(HeldServers)
    chosen = [servers.named(name)] if name else [h for h in servers if h.server.state == "ready"]
    item = _item(call, name or "all", {"server": name} if name else {})
    with tracked(turn, item):
        text = "\n".join([line for held in chosen for line in await _lines(held)])
        text = text or "There are no resources."
        item.result = item_result({"content": [{"type": "text", "text": text}]})
        item.status = "completed"
    return fit([Text(text=text)], turn.endpoint.dialect)


async def _lines(held: Held) -> list[str]:
    server, timeout = held.server, held.settings.tool_timeout_sec
    try:
        listed = await server.request(lambda session: session.resources(), timeout)
        listed += await server.request(lambda session: session.resource_templates(), timeout)
    except McpError as error:
        return [error.for_model(server.name)]
    records = ({key: each[key] for key in SHOWN if key in each} for each in listed)
    return [json.dumps({"server": server.name} | each, ensure_ascii=False) for each in records]


async def _read(turn: TurnContext, call: Call) -> list[Part]:
    address = parse_arguments(call, Address)
    held = turn.thread.get(HeldServers).named(address.server)
    item = _item(call, address.server, address.model_dump())
    with tracked(turn, item):
        contents = await held.server.request(
            lambda session: session.read_resource(address.uri), held.settings.tool_timeout_sec
        )
        embedded = [{"type": "resource", "resource": each} for each in contents]
        item.result = item_result({"content": embedded})
        item.status = "completed"
    return fit([resource_part(each) for each in contents], turn.endpoint.dialect)


def _item(call: Call, server: str, arguments: object) -> McpToolCallItem:
    return McpToolCallItem(
        id=call.call_id, server=server, tool=call.name, arguments=arguments, read_only_hint=True
    )


LIST = Tool(LIST_SPEC.name, lambda _: LIST_SPEC, _list, lambda *_: True)
READ = Tool(READ_SPEC.name, lambda _: READ_SPEC, _read, lambda *_: True)
