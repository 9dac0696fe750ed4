"""What a model wire does: render items, build a request, read its stream and authorize it.

A wire has no state and does no I/O. Retries, HTTP and errors are the same for all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from app_server.model.dialects import Changes, Dialect
from app_server.model.events import Event, Prompt, Usage
from app_server.model.faults import ReportedError
from app_server.model.items import ModelItem
from app_server.model.payloads import Json

Rendered = TypeVar("Rendered")


class Target(NamedTuple):
    """Whom a request is for."""

    provider: str
    model: str
    dialect: Dialect
    verbosity: str | None = None


class Post(NamedTuple):
    path: str  # Under the provider's base URL.
    body: bytes


class StreamReader(ABC):
    """Turns one response's events into `Started`, `Delta` and `Finished`."""

    def __init__(self, provider: str) -> None:
        self.provider = provider
        self.complete = False
        self.usage: Usage | None = None
        self.cut_short: ReportedError | None = None  # Why a complete stream holds no whole answer.

    @abstractmethod
    def feed(self, event: Json) -> list[Event]:
        """What this event adds. Raises `ReportedError` if it says that the response failed."""

    @abstractmethod
    def feed_whole(self, response: Json) -> list[Event]:
        """For a server that answers at once, although it was asked for a stream."""

    @abstractmethod
    def close(self, marked: bool) -> list[Event]:
        """The stream has ended: `marked` if with `[DONE]`, which some send as their only ending."""

    def stop_early(self, reason: str) -> None:
        text = f"The model stopped before it had finished ({reason})."
        self.cut_short = ReportedError({"code": f"incomplete_{reason}", "message": text})


class ModelWire(ABC, Generic[Rendered]):
    limits: Changes = {}  # What this API cannot express, as changes to every model's dialect.

    @abstractmethod
    def render(self, item: ModelItem, target: Target) -> Rendered | None:
        """One item in this API's form, or None to leave it out.

        The result is cached and sent again in later requests, so `request` must not change it.
        """

    @abstractmethod
    def request(self, prompt: Prompt, rendered: Sequence[Rendered], target: Target) -> Post:
        """A streaming request. `rendered` stands for `prompt.input`."""

    @abstractmethod
    def reader(self, provider: str) -> StreamReader: ...

    def authorize(self, token: str) -> dict[str, str]:
        """The headers that carry a credential, with their names in lower case."""
        return {"authorization": f"Bearer {token}"}

    def compaction(
        self, prompt: Prompt, rendered: Sequence[Rendered], target: Target
    ) -> Post | None:
        """A request for a shorter input, if the API has one. It answers as Responses does."""
        return None
