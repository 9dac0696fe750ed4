"""What the model is told of its thread's goal."""

from app_server.agent.history import Record
from app_server.agent.prompts import prompt, tagged
from app_server.agent.turn import AgentTurn
from app_server.goals.progress import MOST_IDLE_TURNS
from app_server.goals.stored import Goal
from app_server.goals.tracker import WIND_UP_REQUESTS
from app_server.model.events import ModelError
from app_server.model.items import Message, message
from app_server.secrets.masks import Masks

REMINDER_CHARACTERS = 500
OVERRUN = (
    f"The turn was ended, since the model made {WIND_UP_REQUESTS} more requests after its goal "
    "had been stopped."
)


async def tell_of_goal(turn: AgentTurn) -> None:
    """Before each request: append how the goal stands, unless the model knows."""
    thread, spec, history = turn.scope.thread, turn.spec, turn.history
    tracker = thread.goal_tracker
    tracker.check_progress(turn.scope.id)
    if not tracker.admit_request():
        raise ModelError(OVERRUN)
    goal = tracker.goal
    objective = goal.objective if goal else None
    if objective and objective != tracker.objective_told:
        await thread.secrets.look_for([objective], spec.settings, spec.config)
    tracker.objective_told = objective
    told = history.topics.get("goal")
    before = told.item.text if told and isinstance(told.item, Message) else None
    is_off = "goal" in spec.toolset.withheld or not thread.can_have_goal
    text = _standing(goal, waits=is_off or spec.settings.mode == "plan")
    if text is None and before and not tracker.ended_by_model:
        text = prompt("goal_off")
    if text and (text := tagged("goal", thread.secrets.masks.apply(text))) != before:
        history.append([Record(item=message("user", text), topic="goal")])


def reminder(goal: Goal, idle_turns: int, masks: Masks) -> Record:
    """What stands in for the user's message in a turn that the server starts."""
    objective = masks.apply(goal.objective)
    if len(objective) > REMINDER_CHARACTERS:
        objective = objective[:REMINDER_CHARACTERS] + "…"
    lines = [prompt("goal_go_on", objective=objective)]
    if goal.token_budget:
        lines.append(f"{goal.tokens_left} of its {goal.token_budget} tokens are left.")
    if idle_turns:
        lines.append(prompt("goal_idle", turns=MOST_IDLE_TURNS))
    return Record(item=message("user", tagged("goal_reminder", "\n".join(lines))), topic="notice")


def _standing(goal: Goal | None, *, waits: bool) -> str | None:
    """None if there is nothing to work on or to wind up."""
    if goal and goal.status == "active" and not waits:
        return prompt("goal", objective=goal.objective)
    if goal and goal.reason:
        return prompt("goal_stopped", reason=goal.reason)
    return None
