"""The hooks around a tool call: before it, at a request for approval, and after it."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from app_server.agent.hooked.firing import context_of, fire, refusal
from app_server.agent.turn import AgentTurn
from app_server.errors import ToolError
from app_server.gate.commands import CommandEffect
from app_server.gate.connections import HostEffect, PortEffect
from app_server.gate.effect import ApprovableEffect
from app_server.gate.gate import DeclinedError
from app_server.hooks.runner import Subject, is_hooked
from app_server.model.items import Call, Text
from app_server.tools.base import Tool, ToolContext, ToolResult, text_result
from app_server.tools.hook_views import BASH, View, note_typing, view_of_edits, views_of

_COMMAND_HEADING = re.compile(r"\A(Wall time: .*\n)?Process (exited|running) (.*\n)+?Output:\n")


async def run_hooked(
    turn: AgentTurn, context: ToolContext, tool: Tool[Any], call_id: str, arguments: BaseModel
) -> ToolResult:
    if not is_hooked(turn.latest_spec().config, "PreToolUse", "PermissionRequest", "PostToolUse"):
        return await tool.run(context, call_id, arguments)
    views = await views_of(context, tool, arguments)
    if changed := await _before(turn, call_id, views):
        tool = turn.latest_spec().toolset.find(changed.name, context.offered)
        arguments = tool.parse(changed)
        views = await views_of(context, tool, arguments)

    async def consult(effect: ApprovableEffect) -> bool:
        return await rule_on(turn, effect, views, call_id)

    async def propose(texts: Mapping[Path, tuple[str, str]]) -> None:
        views.insert(0, await view_of_edits(context, texts))
        if await _before(turn, call_id, views[:1]):
            raise ToolError("Nothing was done: a hook changed this edit, which cannot be changed.")

    context = context._replace(gate=context.gate._replace(hooks=consult), propose_edits=propose)
    result = await tool.run(context, call_id, arguments)
    note_typing(context, arguments)
    return await _after(turn, call_id, views, result)


async def rule_on(
    turn: AgentTurn, effect: ApprovableEffect, views: Sequence[View] = (), call_id: str = ""
) -> bool:
    """Whether a hook grants what would otherwise be asked. Raises if one denies it."""
    if isinstance(effect, HostEffect):
        wish = f"network-access {effect.target.subject}"
        shown = {"command": shlex.split(effect.item.command)[-1], "description": wish}
        subjects = [Subject(BASH, {"tool_name": BASH[0], "tool_input": shown})]
    elif isinstance(effect, CommandEffect) and effect.justification:
        wish = effect.justification
        subjects = [_subject(x._replace(input=x.input | {"description": wish})) for x in views]
    elif isinstance(effect, PortEffect):
        return False  # That question is the user's own: the agent gains nothing by it.
    else:
        subjects = [_subject(view) for view in views]
    runs = await fire(turn, "PermissionRequest", *subjects, call_id=call_id)
    if reason := refusal(runs):
        raise DeclinedError(f"A hook of the user's denied this: {reason}")
    return any(run.outcome.allows for run in runs)


async def _before(turn: AgentTurn, call_id: str, views: Sequence[View]) -> Call | None:
    """The call to make instead, if a hook has changed it. Raises if one blocks it."""
    views = [view for view in views if view.acts]
    subjects = [_subject(view, tool_use_id=call_id) for view in views]
    runs = await fire(turn, "PreToolUse", *subjects, call_id=call_id)
    turn.conversation.inbox.store(context_of(runs))
    if reason := refusal(runs):
        raise ToolError(f"A hook of the user's blocked this call, and nothing was done: {reason}")
    for run in reversed(runs):
        if run.outcome.updated_input is not None:
            name, arguments = views[run.subject].rewritten(run.outcome.updated_input)
            return Call(call_id=call_id, name=name, arguments=json.dumps(arguments))
    return None


async def _after(
    turn: AgentTurn, call_id: str, views: Sequence[View], result: ToolResult
) -> ToolResult:
    subjects = [
        _subject(view, tool_use_id=call_id, tool_response=_response(view, result)) for view in views
    ]
    runs = await fire(turn, "PostToolUse", *subjects, call_id=call_id)
    turn.conversation.inbox.store(context_of(runs))
    reason = refusal(runs)
    return text_result(reason, failed=result.failed) if reason else result


def _subject(view: View, **more: Any) -> Subject:
    return Subject(view.names, {"tool_name": view.names[0], "tool_input": view.input, **more})


def _response(view: View, result: ToolResult) -> object:
    texts = [part.text for part in result.parts if isinstance(part, Text)]
    if view.names[0].startswith("mcp__"):
        content = [{"type": "text", "text": text} for text in texts]
        return {"content": content, "isError": result.failed}
    return _COMMAND_HEADING.sub("", "\n".join(texts))
