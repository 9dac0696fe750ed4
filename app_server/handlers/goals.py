"""Setting, reading and clearing a thread's goal."""

from typing import Any

from app_server.goals.stored import news_of
from app_server.handlers.request import Request, Route
from protocol import goals as wire


async def goal_set(
    request: Request, params: wire.ThreadGoalSetParams
) -> wire.ThreadGoalSetResponse:
    goal = await request.server.threads.goals.set(params)
    request.broadcast_after_reply(news_of(goal, params.thread_id))
    return wire.ThreadGoalSetResponse(goal=goal.shown(params.thread_id))


async def goal_get(
    request: Request, params: wire.ThreadGoalGetParams
) -> wire.ThreadGoalGetResponse:
    goal = await request.server.threads.goals.get(params.thread_id)
    if goal is None:
        return wire.ThreadGoalGetResponse()
    standing = goal.standing if "goals" in request.client.extensions else None
    return wire.ThreadGoalGetResponse(goal=goal.shown(params.thread_id), treadle=standing)


async def goal_clear(
    request: Request, params: wire.ThreadGoalClearParams
) -> wire.ThreadGoalClearResponse:
    if cleared := await request.server.threads.goals.clear(params.thread_id):
        request.broadcast_after_reply(news_of(None, params.thread_id))
    return wire.ThreadGoalClearResponse(cleared=cleared)


ROUTES: list[Route[Any]] = [
    Route("thread/goal/set", wire.ThreadGoalSetParams, goal_set),
    Route("thread/goal/get", wire.ThreadGoalGetParams, goal_get),
    Route("thread/goal/clear", wire.ThreadGoalClearParams, goal_clear),
]
