"""A model's call of an MCP tool, by its own name or through `mcp_call`, and the search for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import Field, RootModel
from pydantic import Json as JsonText
from pydantic.json_schema import SkipJsonSchema

from app_server.errors import ToolError
from app_server.gate.tool_calls import McpCallEffect
from app_server.ids import now_ms
from app_server.mcp import catalogue
from app_server.mcp.errors import McpError
from app_server.mcp.in_flight import Asker
from app_server.mcp.leases import ServerLease
from app_server.mcp.questions import relay_question
from app_server.mcp.results import item_result, result_parts
from app_server.model.items import Frozen, Text
from app_server.thread_scope import TurnScope
from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.masking import fit_parts, refuse_masks
from protocol.items import McpToolCallError, McpToolCallItem
from protocol.mcp import Json, McpToolCallProgressNotification
from protocol.policy import ApprovalPolicy


class _Target(Frozen):
    name: str = Field(description="The full name: mcp__SERVER__TOOL.")
    # Some models write nested arguments as a string of JSON.
    arguments: dict[str, Any] | SkipJsonSchema[JsonText[dict[str, Any]]] | None = None


class _Query(Frozen):
    query: str


@contextmanager
def tracked(turn: TurnScope, item: McpToolCallItem) -> Iterator[None]:
    """Open the item. A failure is recorded in it, and goes to the model."""
    with turn.item(item):
        try:
            yield
        except (McpError, ToolError) as error:
            text = error.for_model(item.server) if isinstance(error, McpError) else str(error)
            item.error = McpToolCallError(message=text)
            raise ToolError(text) from None


def direct_tool(name: str) -> Tool[RootModel[Json]]:
    """A server's tool, called by its own name."""
    return Tool(
        name,
        "mcp",
        "",
        RootModel[Json],
        lambda context, call_id, given: _call(
            context, call_id, _Target(name=name, arguments=given.root)
        ),
        parallel=lambda context, given: _may_overlap(context, _Target(name=name)),
    )


async def _call(context: ToolContext, call_id: str, target: _Target) -> ToolResult:
    turn = context.turn
    refuse_masks(context, target.model_dump_json())
    lease, entry = await turn.thread.mcp_servers.resolve(target.name)
    if "mcp_write" in context.withheld and not entry.read_only:
        raise ToolError("Only read-only MCP tools can be called in this conversation.")
    item = McpToolCallItem(
        id=call_id,
        server=entry.server,
        tool=entry.tool,
        arguments=target.arguments or {},
        read_only_hint=entry.read_only,
    )
    effect = McpCallEffect(item, entry.spec.description, lease.settings.approval_mode(entry.tool))
    with tracked(turn, item):
        async with context.gate.admit(effect) as permit:
            result = await _send(turn, lease, item, permit.policy.settings.approval_policy)
        item.result = item_result(result)
        item.status = "failed" if result.get("isError") else "completed"
    parts = await to_thread.run_sync(result_parts, result, abandon_on_cancel=True)
    return ToolResult(await fit_parts(parts, context), failed=item.status == "failed")


async def _send(
    turn: TurnScope, lease: ServerLease, item: McpToolCallItem, policy: ApprovalPolicy
) -> Json:
    about = {"thread_id": turn.thread.id, "turn_id": turn.id, "server_name": item.server}
    ask = partial(relay_question, turn.thread.audience, policy, about)
    progress = _Progress(turn, item)
    began = now_ms()
    try:
        return await lease.server.request(
            lambda session: session.call_tool(item.tool, item.arguments, None, progress.report),
            lease.settings.tool_timeout_sec,
            Asker(turn.thread.id, ask),
        )
    finally:
        item.duration_ms = now_ms() - began


class _Progress:
    """Reports that come while the client is behind, or after the call's end, are dropped."""

    def __init__(self, turn: TurnScope, item: McpToolCallItem) -> None:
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


def _may_overlap(context: ToolContext, target: _Target) -> bool:
    found = context.turn.thread.mcp_servers.lookup(target.name)
    return bool(found and (found[1].read_only or found[0].settings.supports_parallel_tool_calls))


async def _search(context: ToolContext, call_id: str, arguments: _Query) -> ToolResult:
    servers, dialect = context.turn.thread.mcp_servers, context.dialect
    entries = [entry for lease in servers for entry in lease.listing.entries]
    if not (found := catalogue.search(entries, arguments.query)):
        states = [f"{x.server.name} ({x.server.state}, {len(x.listing.entries)})" for x in servers]
        raise ToolError(f"No tool matches. Servers and their tool counts: {', '.join(states)}.")
    while len(found) > 1 and sum(entry.size for entry in found) > dialect.output_limit:
        found.pop()
    return ToolResult(
        await fit_parts([Text(text=catalogue.line(x.record)) for x in found], context)
    )


CALL = Tool(
    "mcp_call",
    "mcp",
    "Call an MCP tool that was announced in a message or found by mcp_search.",
    _Target,
    _call,
    parallel=_may_overlap,
)
SEARCH = Tool(
    "mcp_search",
    "mcp",
    "Find MCP tools and their parameters, by keywords or by exact name.",
    _Query,
    _search,
    parallel=lambda context, arguments: True,
)
