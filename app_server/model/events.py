"""One request and its stream, as the loop sees them, whoever the provider is.

Each output item gives `Started`, any deltas, then `Finished`, under one `key`. Items may
interleave. After `Retrying`, the items of the failed attempt are void and a new stream begins.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from app_server.model.items import ModelItem, ToolSpec
from app_server.model.render_cache import RenderCache
from protocol.errors import RpcError
from protocol.turns import ErrorInfo


class Prompt(NamedTuple):
    instructions: str
    tools: Sequence[ToolSpec]
    input: Sequence[ModelItem]
    cache_key: str
    effort: str | None = None
    summary: str | None = None
    service_tier: str | None = None
    output_schema: dict[str, Any] | None = None
    tool_choice: Literal["auto", "none"] = "auto"
    render_cache: RenderCache | None = None


@dataclass(slots=True)
class Started:
    key: str  # The provider's id for the item, where it gave one.
    kind: Literal["message", "reasoning", "web_search", "call", "other"]
    phase: str | None = None


@dataclass(slots=True)
class Delta:
    key: str
    kind: Literal["text", "summary", "reasoning"]
    text: str
    index: int = 0  # Which part of the summary or the reasoning.


@dataclass(slots=True)
class Finished:
    key: str
    item: ModelItem


@dataclass(slots=True)
class Retrying:
    attempt: int
    limit: int
    cause: "ModelError"
    delay: float  # In seconds.


@dataclass(slots=True)
class Paused:
    """The response is whole, but the model has more to do when it is asked again."""


@dataclass(slots=True)
class ReasoningDropped:
    """The provider took the request, but kept some of its earlier reasoning from the model."""

    reason: str


Event = Started | Delta | Finished | Retrying | Paused | ReasoningDropped
OnEvent = Callable[[Event], Awaitable[None]]
Remedy = Literal["compact", "drop reasoning", "repair", "doubt size", "reopen"]


class Usage(NamedTuple):
    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    cost: float | None = None  # In US dollars, where the provider says.


class ModelError(RpcError):
    """A failed request. The message is for the user: the provider's own words, then a hint.

    `remedy` says what the loop can do about it: "compact" an input that is too long; "drop
    reasoning" that the provider no longer takes; "repair" a history that is refused for some other
    reason, by making it plainer or shorter; "doubt size", after a failure that may only mean that
    the input is too long; or "reopen" the endpoint, whose dialect has been narrowed to leave out a
    form that was refused.
    """

    def __init__(
        self,
        message: str,
        info: ErrorInfo = "other",
        remedy: Remedy | None = None,
    ) -> None:
        super().__init__(message)
        self.info = info
        self.remedy = remedy
