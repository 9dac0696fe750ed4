"""Running a response's tool calls. Each gets one output, and the outputs keep the calls' order."""

import logging
from itertools import groupby

import anyio

from app_server.agent.history import Record, output_for
from app_server.agent.turn import AgentTurn
from app_server.model.items import Call, CallOutput
from app_server.store.database import StoreError
from app_server.tools.base import ToolError
from app_server.tools.toolbox import find_tool

MAX_PARALLEL = 8

log = logging.getLogger(__name__)


async def run_calls(turn: AgentTurn, calls: list[Call]) -> None:
    for parallel, neighbours in groupby(calls, lambda call: _is_parallel(turn, call)):
        group = list(neighbours)
        if parallel and len(group) > 1:
            await _run_together(turn, group)
            continue
        for call in group:
            turn.history.append([Record(item=await _run(turn, call))])


async def _run_together(turn: AgentTurn, calls: list[Call]) -> None:
    outputs: dict[int, CallOutput] = {}
    slots = anyio.Semaphore(MAX_PARALLEL)

    async def run(index: int) -> None:
        async with slots:
            outputs[index] = await _run(turn, calls[index])

    try:
        async with anyio.create_task_group() as tasks:
            for index in range(len(calls)):
                tasks.start_soon(run, index)
    finally:
        turn.history.append([Record(item=output) for _, output in sorted(outputs.items())])


def _is_parallel(turn: AgentTurn, call: Call) -> bool:
    try:
        return find_tool(turn, call.name).parallel(turn, call)
    except ToolError:
        return False


async def _run(turn: AgentTurn, call: Call) -> CallOutput:
    await anyio.lowlevel.checkpoint_if_cancelled()
    await turn.drain()
    try:
        result = await find_tool(turn, call.name).run(turn, call)
    except ToolError as error:
        result = str(error)
    except StoreError:
        raise
    except Exception as error:
        log.exception("the tool %s failed", call.name)
        result = f"{call.name} failed with an internal error: {error!r}"
    if isinstance(result, str):
        return output_for(call, result)
    return CallOutput(call_id=call.call_id, content=result, custom=call.custom)
