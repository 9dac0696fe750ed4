"""What a tool is, and what it sees of the turn that calls it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from app_server.audience import Reply
from app_server.config.schema import Config
from app_server.model.dialects import Dialect
from app_server.model.endpoint import Endpoint
from app_server.model.items import Call, ModelItem, Part, ToolSpec
from app_server.scope import Scope, ThreadScope
from app_server.settings import Settings
from protocol.base import Wire, explain
from protocol.items import ThreadItem
from protocol.turns import PlanStep, WarningNotification

Arguments = TypeVar("Arguments", bound=BaseModel)
Item = TypeVar("Item", bound=ThreadItem)


class ToolError(Exception):
    """A call that failed. Its text goes to the model, and should say what to do instead."""


class _Warned(set[str]):
    def __init__(self, thread: ThreadScope) -> None:
        super().__init__()


class TurnContext(Scope, ABC):
    """The turn in progress. An interrupt cancels it; its services last until it ends."""

    id: str
    thread: ThreadScope
    settings: Settings
    config: Config
    endpoint: Endpoint  # Not set in a turn that never asks the model.
    tool_specs: Sequence[ToolSpec] = ()  # The tools in the thread's requests.
    interrupted = False  # Its tasks are cancelled however it ends; this says that it was stopped.

    @abstractmethod
    def item(self, item: Item) -> AbstractContextManager[Item]:
        """Start `item`, and complete it on leaving, as it then stands, however the block ends.

        A status that is still "inProgress" becomes "failed". A task of the thread's scope may hold
        the block open past the end of the turn.
        """

    @abstractmethod
    def set_plan(self, plan: list[PlanStep], explanation: str | None) -> None: ...

    @abstractmethod
    def transcript(self) -> list[ModelItem]:
        """What the model has seen so far."""

    @abstractmethod
    def requests(self) -> list[str]:
        """What the user really said, oldest first: not all that the model sees in their role."""

    def interrupt(self) -> None:
        self.interrupted = True
        self.cancel()

    def emit(self, notification: Wire) -> None:
        self.thread.audience.emit(notification)

    async def drain(self) -> None:
        await self.thread.audience.drain()

    async def ask(self, params: Wire, reply: type[Reply]) -> Reply:
        """See `Audience.ask`. The thread's status and `serverRequest/resolved` are seen to."""
        return await self.thread.audience.ask(params, reply)

    def warn(self, message: str) -> None:
        self.emit(WarningNotification(thread_id=self.thread.id, message=message))

    def warn_once(self, message: str) -> None:
        """For what stays true from turn to turn."""
        if message not in (warned := self.thread.get(_Warned)):
            warned.add(message)
            self.warn(message)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    spec: Callable[[Dialect], ToolSpec]
    run: Callable[[TurnContext, Call], Awaitable[str | list[Part]]]
    # Whether this call may run beside its neighbours in the same response.
    parallel: Callable[[TurnContext, Call], bool] = lambda turn, call: False


def parse_arguments(call: Call, kind: type[Arguments]) -> Arguments:
    try:
        return kind.model_validate_json(call.arguments.strip() or "{}")
    except ValidationError as error:
        raise ToolError(f"Invalid arguments for {call.name}: {explain(error)}") from None
