"""A goal as it is stored, and the rules for changing one.

It is a column of the thread's row and no part of the log. So a revert leaves it, a fork starts
without it, and a server that lacks the thread's claim can still pause or clear it.
"""

import json
from typing import Any, Self

from pydantic import Field, ValidationError

from app_server.ids import new_id, now_ms
from app_server.model.items import Frozen
from app_server.store import catalog
from app_server.store.database import StoreError
from app_server.store.log import Log
from protocol.base import dump
from protocol.errors import RpcError
from protocol.goals import (
    GoalStanding,
    GoalStatus,
    ThreadGoal,
    ThreadGoalClearedNotification,
    ThreadGoalUpdatedNotification,
)

MAX_OBJECTIVE_CHARACTERS = 4000
HELD = "The goal is waiting for you. Send a message or resume the goal, and it goes on."

News = ThreadGoalUpdatedNotification | ThreadGoalClearedNotification


class Goal(Frozen):
    id: str = Field(default_factory=new_id)
    objective: str = ""
    status: GoalStatus = "active"
    token_budget: int | None = None
    tokens_used: int = 0
    time_used_ms: int = 0
    created_ms: int = Field(default_factory=now_ms)
    updated_ms: int = Field(default_factory=now_ms)
    held: bool = False  # No turn starts until the user sends a message or sets the goal again.
    reason: str | None = None  # Why the server stopped it, in words for the user.

    @property
    def should_run(self) -> bool:
        return self.status == "active" and not self.held

    @property
    def tokens_left(self) -> int | None:
        return None if self.token_budget is None else max(0, self.token_budget - self.tokens_used)

    @property
    def standing(self) -> GoalStanding:
        waiting = self.status == "active" and self.held
        return GoalStanding(waiting=waiting, reason=HELD if waiting else self.reason)

    def changed(self, **changes: Any) -> Self:
        """A goal cannot be active without any budget left."""
        goal = self.model_copy(update={**changes, "updated_ms": now_ms()})
        if goal.status == "active" and goal.tokens_left == 0:
            return goal.model_copy(update={"status": "budgetLimited"})
        return goal

    def shown(self, thread_id: str) -> ThreadGoal:
        return ThreadGoal(
            thread_id=thread_id,
            objective=self.objective,
            status=self.status,
            token_budget=self.token_budget,
            tokens_used=self.tokens_used,
            time_used_seconds=self.time_used_ms // 1000,
            created_at=self.created_ms // 1000,
            updated_at=self.updated_ms // 1000,
        )


def checked(goal: Goal, most_tokens: int | None) -> Goal:
    """For one whose objective or budget has just come from a client or the model."""
    objective = goal.objective.strip()
    if not objective:
        raise RpcError("goal objective must not be empty")
    if len(objective) > MAX_OBJECTIVE_CHARACTERS:
        raise RpcError(f"goal objective must be at most {MAX_OBJECTIVE_CHARACTERS} characters")
    if goal.token_budget is not None and goal.token_budget <= 0:
        raise RpcError("a goal's token budget must be positive")
    if most_tokens and (goal.token_budget or 0) > most_tokens:
        raise RpcError(f"a goal's budget must be at most {most_tokens}: `max_goal_token_budget`")
    objective, budget = (
        objective.encode(errors="replace").decode(),
        goal.token_budget or most_tokens,
    )
    return goal.model_copy(update={"objective": objective, "token_budget": budget})


def news_of(goal: Goal | None, thread_id: str, turn_id: str | None = None) -> News:
    if goal is None:
        return ThreadGoalClearedNotification(thread_id=thread_id)
    return ThreadGoalUpdatedNotification(
        thread_id=thread_id, turn_id=turn_id, goal=goal.shown(thread_id), treadle=goal.standing
    )


def read_goal(log: Log) -> Goal | None:
    stored = catalog.goal_of(log.database, log.key)
    try:
        return Goal.model_validate_json(stored) if stored else None
    except ValidationError:
        cause = "this thread's goal is damaged, and must be cleared"
        raise StoreError(log.database.path, cause) from None


def write_goal(log: Log, goal: Goal | None) -> None:
    catalog.update(log.database, log.key, goal=dump(goal).decode() if goal else None)


def amend_goal(log: Log, before: Goal, after: Goal) -> None:
    """Store only what differs, so that a change made meanwhile by another server is kept."""
    changes = {name: value for name, value in after if value != getattr(before, name)}
    log.database.write(
        """UPDATE threads SET goal = json_patch(goal, ?)
        WHERE key = ? AND json_extract(goal, '$.id') = ?""",
        *(json.dumps(changes), log.key, before.id),
    )
