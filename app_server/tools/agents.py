"""The tools with which the model hands work to sub-agents. Each call is one item."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from app_server.config.load import load_layers
from app_server.config.roles import find_roles
from app_server.errors import ToolError
from app_server.excerpts import shorten
from app_server.model.items import Frozen, FunctionSpec, ToolSpec
from app_server.services.team import Order
from app_server.tools.base import Tool, ToolContext, ToolResult, text_result
from protocol.items import AgentState, AgentTool, CollabAgentToolCallItem

WAIT_MS, SHORTEST_WAIT_MS, LONGEST_WAIT_MS = 300_000, 10_000, 3_600_000
MOST_ROLES_TEXT = 4000
_SPELLINGS = {"pendingInit": "pending_init", "notFound": "not_found"}


def _joined(given: object) -> object:
    """Models that were trained with Codex may send a message as a list of `items`."""
    if not isinstance(given, list):
        return given
    texts = [each.get("text") if isinstance(each, dict) else None for each in given]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("only text can be sent: name a file by its path in `message`")
    return "\n".join(map(str, texts))


_Message = Annotated[
    str,
    BeforeValidator(_joined),
    Field(validation_alias=AliasChoices("message", "items")),
]


class _Spawn(Frozen):
    message: _Message
    agent_type: str | None = None
    fork_context: bool | None = Field(None, description="Show it this conversation.")
    worktree: bool | None = Field(None, description="Give it a copy of the files.")
    model: str | None = Field(None, description="Only if the user names one.")
    reasoning_effort: str | None = None


class _Send(Frozen):
    target: str
    message: _Message
    interrupt: bool | None = None


class _Wait(Frozen):
    targets: list[str] = Field([], max_length=100)
    timeout_ms: int | None = None


class _Close(Frozen):
    target: str


class _Merge(Frozen):
    target: str
    overwrite: list[str] | None = None


class _Resume(Frozen):
    id: str


async def _spawn(context: ToolContext, call_id: str, given: _Spawn) -> ToolResult:
    order = Order(
        given.message,
        given.agent_type,
        given.model,
        given.reasoning_effort,
        bool(given.fork_context),
        bool(given.worktree),
    )
    with _item(context, call_id, "spawnAgent", [], given.message) as item:
        agent_id, nickname, settings = await context.turn.thread.team.spawn(order, call_id)
        item.model, item.reasoning_effort = settings.model, settings.effort or None
        item.receiver_thread_ids = [agent_id]
        item.agents_states = {agent_id: AgentState(status="pendingInit")}
    hint = {"note": "Its changes reach your files only by merge_agent."} if order.worktree else {}
    return _result(agent_id=agent_id, nickname=nickname, **hint)


async def _send(context: ToolContext, call_id: str, given: _Send) -> ToolResult:
    team = context.turn.thread.team
    agent_id = team.identify(given.target)
    with _item(context, call_id, "sendInput", [agent_id], given.message) as item:
        turn_id = await team.send(agent_id, given.message, call_id, interrupt=bool(given.interrupt))
        item.agents_states = {agent_id: AgentState(status="running")}
    return _result(submission_id=turn_id)


async def _wait(context: ToolContext, call_id: str, given: _Wait) -> ToolResult:
    team = context.turn.thread.team
    agent_ids = list(dict.fromkeys(map(team.identify, given.targets))) or team.awaited()
    if not agent_ids:
        raise ToolError("No sub-agent is at work.")
    milliseconds = min(max(given.timeout_ms or WAIT_MS, SHORTEST_WAIT_MS), LONGEST_WAIT_MS)
    with _item(context, call_id, "wait", agent_ids) as item:
        item.agents_states = await team.wait(agent_ids, milliseconds / 1000)
    ended = {key: state for key, state in item.agents_states.items() if state.status != "running"}
    room = context.dialect.output_limit // max(len(ended), 1)
    status = {key: for_model(state, room) for key, state in ended.items()}
    return _result(status=status, timed_out=not ended)


async def _merge(context: ToolContext, call_id: str, given: _Merge) -> ToolResult:
    from app_server.tools.patching.agent_merge import merge

    team = context.turn.thread.team
    place = await team.worktree_of(team.identify(given.target))
    return await merge(context, call_id, place, given.overwrite or ())


async def _close(context: ToolContext, call_id: str, given: _Close) -> ToolResult:
    team = context.turn.thread.team
    agent_id = team.identify(given.target)
    with _item(context, call_id, "closeAgent", [agent_id]) as item:
        before = await team.close(agent_id)
        ended = AgentState(status="shutdown") if before.status == "running" else before
        item.agents_states = {agent_id: ended}
    return _result(previous_status=for_model(before, context.dialect.output_limit))


async def _resume(context: ToolContext, call_id: str, given: _Resume) -> ToolResult:
    team = context.turn.thread.team
    agent_id = team.identify(given.id)
    with _item(context, call_id, "resumeAgent", [agent_id]) as item:
        item.agents_states = {agent_id: (state := await team.resume(agent_id))}
    return _result(status=for_model(state, context.dialect.output_limit))


@contextmanager
def _item(
    context: ToolContext,
    call_id: str,
    tool: AgentTool,
    agent_ids: list[str],
    prompt: str | None = None,
) -> Iterator[CollabAgentToolCallItem]:
    if prompt is not None and not prompt.strip():
        raise ToolError("The message is empty.")
    item = CollabAgentToolCallItem(
        id=call_id,
        tool=tool,
        sender_thread_id=context.turn.thread.id,
        receiver_thread_ids=agent_ids,
        prompt=prompt,
    )
    with context.turn.item(item):
        yield item
        item.status = "completed"


def _result(**members: object) -> ToolResult:
    return text_result(json.dumps(members, ensure_ascii=False))


def for_model(state: AgentState, limit: int) -> str | dict[str, str | None]:
    """A status as the model reads it, with a message of at most `limit` bytes."""
    if state.status in ("completed", "errored"):
        return {state.status: state.message and shorten(state.message, limit)}
    return _SPELLINGS.get(state.status, state.status)


def with_roles(spec: ToolSpec, context: ToolContext) -> ToolSpec:
    thread, settings = context.turn.thread, context.settings
    roles = find_roles(
        thread.server.home, load_layers(thread.server, settings.cwd, settings.config)
    )
    for fault in roles.faults:
        thread.warn_once(fault)
    listed = (
        f"{role.name}: {role.description}" if role.description else role.name
        for role in roles.by_name.values()
        if role.description or role.layer
    )
    assert isinstance(spec, FunctionSpec)
    choice = {"type": "string", "description": shorten("\n".join(listed), MOST_ROLES_TEXT)}
    properties = spec.parameters["properties"] | {"agent_type": choice}
    return spec.model_copy(update={"parameters": spec.parameters | {"properties": properties}})


def _tool(name: str, description: str, arguments: type[BaseModel], run: Any) -> Tool[Any]:
    return Tool(name, "agents", description, arguments, run, lambda dialect: not dialect.lean)


SPAWN_AGENT = _tool(
    "spawn_agent",
    "Start a sub-agent beside you, if asked to or for a large independent task. It knows only "
    "`message`. Give each its own files.",
    _Spawn,
    _spawn,
)
AGENT_TOOLS = (
    SPAWN_AGENT,
    _tool("send_input", "Message a sub-agent.", _Send, _send),
    _tool("wait_agent", "Wait for any sub-agent's result.", _Wait, _wait),
    replace(
        _tool("merge_agent", "Merge a sub-agent's worktree.", _Merge, _merge),
        edits=lambda arguments: True,
    ),
    _tool("close_agent", "Stop a sub-agent.", _Close, _close),
    _tool("resume_agent", "Undo close_agent.", _Resume, _resume),
)
