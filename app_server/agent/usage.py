"""The tokens and money that a thread has spent, and how full its model's window is."""

from collections.abc import Callable

from app_server.model.events import Usage
from app_server.store.log import Log
from protocol.base import Omittable
from protocol.turns import (
    ThreadCost,
    ThreadTokenUsage,
    ThreadTokenUsageUpdatedNotification,
    TokenCounts,
)


class StoredUsage(ThreadTokenUsage):
    # False if `last` is only repeated here: the request was not one on the thread's own history.
    measures_history: bool = True
    cost: Omittable[ThreadCost] = None


class UsageMeter:
    def __init__(self, log: Log) -> None:
        self._log = log
        entry = log.latest("usage")
        stored = log.parse(entry, StoredUsage) if entry else None
        self._total = stored.total if stored else TokenCounts()
        self._last = stored.last if stored else TokenCounts()
        self._window = stored.model_context_window if stored else None
        self._cost = stored.cost if stored else None
        self._unsaved = self._measured = self._unreported = self._missed_one = False
        self._fresh_tokens = 0
        self.turn_id = entry.turn if entry else None  # The latest turn that spent any.
        # A sub-agent's parent is told of each request here, with None for one that went uncounted.
        self.pass_on: Callable[[Usage | None], None] | None = None

    @property
    def reading(self) -> ThreadTokenUsage:
        return ThreadTokenUsage(
            total=self._total, last=self._last, model_context_window=self._window
        )

    def notification(self, thread_id: str, turn_id: str) -> ThreadTokenUsageUpdatedNotification:
        return ThreadTokenUsageUpdatedNotification(
            thread_id=thread_id, turn_id=turn_id, token_usage=self.reading, treadle=self._cost
        )

    def add(self, spent: Usage) -> None:
        before = self._cost
        if before or spent.cost is not None:
            partial = before.partial if before else self._missed_one or self._total.total_tokens > 0
            dollars = (before.cost_usd if before else 0) + (spent.cost or 0)
            self._cost = ThreadCost(cost_usd=dollars, partial=partial or spent.cost is None)
        sums = {name: count + getattr(self._total, name) for name, count in _counts(spent)}
        self._total, self._unsaved = TokenCounts(**sums), True
        if self.pass_on:
            self.pass_on(spent)
        self._fresh_tokens += max(0, spent.input - spent.cached) + spent.output

    def take_fresh_tokens(self) -> int:
        """The output and uncached input since the last call, which a goal is charged for."""
        tokens, self._fresh_tokens = self._fresh_tokens, 0
        return tokens

    def miss_request(self) -> None:
        """One was dropped before its provider had counted it, so the cost is too low."""
        self._missed_one = True
        if self._cost and not self._cost.partial:
            self._cost, self._unsaved = ThreadCost(cost_usd=self._cost.cost_usd, partial=True), True
        if self.pass_on:
            self.pass_on(None)

    def measure(self, history: Usage) -> None:
        self._last = _counts(history)
        self._unsaved = self._measured = True

    def save(self, turn_id: str, window: int) -> None:
        if self._measured:
            self._window = window
        if self._unsaved:
            stored = StoredUsage(
                **dict(self.reading), measures_history=self._measured, cost=self._cost
            )
            self._unsaved = self._measured = False
            self._unreported, self.turn_id = True, turn_id
            self._log.append("usage", stored.to_json(), turn_id)

    def take_news(self) -> bool:
        """Whether the reading has changed since clients were last told."""
        unreported, self._unreported = self._unreported, False
        return unreported


def _counts(usage: Usage) -> TokenCounts:
    return TokenCounts(
        total_tokens=usage.input + usage.output,
        input_tokens=usage.input,
        cached_input_tokens=usage.cached,
        cache_write_input_tokens=usage.cache_write,
        output_tokens=usage.output,
        reasoning_output_tokens=usage.reasoning,
    )
