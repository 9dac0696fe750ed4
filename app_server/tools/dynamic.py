"""Tools that a client declares at `thread/start` and carries out itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import RootModel

from app_server.audience import AskError
from app_server.errors import ToolError
from app_server.gate.tool_calls import ClientCallEffect
from app_server.ids import now_ms
from app_server.model.declarations import function_spec, legal_name
from app_server.model.items import Part, Text
from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.masking import fit_parts, refuse_masks
from app_server.workspace.images import image_or_note
from protocol.client_tools import (
    DynamicFunction,
    DynamicNamespace,
    DynamicToolCallParams,
    DynamicToolCallResponse,
    DynamicToolSpec,
)
from protocol.items import DynamicContent, DynamicImage, DynamicText, DynamicToolCallItem


def dynamic_tools(specs: Sequence[DynamicToolSpec]) -> list[Tool[RootModel[Any]]]:
    """Every provider takes flat functions, so a tool in a namespace is `NAMESPACE__NAME`."""
    tools = []
    for spec in specs:
        if isinstance(spec, DynamicNamespace):
            tools += [_tool(function, spec) for function in spec.tools]
        else:
            tools.append(_tool(spec, None))
    return tools


def _tool(function: DynamicFunction, namespace: DynamicNamespace | None) -> Tool[RootModel[Any]]:
    name = legal_name(namespace.name, function.name) if namespace else legal_name(function.name)
    description = f"{namespace.description}\n" if namespace else ""
    spec = function_spec(name, (description + function.description).strip(), function.input_schema)
    run = partial(_run, namespace.name if namespace else None, function.name)
    return Tool(name, "client", "", RootModel[Any], run, adapt=lambda derived, dialect: spec)


async def _run(
    namespace: str | None, tool: str, context: ToolContext, call_id: str, given: RootModel[Any]
) -> ToolResult:
    turn, arguments = context.turn, given.root
    refuse_masks(context, given.model_dump_json())
    item = DynamicToolCallItem(id=call_id, namespace=namespace, tool=tool, arguments=arguments)
    params = DynamicToolCallParams(
        thread_id=turn.thread.id,
        turn_id=turn.id,
        call_id=call_id,
        namespace=namespace,
        tool=tool,
        arguments=arguments,
    )
    with turn.item(item):
        began = now_ms()
        item.success = False
        try:
            async with context.gate.admit(ClientCallEffect()):
                reply = await turn.ask(params, DynamicToolCallResponse)
        except AskError as error:
            text = f"dynamic tool request failed: {error}"
            item.content_items = [DynamicText(text=text)]
            raise ToolError(text) from None
        finally:
            item.duration_ms = now_ms() - began
        item.content_items, item.success = reply.content_items, reply.success
        item.status = "completed" if reply.success else "failed"
    parts = [part for content in reply.content_items for part in await _parts(content)]
    if not reply.success:
        parts.insert(0, Text(text="The tool reported an error:"))
    return ToolResult(await fit_parts(parts, context), failed=not reply.success)


async def _parts(content: DynamicContent) -> list[Part]:
    match content:
        case DynamicText():
            return [Text(text=content.text)]
        case DynamicImage() if content.image_url.startswith("data:"):
            encoded = content.image_url.partition(",")[2]
            return await to_thread.run_sync(image_or_note, encoded, abandon_on_cancel=True)
        case DynamicImage():
            # A provider that failed to fetch it would refuse every later request.
            return [Text(text=f"[An image is at {content.image_url}]")]
    return [Text(text="[Audio was left out.]")]
