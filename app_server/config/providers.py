"""The keys that say where models are and how to talk to them."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from app_server.config.section import Section


def check_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url.strip().rstrip("/")


WireApi = Literal["responses", "chat"]
Url = Annotated[str, AfterValidator(check_url)]


class DialectSettings(Section):
    """Each key that is set replaces that member of `model.dialects.Dialect`."""

    window: PositiveInt | None = None
    shell: Literal["exec_command", "shell"] | None = None
    custom_tools: bool | None = None
    optional_arguments: bool | None = None
    web_search: bool | None = None
    images: bool | None = None
    developer_role: bool | None = None
    reasoning: bool | None = None
    replay_reasoning: bool | None = None
    reasoned_calls: bool | None = None
    remote_compaction: bool | None = None
    omit: frozenset[str] | None = None


class TokenCommand(Section):
    """A program that prints a bearer token."""

    command: str
    args: list[str] = Field(default_factory=list)
    cwd: Path | None = None
    timeout_ms: PositiveInt = 5_000
    refresh_interval_ms: NonNegativeInt = 300_000  # 0: only when the provider refuses the token.


class ProviderSettings(Section):
    name: str | None = None
    base_url: Url | None = None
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
    stream_idle_timeout_ms: PositiveInt = 300_000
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
    openai_base_url: Url | None = None
    chatgpt_issuer: Url = "https://auth.openai.com"
    local: LocalSettings | None = None

    def key_variables(self) -> set[str]:
        """The environment variables that hold any provider's credentials."""
        names = {"CODEX_API_KEY", "OPENAI_API_KEY"}
        for provider in self.model_providers.values():
            names.update(filter(None, [provider.env_key, *provider.env_http_headers.values()]))
        return names
