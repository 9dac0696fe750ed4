"""The state of one turn, shared by the loop, its tools and the thread that started it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import anyio

from app_server.agent.history import History
from app_server.agent.items import Items
from app_server.config.schema import Config
from app_server.ids import new_id
from app_server.model.events import ModelError, Prompt, Retrying, Usage
from app_server.model.items import Message, ModelItem
from app_server.scope import ThreadScope
from app_server.settings import Settings
from app_server.store.log import Log
from app_server.tools.base import Item, TurnContext
from protocol.items import AgentMessageItem
from protocol.turns import (
    ErrorNotification,
    PlanStep,
    ThreadTokenUsage,
    ThreadTokenUsageUpdatedNotification,
    TokenCounts,
    TurnError,
    TurnPlanUpdatedNotification,
)


class AgentTurn(TurnContext):
    history: History  # Set, like the endpoint, by the loop's first step.

    def __init__(
        self, thread: ThreadScope, log: Log, items: Items, settings: Settings, config: Config
    ) -> None:
        super().__init__()
        self.id = new_id()
        self.thread = thread
        self.log = log
        self.items = items
        self.settings = settings
        self.config = config
        self.output_schema: dict[str, Any] | None = None
        self.side_log: Log | None = None  # Holds the history instead, if it is not the thread's.
        self.shows_messages = True
        self.last_message: AgentMessageItem | None = None
        # Settings that the client changed in mid-turn. They hold from the next request on.
        self.next_settings: tuple[Settings, Config] | None = None
        self.request_scope: anyio.CancelScope | None = None
        self._unshown: list[Callable[[], None]] = []

    def item(self, item: Item) -> AbstractContextManager[Item]:
        return self.items.open(self.id, item)

    def set_plan(self, plan: list[PlanStep], explanation: str | None) -> None:
        update = TurnPlanUpdatedNotification(
            thread_id=self.thread.id, turn_id=self.id, plan=plan, explanation=explanation
        )
        self.history.log.append("plan", update.to_json())
        self.emit(update)

    def transcript(self) -> list[ModelItem]:
        return [record.item for record in self.history.records]

    def requests(self) -> list[str]:
        return [
            record.item.text
            for record in self.history.records
            if record.topic in ("request", "earlier request") and isinstance(record.item, Message)
        ]

    def expect_input(self, shows: list[Callable[[], None]]) -> None:
        """Input was queued for the model. A response that has not seen it is dropped."""
        self._unshown += shows
        if self.request_scope:
            self.request_scope.cancel()

    @property
    def has_input(self) -> bool:
        return bool(self._unshown)

    def show_input(self) -> None:
        while self._unshown:
            self._unshown.pop(0)()

    def prompt(self, rendered: list[bytes]) -> Prompt:
        assert self.history.head is not None
        return Prompt(
            instructions=self.history.head.instructions,
            tools=self.history.head.tools,
            input=rendered,
            cache_key=self.history.head.cache_key,
            effort=self.settings.effort,
            summary=self.settings.summary,
            service_tier=self.settings.service_tier,
        )

    def report_retry(self, event: Retrying) -> None:
        error = TurnError(
            message=f"Reconnecting... {event.attempt}/{event.limit}",
            codex_error_info=event.cause.info,
            additional_details=event.cause.message,
        )
        self.emit(
            ErrorNotification(
                thread_id=self.thread.id, turn_id=self.id, error=error, will_retry=True
            )
        )

    def count_usage(
        self, spent: Usage, context: Usage | None = None
    ) -> ThreadTokenUsageUpdatedNotification:
        """Add a request to the thread's total. `context` is what the window holds, if not that."""
        before = stored_usage(self.log)
        added = _counts(spent)
        total = TokenCounts(
            **{
                name: count + (getattr(before.total, name) if before else 0)
                for name, count in added
            }
        )
        usage = ThreadTokenUsage(
            total=total,
            last=_counts(context) if context else added,
            model_context_window=self.endpoint.dialect.window,
        )
        # A review has its own history, whose size says nothing about the thread's.
        stored = usage
        if self.side_log:
            stored = usage.model_copy(update={"last": before.last if before else TokenCounts()})
        self.log.append("usage", stored.to_json(), self.id)
        self.history.measure(usage.last.total_tokens)
        return ThreadTokenUsageUpdatedNotification(
            thread_id=self.thread.id, turn_id=self.id, token_usage=usage
        )


def stored_usage(log: Log) -> ThreadTokenUsage | None:
    entry = log.latest("usage")
    return log.parse(entry, ThreadTokenUsage) if entry else None


def window_exceeded(reason: str) -> ModelError:
    hint = "Send less, or choose a model with a larger context window."
    return ModelError(f"{reason} {hint}", "contextWindowExceeded")


def _counts(usage: Usage) -> TokenCounts:
    return TokenCounts(
        total_tokens=usage.input + usage.output,
        input_tokens=usage.input,
        cached_input_tokens=usage.cached,
        cache_write_input_tokens=usage.cache_write,
        output_tokens=usage.output,
        reasoning_output_tokens=usage.reasoning,
    )
