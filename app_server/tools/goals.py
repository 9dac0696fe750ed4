"""`create_goal`, `update_goal` and `get_goal`. They make no item: clients are told of the goal."""

import json
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from app_server.errors import ToolError
from app_server.model.items import Frozen
from app_server.tools.base import Tool, ToolContext, ToolResult, text_result
from protocol.errors import RpcError

if TYPE_CHECKING:
    from app_server.goals.tracker import GoalTracker


class _Creation(Frozen):
    objective: str
    token_budget: int | None = Field(None, description="Only if the user gave one.")


class _Update(Frozen):
    status: Literal["complete", "blocked", "paused"]


class _Nothing(Frozen):
    pass


async def _create(context: ToolContext, call_id: str, arguments: _Creation) -> ToolResult:
    from app_server.goals.stored import Goal, checked

    if not context.turn.thread.can_have_goal:
        raise ToolError("This thread cannot have a goal. Do the work in this turn.")
    tracker = context.turn.thread.goal_tracker
    if (earlier := tracker.goal) and earlier.status != "complete":
        raise ToolError("This thread has an unfinished goal. Only the user can replace it.")
    try:
        goal = Goal(objective=arguments.objective, token_budget=arguments.token_budget)
        goal = checked(goal, context.config.goals.max_goal_token_budget)
    except RpcError as error:
        raise ToolError(str(error)) from None
    tracker.create(goal, context.turn.id)
    return _report(context, tracker)


async def _update(context: ToolContext, call_id: str, arguments: _Update) -> ToolResult:
    tracker = context.turn.thread.goal_tracker
    if (goal := tracker.goal) is None:
        raise ToolError("This thread has no goal.")
    if goal.objective != tracker.objective_told:
        raise ToolError("The user has just changed the objective, so the goal stays as it is.")
    if goal.status == "active" or arguments.status == "complete":
        tracker.conclude(arguments.status, context.turn.id)
    return _report(context, tracker)


async def _get(context: ToolContext, call_id: str, arguments: _Nothing) -> ToolResult:
    return _report(context, context.turn.thread.goal_tracker)


def _report(context: ToolContext, tracker: "GoalTracker") -> ToolResult:
    goal = tracker.goal
    shown = goal and goal.shown(context.turn.thread.id).model_dump()
    report = {"goal": shown, "remainingTokens": goal and goal.tokens_left}
    return text_result(json.dumps(report, ensure_ascii=False))


CREATE_GOAL = Tool(
    "create_goal",
    "goal",
    "Set a goal that restarts you until it is met. Only if the user explicitly asks for a goal.",
    _Creation,
    _create,
    offered=lambda dialect: not dialect.lean,
)
UPDATE_GOAL = Tool(
    "update_goal",
    "goal",
    "End the goal: complete once verified, blocked if only the user can help, paused if they ask.",
    _Update,
    _update,
)
# The model is told of its goal and budget in messages, so this is for those that call it by habit.
GET_GOAL = Tool("get_goal", "goal", "", _Nothing, _get, offered=lambda dialect: False)
GOAL_TOOLS: tuple[Tool[Any], ...] = (CREATE_GOAL, UPDATE_GOAL, GET_GOAL)


def wants_goal_tools(context: ToolContext) -> bool:
    """A large window has them from the start, so that setting a goal does not lose its cache."""
    thread = context.turn.thread
    return (thread.can_have_goal and not context.dialect.lean) or thread.has_goal
