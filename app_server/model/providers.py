"""Which provider a name means: the built-in ones, and those in config."""

import os
from typing import NamedTuple

from app_server.config.providers import LocalSettings, ProviderSettings, check_url
from app_server.config.schema import Config
from app_server.home import Home
from app_server.model.credentials import openai_credential
from app_server.model.dialects import ServerKind
from app_server.model.events import ModelError

EMBEDDED_ID = "embedded"

NO_MODEL = """\
No model is set up. Any one of these gives you one:
  - an OpenAI API key: set OPENAI_API_KEY, or run `treadle login --with-api-key`
  - a ChatGPT plan: run `treadle login`
  - Ollama or LM Studio: set model_provider = "ollama" or "lmstudio" in config.toml, or pass --oss
  - any other server: add it under [model_providers] in config.toml
  - the small embedded model: set model_provider = "embedded" (it needs the `local` extra)"""


class Provider(NamedTuple):
    id: str
    settings: ProviderSettings
    kind: ServerKind | None = None  # Known here only for the built-in ones.
    local: LocalSettings | None = None  # Set for the embedded model alone.

    @property
    def name(self) -> str:
        return self.settings.name or self.id

    @property
    def base_url(self) -> str:
        return self.settings.base_url or ""

    @property
    def uses_openai_account(self) -> bool:
        """Only such a provider is ever sent the user's OpenAI key or plan."""
        settings = self.settings
        own_key = settings.env_key or settings.experimental_bearer_token or settings.auth
        return settings.requires_openai_auth and not own_key


def is_configured(config: Config, home: Home) -> bool:
    """Whether the user has chosen a provider, or has credentials for the default one."""
    if config.model_provider is not None:
        return True
    provider = find_provider(config, None)
    return not provider.uses_openai_account or bool(openai_credential(home, provider.base_url))


def find_provider(config: Config, name: str | None) -> Provider:
    name = name or config.model_provider or "openai"
    if name == "oss" and name not in config.model_providers:
        name = config.oss_provider
    entry, built_in = config.model_providers.get(name), _built_in(config, name)
    if built_in:
        # An entry under a built-in name changes only the keys that it sets.
        changes = {key: getattr(entry, key) for key in entry.model_fields_set} if entry else {}
        settings = built_in.settings.model_copy(update=changes)
        return Provider(name, settings, built_in.kind, built_in.local)
    if entry is None:
        known = ", ".join(["openai", "ollama", "lmstudio", EMBEDDED_ID, *config.model_providers])
        raise ModelError(f"Model provider `{name}` not found. There are: {known}.", "badRequest")
    if entry.base_url is None:
        if not entry.requires_openai_auth:  # A default would send its key to someone else.
            raise ModelError(f"`model_providers.{name}` needs a `base_url`.", "badRequest")
        entry = entry.model_copy(update={"base_url": _openai_url(config)})
    return Provider(name, entry)


def _built_in(config: Config, name: str) -> Provider | None:
    match name:
        case "openai":
            url = _openai_url(config)
            settings = ProviderSettings(name="OpenAI", base_url=url, requires_openai_auth=True)
            return Provider(name, settings)
        case "ollama":
            settings = ProviderSettings(name="Ollama", base_url=_oss_url(11434))
            return Provider(name, settings, "ollama")
        case "lmstudio":
            settings = ProviderSettings(name="LM Studio", base_url=_oss_url(1234))
            return Provider(name, settings, "lmstudio")
        case "embedded":
            # Reading a long prompt on a slow processor takes many minutes.
            settings = ProviderSettings(name="Embedded model", stream_idle_timeout_ms=3_600_000)
            return Provider(name, settings, "llama.cpp", config.local or LocalSettings())
    return None


def _openai_url(config: Config) -> str:
    return config.openai_base_url or _url_from("OPENAI_BASE_URL") or "https://api.openai.com/v1"


def _oss_url(default_port: int) -> str:
    port = _url_from("CODEX_OSS_PORT", "http://localhost:{}/v1")
    return _url_from("CODEX_OSS_BASE_URL") or port or f"http://localhost:{default_port}/v1"


def _url_from(variable: str, template: str = "{}") -> str | None:
    value = os.environ.get(variable)
    try:
        return check_url(template.format(value)) if value else None
    except ValueError:
        raise ModelError(f"{variable} does not give a valid http(s) URL.", "badRequest") from None
