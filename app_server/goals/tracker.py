"""A loaded thread's goal: what its turns spend on it, and what stops it.

The store has the truth, since any server may change a goal. So it is read again before each use,
and whatever has changed is told to the thread's clients.
"""

import time
from typing import Any

from app_server.goals.progress import Progress
from app_server.goals.stored import Goal, amend_goal, news_of, read_goal, write_goal
from app_server.store.log import Log
from app_server.thread_scope import ThreadScope
from protocol.goals import GoalStatus
from protocol.turns import Turn

# After the server has stopped a goal, a turn that it started for it may make this many requests.
WIND_UP_REQUESTS = 8


class GoalTracker:
    def __init__(self, thread: ThreadScope, log: Log) -> None:
        self._thread = thread
        self._log = log
        self._goal: Goal | None = None  # As clients know it.
        self._clock = time.monotonic()
        self._wind_up: int | None = None  # Requests made in this turn since we stopped the goal.
        self.progress = Progress()
        self.is_unattended = False  # The server started this turn, and the user has not spoken.
        self.objective_told: str | None = None  # As the model knew it in its latest request.
        self.ended_by_model = False  # In this turn, so that it needs no notice of that.

    @property
    def goal(self) -> Goal | None:
        self.refresh()
        return self._goal

    def refresh(self) -> bool:
        """Take up a change that another server made, and say whether there was one."""
        if self._log.database.is_behind or (stored := read_goal(self._log)) == self._goal:
            return False
        self.adopt(stored)
        self._thread.audience.emit(news_of(stored, self._thread.id))
        return True

    def adopt(self, goal: Goal | None) -> None:
        """Take up a goal that is stored already. The work on it gets a fresh start."""
        self._goal, self._clock = goal, time.monotonic()
        self.progress, self._wind_up, self.ended_by_model = Progress(), None, False

    def create(self, goal: Goal, turn_id: str) -> None:
        write_goal(self._log, goal)
        self.adopt(goal)
        self.objective_told = goal.objective
        self._thread.audience.emit(news_of(goal, self._thread.id, turn_id))

    def conclude(self, status: GoalStatus, turn_id: str) -> None:
        """On the model's word."""
        self._charge(0, turn_id, status=status, reason=None)
        self.ended_by_model, self._wind_up = True, None

    def stop(self, status: GoalStatus, cause: str, turn_id: str | None = None) -> None:
        """On the server's own decision, which the user is told."""
        reason = f"The goal was stopped: {cause}"
        self._change(turn_id, status=status, reason=reason)
        self._wind_up = 0
        self._thread.warn(reason)

    def hold(self) -> None:
        if (goal := self.goal) and goal.should_run:
            self._change(None, held=True)

    def hear_user(self) -> None:
        """A message may be what the work was stuck for, so it gets a fresh start."""
        self.progress, self.is_unattended = Progress(), False
        if (goal := self.goal) and goal.held:
            self._change(None, held=False)

    def begin_turn(self) -> None:
        self._clock, self._wind_up, self.ended_by_model = time.monotonic(), None, False

    def admit_request(self) -> bool:
        """False if the model works on, though it was told to wind up and nobody is watching."""
        if self._wind_up is None or not self.is_unattended:
            return True
        self._wind_up += 1
        return self._wind_up <= WIND_UP_REQUESTS

    def spend(self, tokens: int, turn_id: str) -> None:
        """After each request to a model, a sub-agent's too."""
        if (goal := self.goal) is None or (goal.status != "active" and self._wind_up is None):
            return
        self._charge(tokens, turn_id)
        if goal.status == "active" and self._goal and self._goal.status == "budgetLimited":
            cause = (
                f"it has used {self._goal.tokens_used:,} tokens of a budget of "
                f"{goal.token_budget:,}. To go on, raise the budget and resume the goal."
            )
            self.stop("budgetLimited", cause, turn_id)

    def check_progress(self, turn_id: str) -> None:
        if (stall := self.progress.stall) and (goal := self.goal) and goal.status == "active":
            cause = f"it makes no progress, since {stall}. Say what to try, then resume the goal."
            self.stop("blocked", cause, turn_id)

    def end_turn(self, turn: Turn) -> None:
        """For a turn in which the model worked, as opposed to a compaction or a review."""
        was_unattended, self.is_unattended = self.is_unattended, False
        if (goal := self.goal) is None or goal.status != "active":
            return
        self._charge(0, turn.id)
        if turn.error:
            is_quota = turn.error.codex_error_info == "usageLimitExceeded"
            cause = f"its turn failed. {turn.error.message}"
            self.stop("usageLimited" if is_quota else "blocked", cause, turn.id)
        elif was_unattended and turn.status == "completed":
            self.progress.count_turn()
            self.check_progress(turn.id)

    def _charge(self, tokens: int, turn_id: str, **changes: Any) -> None:
        assert self._goal
        since, self._clock = self._clock, time.monotonic()
        if self._goal.status == "active" or self._wind_up is not None:
            changes["time_used_ms"] = self._goal.time_used_ms + int((self._clock - since) * 1000)
        self._change(turn_id, tokens_used=self._goal.tokens_used + tokens, **changes)

    def _change(self, turn_id: str | None, **changes: Any) -> None:
        before, thread_id = self._goal, self._thread.id
        assert before
        after = before.changed(**changes)
        amend_goal(self._log, before, after)
        self._goal = after
        is_watched = "goals" in self._thread.audience.extensions
        stands_anew = is_watched and after.standing != before.standing
        if stands_anew or after.shown(thread_id) != before.shown(thread_id):
            self._thread.audience.emit(news_of(after, thread_id, turn_id))
