"""Goals: an objective for which the server starts turn after turn by itself."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Omittable, Wire
from protocol.threads import AboutThread

GoalStatus = Literal["active", "paused", "blocked", "usageLimited", "budgetLimited", "complete"]


class ThreadGoal(AboutThread):
    """`tokensUsed` is the output and the input that was not cached. Times are in seconds."""

    objective: str
    status: GoalStatus
    token_budget: int | None = None
    tokens_used: int
    time_used_seconds: int
    created_at: int
    updated_at: int


class GoalStanding(Wire):
    """For a client with the `goals` capability."""

    waiting: bool  # It is active, but starts no turn until the user speaks or sets it again.
    reason: str | None = None  # Why the server stopped it, or why it waits.


class ThreadGoalSetParams(AboutThread):
    """What is left out stays as it is. A `tokenBudget` of null lifts the budget."""

    objective: str | None = None
    status: GoalStatus | None = None
    token_budget: Annotated[int, Field(lt=2**63)] | None = None


class ThreadGoalSetResponse(Wire):
    goal: ThreadGoal


class ThreadGoalGetParams(AboutThread):
    pass


class ThreadGoalGetResponse(Wire):
    goal: ThreadGoal | None = None
    treadle: Omittable[GoalStanding] = None


class ThreadGoalClearParams(AboutThread):
    pass


class ThreadGoalClearResponse(Wire):
    cleared: bool


class ThreadGoalUpdatedNotification(AboutThread):
    turn_id: str | None = None
    goal: ThreadGoal
    treadle: Omittable[GoalStanding] = None


class ThreadGoalClearedNotification(AboutThread):
    pass
