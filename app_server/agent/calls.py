"""Running a response's tool calls. Each gets one output, and the outputs keep the calls' order."""

import logging
from collections.abc import Sequence
from itertools import groupby

import anyio

from app_server.agent.history import Record, failure_of
from app_server.agent.tool_context import tool_context
from app_server.agent.turn import AgentTurn
from app_server.errors import RefusedError, ToolError
from app_server.model.items import Call, CallOutput, Part, Text
from app_server.secrets.masks import Masks
from app_server.store.database import StoreError
from app_server.tools.masking import EXPLANATION

MAX_PARALLEL = 8
# Tools of these kinds cannot change what makes another call fail.
_INERT_KINDS = ("goal", "plan", "view")

log = logging.getLogger(__name__)


async def run_calls(turn: AgentTurn, calls: list[Call]) -> None:
    for parallel, neighbours in groupby(calls, lambda call: _is_parallel(turn, call)):
        group = list(neighbours)
        if parallel and len(group) > 1:
            await _run_together(turn, group)
            continue
        for call in group:
            turn.history.append([Record(item=await _run(turn, call, only_reads=parallel))])


async def _run_together(turn: AgentTurn, calls: list[Call]) -> None:
    outputs: dict[int, CallOutput] = {}
    slots = anyio.Semaphore(MAX_PARALLEL)

    async def run(index: int) -> None:
        async with slots:
            outputs[index] = await _run(turn, calls[index], only_reads=True)

    try:
        async with anyio.create_task_group() as tasks:
            for index in range(len(calls)):
                tasks.start_soon(run, index)
    finally:
        turn.history.append([Record(item=output) for _, output in sorted(outputs.items())])


def _is_parallel(turn: AgentTurn, call: Call) -> bool:
    context = tool_context(turn)
    try:
        tool = turn.latest_spec().toolset.find(call.name, context.offered)
        return tool.parallel(context, tool.parse(call))
    except ToolError:
        return False


async def _run(turn: AgentTurn, call: Call, *, only_reads: bool) -> CallOutput:
    await anyio.lowlevel.checkpoint_if_cancelled()
    await turn.scope.drain()
    await turn.conversation.log.database.caught_up()  # A call is stored before it takes effect.
    secrets, settings, config = turn.scope.thread.secrets, turn.spec.settings, turn.spec.config
    secrets.note_paths(call.arguments, settings.cwd)
    await secrets.look(settings, config)  # The call may print a secret and then replace it.
    output, may_have_changed = await _output_of(turn, call)
    if turn.scope.thread.has_goal:
        turn.scope.thread.goal_tracker.progress.count_call(call, output)
    may_have_changed &= not only_reads
    note = turn.repeats.count(call, failed=output.failed, may_have_changed=may_have_changed)
    output = _masked(
        output.model_copy(update={"content": _with_note(output.content, note)}), secrets.masks
    )
    if turn.outcomes:
        turn.outcomes.calls.append((call, output))
    return output


def _with_note(parts: Sequence[Part], note: str) -> list[Part]:
    first, *others = parts
    if isinstance(first, Text):
        return [Text(text=first.text + note), *others]
    return [*parts, *[Text(text=note.strip())] * bool(note)]


def _masked(output: CallOutput, masks: Masks) -> CallOutput:
    """A model that took a mask for the value would think the file broken, so it is told."""
    first, *others = masks.in_item(output).content
    if isinstance(first, Text) and masks.written_in(first.text):
        first = Text(text=f"{first.text}\n{EXPLANATION}")
    return output.model_copy(update={"content": [first, *others]})


async def _output_of(turn: AgentTurn, call: Call) -> tuple[CallOutput, bool]:
    """Also says whether the call may have changed anything."""
    context = tool_context(turn)
    try:
        tool = turn.latest_spec().toolset.find(call.name, context.offered)
        arguments = tool.parse(call)
        unused = ", ".join(tool.unused_arguments(call, arguments))[:200]
        if turn.has_hooks:
            from app_server.agent.hooked.calls import run_hooked

            result = await run_hooked(turn, context, tool, call.call_id, arguments)
        else:
            result = await tool.run(context, call.call_id, arguments)
    except ToolError as error:
        if turn.outcomes and isinstance(error, RefusedError):
            turn.outcomes.any_refused = True
        return failure_of(call, str(error)), False
    except StoreError:
        raise
    except Exception as error:
        log.exception("the tool %s failed", call.name)
        return failure_of(call, f"{call.name} failed with an internal error: {error!r}"), False
    parts = result.parts
    if unused:
        parts = _with_note(parts, f"\n[These arguments are unknown, and had no effect: {unused}]")
    output = CallOutput(
        call_id=call.call_id, content=parts, custom=call.custom, failed=result.failed
    )
    return output, not (result.changed_nothing or tool.kind in _INERT_KINDS)
