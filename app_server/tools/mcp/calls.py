"""A model's call of an MCP tool, by its own name or through `mcp_call`, and the search for one."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic import Json as JsonText

from app_server.ids import now_ms
from app_server.model.items import Call, FunctionSpec, Part, Text
from app_server.tools import gate
from app_server.tools.base import Tool, ToolError, TurnContext, parse_arguments
from app_server.tools.mcp import catalogue
from app_server.tools.mcp.errors import McpError
from app_server.tools.mcp.held import Held, HeldServers
from app_server.tools.mcp.questions import ask_approval, relay_question
from app_server.tools.mcp.results import item_result, result_parts
from app_server.tools.outputs import fit
from app_server.tools.recording import recording
from protocol.items import McpToolCallError, McpToolCallItem
from protocol.mcp import Json, McpToolCallProgressNotification

CALL_SPEC = FunctionSpec(
    name="mcp_call",
    description="Call an MCP tool that was announced in a message or found by mcp_search.",
    parameters={
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The full name: mcp__SERVER__TOOL."},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name"],
    },
)
SEARCH_SPEC = FunctionSpec(
    name="mcp_search",
    description="Find MCP tools and their parameters, by keywords or by exact name.",
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
)


class Indirect(BaseModel):
    name: str
    # Some models write nested arguments as a string of JSON.
    arguments: dict[str, Any] | JsonText[dict[str, Any]] | None = None


class Search(BaseModel):
    query: str


@contextmanager
def tracked(turn: TurnContext, item: McpToolCallItem) -> Iterator[None]:
    """Open the item. A failure is recorded in it, and goes to the model."""
    with turn.item(item):
        try:
            yield
        except (McpError, ToolError) as error:
            text = error.for_model(item.server) if isinstance(error, McpError) else str(error)
            item.error = McpToolCallError(message=text)
            raise ToolError(text) from None


def _target(call: Call) -> tuple[str, Json]:
    if call.name != CALL_SPEC.name:
        return call.name, parse_arguments(call, RootModel[Json]).root
    indirect = parse_arguments(call, Indirect)
    return indirect.name, indirect.arguments or {}


async def _call(turn: TurnContext, call: Call) -> list[Part]:
    name, arguments = _target(call)
    held, entry = await turn.thread.get(HeldServers).resolve(name)
    item = McpToolCallItem(
        id=call.call_id,
        server=entry.server,
        tool=entry.tool,
        arguments=arguments,
        read_only_hint=entry.read_only,
    )
    with tracked(turn, item):
        ask = partial(ask_approval, turn, item, entry.spec.description)
        await gate.approve_mcp_call(turn, item, held.settings.approval_mode(entry.tool), ask)
        async with nullcontext() if entry.read_only else recording(turn):
            result = await _send(turn, held, item)
        item.result = item_result(result)
        item.status = "failed" if result.get("isError") else "completed"
    return fit(result_parts(result), turn.endpoint.dialect)


async def _send(turn: TurnContext, held: Held, item: McpToolCallItem) -> Json:
    about = {"thread_id": turn.thread.id, "turn_id": turn.id, "server_name": item.server}
    ask = partial(relay_question, turn.thread.audience, turn.settings.approval_policy, about)
    progress = _Progress(turn, item)
    began = now_ms()
    try:
        return await held.server.request(
            lambda session: session.call_tool(item.tool, item.arguments, None, progress.report),
            held.settings.tool_timeout_sec,
            ask,
        )
    finally:
        item.duration_ms = now_ms() - began


class _Progress:
    """Reports that come while the client is behind, or after the call's end, are dropped."""

    def __init__(self, turn: TurnContext, item: McpToolCallItem) -> None:
        self._turn = turn
        self._item = item
        self._draining = False

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if self._draining or self._item.duration_ms is not None:
            return
        text = message or (f"{progress:g} of {total:g}" if total else f"{progress:g}")
        turn = self._turn
        turn.emit(
            McpToolCallProgressNotification(
                thread_id=turn.thread.id, turn_id=turn.id, item_id=self._item.id, message=text
            )
        )
        self._draining = True
        try:
            await turn.drain()
        finally:
            self._draining = False


def _may_overlap(turn: TurnContext, call: Call) -> bool:
    try:
        found = turn.thread.get(HeldServers).lookup(_target(call)[0])
    except ToolError:
        return False
    return bool(found and (found[1].read_only or found[0].settings.supports_parallel_tool_calls))


async def _search(turn: TurnContext, call: Call) -> list[Part]:
    query = parse_arguments(call, Search).query
    servers = turn.thread.get(HeldServers)
    found = catalogue.search([entry for held in servers for entry in held.listing.entries], query)
    if not found:
        states = [f"{h.server.name} ({h.server.state}, {len(h.listing.entries)})" for h in servers]
        raise ToolError(f"No tool matches. Servers and their tool counts: {', '.join(states)}.")
    dialect = turn.endpoint.dialect
    while len(found) > 1 and sum(entry.size for entry in found) > dialect.output_limit:
        found.pop()
    return fit([Text(text=catalogue.line(entry.record)) for entry in found], dialect)


CALL = Tool(CALL_SPEC.name, lambda _: CALL_SPEC, _call, parallel=_may_overlap)
SEARCH = Tool(SEARCH_SPEC.name, lambda _: SEARCH_SPEC, _search, lambda *_: True)
