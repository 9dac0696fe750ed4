"""One hook as it is written: its handler, its matcher, and the hash that the user trusts. Pure."""

import json
import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, NonNegativeInt

from app_server.config.layers import version_of
from app_server.config.section import Section
from app_server.hooks.events import Event
from protocol.hooks import HookSource, HookTrustStatus

DEFAULT_SECONDS = 600
BRIEF_SECONDS, LONGEST_BRIEF_SECONDS = 1, 3
DEFAULT_CONTEXT_TOKENS = 2500


class _Handler(Section):
    timeout: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    status_message: str | None = Field(None, alias="statusMessage")
    on_failure: Literal["continue", "block"] | None = Field(None, alias="onFailure")


class CommandHandler(_Handler):
    type: Literal["command"]
    command: str = Field(pattern=r"\S")
    in_background: bool = Field(False, alias="async")
    context_tokens: NonNegativeInt | None = Field(None, alias="additionalContextLimit")


class McpToolHandler(_Handler):
    type: Literal["mcp_tool"]
    server: str
    tool: str
    input: dict[str, Any] = {}


Handler = CommandHandler | McpToolHandler


class Hook(NamedTuple):
    key: str
    event: Event
    matcher: str | None
    handler: Handler
    source: HookSource
    path: str
    order: int
    digest: str
    trust: HookTrustStatus
    enabled: bool

    @property
    def runs(self) -> bool:
        return self.enabled and self.trust in ("trusted", "managed")

    @property
    def seconds(self) -> int:
        return seconds_for(self.event, self.handler)

    @property
    def in_background(self) -> bool:
        """Nothing is left to own a background process once the session has ended."""
        wanted = isinstance(self.handler, CommandHandler) and self.handler.in_background
        return wanted and self.event.name != "SessionEnd"


def seconds_for(event: Event, handler: Handler) -> int:
    if handler.timeout is None:
        return BRIEF_SECONDS if event.brief else DEFAULT_SECONDS
    return max(1, min(handler.timeout, LONGEST_BRIEF_SECONDS) if event.brief else handler.timeout)


def digest_of(event: Event, matcher: str | None, handler: Handler) -> str:
    """Some clients work this out themselves, so it must be exactly what Codex would give."""
    members = handler.model_dump(by_alias=True, exclude_none=True)
    members["timeout"] = seconds_for(event, handler)
    if not event.adds_context or members.get("additionalContextLimit") == DEFAULT_CONTEXT_TOKENS:
        members.pop("additionalContextLimit", None)
    identity: dict[str, object] = {"event_name": event.snake_name, "hooks": [members]}
    if matcher is not None:
        identity["matcher"] = matcher
    text = json.dumps(
        identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str
    )
    return version_of(text.encode(errors="surrogatepass"))


def pattern_of(matcher: str | None) -> re.Pattern[str]:
    """Plain names joined by `|` must be equal. Raises `re.error` for a broken expression."""
    if matcher is None or matcher == "*":
        return re.compile("")
    plain = re.fullmatch(r"[\w|]+", matcher, re.ASCII)
    return re.compile(rf"\A(?:{matcher})\Z" if plain else matcher)


def matches(matcher: str | None, names: Collection[str]) -> bool:
    return matcher is None or any(map(pattern_of(matcher).search, names))
