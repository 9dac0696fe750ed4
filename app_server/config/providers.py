"""The keys that say where models are and how to talk to them."""

from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from app_server.config.hosted import HOSTED, WireApi
from app_server.config.section import OR_PLACEHOLDER, Section


def check_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with http:// or https://")
    return _tidy_url(url)


def _tidy_url(url: str) -> str:
    return url.strip().rstrip("/")


Url = Annotated[str, AfterValidator(check_url)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """In US dollars for a million tokens. The cache's prices are `input` unless they are given."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


class DialectSettings(Section):
    """Each key that is set replaces that member of `model.dialects.Dialect`."""

    window: PositiveInt | None = None
    max_output: PositiveInt | None = None
    price: Price | None = None
    shell: Literal["exec_command", "shell"] | None = None
    editing: Literal["apply_patch", "edit"] | None = None
    custom_tools: bool | None = None
    optional_arguments: bool | None = None
    guided: bool | None = None
    web_search: bool | None = None
    images: bool | None = None
    developer_role: bool | None = None
    reasoning: bool | None = None
    efforts: tuple[Effort, ...] | None = None
    default_effort: Effort | None = None
    think_tags: bool | None = None
    replay_reasoning: bool | None = None
    reasoned_calls: bool | None = None
    remote_compaction: bool | None = None
    schema_member: Literal["text.format", "response_format", "instructions"] | None = None
    omit: frozenset[str] | None = None
    extra_members: dict[str, Any] | None = None
    leading_instructions: bool | None = None
    configuration_updates: bool | None = None
    verbatim_items: bool | None = None
    unknown_members: bool | None = None
    signed_calls: bool | None = None
    user_after_tool: bool | None = None
    nine_character_ids: bool | None = None
    finish_reasons: frozenset[str] | None = None
    thinking: Literal["adaptive", "budget", "unasked"] | None = None
    cache_marks: bool | None = None
    extra_tool_members: dict[str, Any] | None = None


class TokenCommand(Section):
    """A program that prints a bearer token."""

    command: str
    args: list[str] = Field(default_factory=list)
    cwd: Path | None = None
    timeout_ms: PositiveInt = 5_000
    refresh_interval_ms: NonNegativeInt = 300_000  # 0: only when the provider refuses the token.


class ProviderCapabilities(Section):
    external_web_access: bool = True  # Whether its web search may be live.


class ProviderSettings(Section):
    name: str | None = None
    # It is checked when the provider is used, so that one unfinished entry stops no other.
    base_url: Annotated[str, AfterValidator(_tidy_url)] | None = None
    wire_api: WireApi = "responses"
    env_key: str | None = None
    env_key_instructions: str | None = None
    experimental_bearer_token: str | None = Field(default=None, repr=False)
    auth: TokenCommand | None = None
    requires_openai_auth: bool = False
    query_params: dict[str, str] = Field(default_factory=dict, repr=False)
    http_headers: dict[str, str] = Field(default_factory=dict, repr=False)
    env_http_headers: dict[str, str] = Field(default_factory=dict)
    request_max_retries: NonNegativeInt = 4
    stream_max_retries: NonNegativeInt = 5
    stream_idle_timeout_ms: Annotated[PositiveInt, OR_PLACEHOLDER] = 300_000
    capabilities: ProviderCapabilities | None = None
    dialect: DialectSettings | None = None


class LocalSettings(Section):
    """The embedded model."""

    model: str | None = None
    context_window: PositiveInt | None = None
    threads: PositiveInt | None = None


class ProviderKeys(Section):
    model_providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    model_dialects: dict[str, DialectSettings] = Field(default_factory=dict)  # By name pattern.
    model_verbosity: Literal["low", "medium", "high"] | None = None
    oss_provider: str = "ollama"
    openai_base_url: Annotated[Url | None, OR_PLACEHOLDER] = None
    chatgpt_issuer: Url = "https://auth.openai.com"
    local: LocalSettings | None = None

    def key_variables(self) -> set[str]:
        """The environment variables that hold any provider's credentials."""
        names = {"CODEX_API_KEY", "OPENAI_API_KEY", *(x.key_variable for x in HOSTED.values())}
        for provider in self.model_providers.values():
            names.update(filter(None, [provider.env_key, *provider.env_http_headers.values()]))
        return names
