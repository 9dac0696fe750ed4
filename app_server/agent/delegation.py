"""The loop's part in delegating. A turn does not end while a sub-agent works for it."""

from app_server.agent.turn import AgentTurn
from app_server.config.schema import Config
from app_server.errors import ToolError
from app_server.services.turn import TurnServices


async def attend_to_agents(turn: AgentTurn) -> None:
    """Before each request: a sub-agent must have tokens left, and a parent hears of results."""
    scope = turn.scope
    if scope.root is not scope:
        check_allowance(scope, turn.spec.config)
    if scope.thread.has_team:
        await scope.thread.team.report(wait=False)


async def gather_agents(turn: AgentTurn) -> bool:
    """The model has answered. True if it must be asked again, since it had work outstanding."""
    thread = turn.scope.thread
    if not (thread.has_team and thread.team.awaited()):
        return False
    await thread.team.report(wait=True)
    return True


def check_allowance(turn: TurnServices, config: Config) -> None:
    thread = turn.root.thread
    is_unattended = thread.has_goal and thread.goal_tracker.is_unattended
    if is_unattended and (goal := thread.goal_tracker.goal) and goal.status == "budgetLimited":
        raise ToolError("The goal's budget is spent, so no sub-agent can go on.")
    if turn.root.delegated_tokens >= (limit := config.agents.max_tokens_per_turn):
        raise ToolError(
            f"The sub-agents have spent the {limit:,} tokens that `agents.max_tokens_per_turn` "
            "allows them in one of the user's turns, so none can go on in this one."
        )
