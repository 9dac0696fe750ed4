"""Starting, steering and stopping turns. A reply to input means that it is stored."""

from typing import Any

from app_server.handlers.request import Request, Route
from protocol.turns import (
    ReviewStartParams,
    ReviewStartResponse,
    ThreadCompactStartParams,
    ThreadCompactStartResponse,
    Turn,
    TurnInterruptParams,
    TurnInterruptResponse,
    TurnStartParams,
    TurnStartResponse,
    TurnSteerParams,
    TurnSteerResponse,
)


async def turn_start(request: Request, params: TurnStartParams) -> TurnStartResponse:
    turn_id = await request.server.threads.submit(params)
    thread = request.server.threads.loaded.find(params.thread_id)
    if thread and thread.services.lineage:  # Clients write to a sub-agent without resuming it.
        thread.subscribers.add(request.client)
    return TurnStartResponse(turn=Turn(id=turn_id))


async def turn_steer(request: Request, params: TurnSteerParams) -> TurnSteerResponse:
    return TurnSteerResponse(turn_id=await request.server.threads.steer(params))


async def turn_interrupt(request: Request, params: TurnInterruptParams) -> TurnInterruptResponse:
    request.server.threads.interrupt(params.thread_id, params.turn_id)
    return TurnInterruptResponse()


async def thread_compact_start(
    request: Request, params: ThreadCompactStartParams
) -> ThreadCompactStartResponse:
    await request.server.threads.compact(params.thread_id)
    return ThreadCompactStartResponse()


async def review_start(request: Request, params: ReviewStartParams) -> ReviewStartResponse:
    turn = await request.server.threads.review_code(params.thread_id, params.target)
    return ReviewStartResponse(turn=turn, review_thread_id=params.thread_id)


ROUTES: list[Route[Any]] = [
    Route("turn/start", TurnStartParams, turn_start),
    Route("turn/steer", TurnSteerParams, turn_steer),
    Route("turn/interrupt", TurnInterruptParams, turn_interrupt),
    Route("thread/compact/start", ThreadCompactStartParams, thread_compact_start),
    Route("review/start", ReviewStartParams, review_start),
]
