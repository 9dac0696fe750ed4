"""What a model wire does: render items, build a request, read its stream and authorize it.

A wire has no state and does no I/O. Retries, HTTP and errors are the same for all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from app_server.config.hosted import ChangesByModel, WireApi
from app_server.model.dialects import Changes, Dialect
from app_server.model.events import Event, Prompt, Usage
from app_server.model.faults import ReportedError
from app_server.model.items import ModelItem, Native, Output
from app_server.model.payloads import Json

Rendered = TypeVar("Rendered")

_KEEP_ALIVES = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")
_USUAL_NAMES = {"length": "max_output_tokens", "max_tokens": "max_output_tokens"}


class Target(NamedTuple):
    """Whom a request is for."""

    provider: str
    model: str
    dialect: Dialect
    wire: WireApi = "responses"
    verbosity: str | None = None

    def native(self, members: Json, of_message: Json | None = None) -> Native | None:
        """What came from here, to be kept with an item."""
        if not (members or of_message):
            return None
        return Native(
            provider=self.provider, wire=self.wire, members=members, of_message=of_message or {}
        )

    def own(self, item: Output) -> Native | None:
        """What was kept with an item, if it came from here."""
        native = item.native
        is_own = native and (native.provider, native.wire) == (self.provider, self.wire)
        return native if is_own else None


class Post(NamedTuple):
    path: str  # Under the provider's base URL.
    body: bytes


class StreamReader(ABC):
    """Turns one response's events into `Started`, `Delta` and `Finished`."""

    def __init__(self, target: Target) -> None:
        self.target = target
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

    def is_keep_alive(self, event: Json) -> bool:
        """Whether this event shows only that the connection is open, and not that a model works."""
        return event["type"] in _KEEP_ALIVES

    def stop_early(self, reason: str, details: str = "") -> None:
        reason = _USUAL_NAMES.get(reason, reason)
        text = f"The model stopped before it had finished ({reason}). {details}"
        self.cut_short = ReportedError({"code": f"incomplete_{reason}", "message": text})


class ModelWire(ABC, Generic[Rendered]):
    route: str  # Where responses are asked for, under the provider's base URL.
    headers: Mapping[str, str] = {}  # For every request, with their names in lower case.
    limits: Changes = {}  # What this API cannot express, as changes to every model's dialect.
    models: ChangesByModel = ()  # What is known of models on this API, at any provider.

    @abstractmethod
    def render(self, item: ModelItem, target: Target) -> Rendered | None:
        """One item in this API's form, or None to leave it out.

        The result is cached and sent again in later requests, so `request` must not change it.
        """

    @abstractmethod
    def request(self, prompt: Prompt, rendered: Sequence[Rendered], target: Target) -> Post:
        """A streaming request. `rendered` stands for `prompt.input`."""

    @abstractmethod
    def reader(self, target: Target) -> StreamReader: ...

    def authorize(self, key: str) -> dict[str, str]:
        """The headers that carry an API key, with their names in lower case."""
        return {"authorization": f"Bearer {key}"}

    def compaction(
        self, prompt: Prompt, rendered: Sequence[Rendered], target: Target
    ) -> Post | None:
        """A request for a shorter input, if the API has one.

        It is answered with a stream if it goes to `route`, and else with a list under `output`.
        """
        return None
