"""`update_plan`: the checklist that the user sees."""

from typing import Literal

from app_server.model.items import Frozen
from app_server.tools.base import Tool, ToolContext, ToolResult, text_result
from protocol.turns import PlanStep


class _Step(Frozen):
    step: str
    status: Literal["pending", "in_progress", "completed"]


class _Arguments(Frozen):
    plan: list[_Step]
    explanation: str | None = None


async def _run(context: ToolContext, call_id: str, arguments: _Arguments) -> ToolResult:
    plan = [
        PlanStep(step=x.step, status="inProgress" if x.status == "in_progress" else x.status)
        for x in arguments.plan
    ]
    context.set_plan(plan, arguments.explanation)
    return text_result("Plan updated")


UPDATE_PLAN = Tool(
    "update_plan",
    "plan",
    "Show the user your plan for a long task. Send the whole list each time.",
    _Arguments,
    _run,
    offered=lambda dialect: not dialect.lean,
)
