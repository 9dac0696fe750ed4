"""`update_plan`: the checklist that the user sees."""

from typing import Literal

from app_server.model.items import Call, Frozen, FunctionSpec
from app_server.tools.base import Tool, TurnContext, parse_arguments
from protocol.turns import PlanStep

_SPEC = FunctionSpec(
    name="update_plan",
    description="Show the user your plan for a long task. Send the whole list each time.",
    parameters={
        "type": "object",
        "properties": {
            "plan": {
                "type": "array",
                "items": {
                    "type": "object",
                    "properties": {
                        "step": {"type": "string"},
                        "status": {
                            "type": "string",
                            "enum": ["pending", "in_progress", "completed"],
                        },
                    },
                    "required": ["step", "status"],
                },
            },
            "explanation": {"type": "string"},
        },
        "required": ["plan"],
    },
)


class _Step(Frozen):
    step: str
    status: Literal["pending", "in_progress", "completed"]


class _Arguments(Frozen):
    plan: list[_Step]
    explanation: str | None = None


async def _run(turn: TurnContext, call: Call) -> str:
    arguments = parse_arguments(call, _Arguments)
    plan = [
        PlanStep(step=x.step, status="inProgress" if x.status == "in_progress" else x.status)
        for x in arguments.plan
    ]
    turn.set_plan(plan, arguments.explanation)
    return "Plan updated"


UPDATE_PLAN = Tool("update_plan", lambda dialect: _SPEC, _run)
