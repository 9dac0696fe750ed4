"""What a turn gives its tools: above all, a gate that reads the latest policy."""

from functools import partial
from typing import TYPE_CHECKING

from app_server.agent.turn import AgentTurn
from app_server.gate.effect import ApprovableEffect, Case
from app_server.gate.gate import Gate
from app_server.gate.policy import Policy
from app_server.tools.base import ToolContext
from protocol.turns import PlanStep, TurnPlanUpdatedNotification

if TYPE_CHECKING:
    from protocol.approvals import Review


def tool_context(turn: AgentTurn) -> ToolContext:
    scope, head = turn.scope, turn.history.head
    return ToolContext(
        turn=scope,
        gate=gate_of(turn),
        settings=turn.spec.settings,
        config=turn.spec.config,
        dialect=turn.endpoint.dialect,
        offered=head.tools if head else (),
        withheld=turn.latest_spec().toolset.withheld,
        transcript=turn.history.items,
        set_plan=partial(_set_plan, turn),
    )


def gate_of(turn: AgentTurn) -> Gate:
    scope, policy, judge = turn.scope, partial(policy_of, turn), partial(_judge, turn)
    return Gate(scope, policy, scope.thread.grants, scope.recorder, judge, partial(_hooks, turn))


def policy_of(turn: AgentTurn) -> Policy:
    spec, thread = turn.latest_spec(), turn.scope.thread
    widening = frozenset(grant for grant in thread.grants if grant.kind in ("folder", "hostPort"))
    temp, withheld = (
        thread.server.sandbox.temp_of(thread.session_id),
        frozenset(spec.toolset.withheld),
    )
    return Policy(
        spec.settings, spec.config, thread.server.home, temp, widening, withheld, thread.skill_rules
    )


async def _judge(turn: AgentTurn, case: Case) -> "Review":
    from app_server.agent.approval_judge import judge

    return await judge(turn, case)


async def _hooks(turn: AgentTurn, effect: ApprovableEffect) -> bool:
    if not turn.has_hooks:
        return False
    from app_server.agent.hooked.calls import rule_on

    return await rule_on(turn, effect)


def _set_plan(turn: AgentTurn, plan: list[PlanStep], explanation: str | None) -> None:
    update = TurnPlanUpdatedNotification(**turn.address, plan=plan, explanation=explanation)
    turn.conversation.log.append("plan", update.to_json())
    turn.scope.emit(update)
