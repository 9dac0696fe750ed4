"""A turn as the loop sees it: a frozen specification, and the endpoint that was opened for it.

Nothing outside `agent/` changes a turn. When a client changes the thread's settings, its owner
makes a new specification, which the loop takes up before its next request and the gate at once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from app_server.agent.conversation import Conversation
from app_server.agent.history import History
from app_server.agent.outcomes import Outcomes
from app_server.agent.repeats import Repeats
from app_server.config.schema import Config
from app_server.model.endpoint import Endpoint
from app_server.model.events import ModelError, Prompt, Retrying
from app_server.model.items import Configuration, ModelItem
from app_server.services.turn import TurnServices
from app_server.settings import Settings
from app_server.tools.toolset import Toolset
from protocol.items import AgentMessageItem
from protocol.turns import ErrorNotification, TurnError


class TurnSpec(NamedTuple):
    settings: Settings
    config: Config
    conversation: Conversation
    toolset: Toolset
    output_schema: dict[str, Any] | None = None


class TurnHooks(Protocol):
    """What the loop asks of hooks. A turn that has none never loads the code behind this."""

    async def begin(self) -> bool:
        """False if there is nothing to ask the model after all."""

    async def before_request(self) -> None: ...

    async def after_response(self, *, made_calls: bool) -> None: ...

    async def may_stop(self) -> bool:
        """False if a hook has given the model more to do."""


class AgentTurn:
    endpoint: Endpoint  # Set by `open_endpoint`. A turn that never asks the model has none.

    def __init__(self, scope: TurnServices, latest_spec: Callable[[], TurnSpec]) -> None:
        self.scope = scope
        self.latest_spec = latest_spec
        self.spec = latest_spec()  # The one that the model's present request was made from.
        self.conversation = self.spec.conversation
        self.repeats = Repeats()
        self.outcomes: Outcomes | None = None
        self.users_history: History | None = None  # For a sub-agent, that of the user's thread.
        self.hooks: TurnHooks | None = None  # Set once the turn is found to have any.
        self.last_message: AgentMessageItem | None = None

    @property
    def history(self) -> History:
        return self.conversation.history

    @property
    def has_hooks(self) -> bool:
        return self.latest_spec().config.has_hooks

    async def open_endpoint(self) -> None:
        settings, thread = self.spec.settings, self.scope.thread
        self.endpoint = await thread.server.models.open_endpoint(
            self.spec.config, settings.provider, settings.model
        )
        if self.endpoint.warning:
            thread.warn_once(self.endpoint.warning)

    async def learn_window(self) -> None:
        """Consult the last source of the window, which a first request does not wait for."""
        self.endpoint = await self.endpoint.with_window(self.spec.config)
        if warning := self.endpoint.window_warning:
            self.scope.thread.warn_once(warning)

    def configuration(self, output_schema: dict[str, Any] | None) -> Configuration:
        return Configuration(effort=self.spec.settings.effort, output_schema=output_schema)

    def missing_configuration(
        self, items: Sequence[ModelItem], output_schema: dict[str, Any] | None
    ) -> list[Configuration]:
        """The update that must follow `items`, where requests keep the head's configuration."""
        head, dialect = self.history.head, self.endpoint.dialect
        if head is None or not dialect.configuration_updates:
            return []
        told = next((x for x in reversed(items) if x.type == "configuration"), head.configuration)
        wanted = self.configuration(output_schema)
        same_effort = dialect.effort(told.effort) == dialect.effort(wanted.effort)
        return [] if same_effort and told.output_schema == output_schema else [wanted]

    def prompt(
        self, items: Sequence[ModelItem], output_schema: dict[str, Any] | None = None
    ) -> Prompt:
        """A request with the conversation's own head, so that it finds the provider's cache."""
        head, settings = self.history.head, self.spec.settings
        assert head is not None
        keeps_first = self.endpoint.dialect.configuration_updates
        configuration = head.configuration if keeps_first else self.configuration(output_schema)
        return Prompt(
            instructions=head.instructions,
            tools=head.tools,
            input=[*items, *self.missing_configuration(items, output_schema)],
            cache_key=head.cache_key,
            effort=configuration.effort,
            output_schema=configuration.output_schema,
            summary=settings.summary,
            service_tier=settings.service_tier,
            render_cache=self.history.render_cache,
        )

    def report_retry(self, event: Retrying) -> None:
        error = TurnError(
            message=f"Reconnecting... {event.attempt}/{event.limit} in {event.delay:.1f} s",
            codex_error_info=event.cause.info,
            additional_details=event.cause.message,
        )
        self.scope.emit(ErrorNotification(**self.address, error=error, will_retry=True))

    def report_usage(self) -> None:
        if (usage := self.conversation.usage).take_news():
            self.scope.emit(usage.notification(**self.address))

    def charge_goal(self) -> None:
        tokens, thread = self.conversation.usage.take_fresh_tokens(), self.scope.thread
        if thread.has_goal:
            thread.goal_tracker.spend(tokens, self.scope.id)

    @property
    def address(self) -> dict[str, Any]:
        """The members that tie a notification to this turn."""
        return {"thread_id": self.scope.thread.id, "turn_id": self.scope.id}


def window_exceeded(reason: str) -> ModelError:
    hint = "Send less, or choose a model with a larger context window."
    return ModelError(f"{reason} {hint}", "contextWindowExceeded")
