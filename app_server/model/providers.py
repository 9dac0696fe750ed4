"""Which provider a name means: the built-in ones, and those in config."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from app_server.config.hosted import HOSTED, HostedProvider, WireApi
from app_server.config.logins import LoginMethod
from app_server.config.providers import LocalSettings, ProviderSettings, check_url
from app_server.config.schema import Config
from app_server.home import Home
from app_server.model.credentials import ApiKey, Plan, openai_credential, read_credentials
from app_server.model.dialects import ServerKind
from app_server.model.events import ModelError

OPENAI_ID, EMBEDDED_ID = "openai", "embedded"
OPENAI_URL = "https://api.openai.com/v1"
BUILT_IN = (OPENAI_ID, *HOSTED, "ollama", "lmstudio", EMBEDDED_ID)

NO_MODEL = f"""\
No model is set up. Any one of these gives you one:
  - an OpenAI API key: set OPENAI_API_KEY, or run `treadle login --with-api-key`
  - a ChatGPT plan: run `treadle login`
  - another provider's key: set ANTHROPIC_API_KEY or the like, or run `treadle login PROVIDER`
    ({", ".join(HOSTED)})
  - Ollama or LM Studio: set model_provider = "ollama" or "lmstudio" in config.toml, or pass --oss
  - any other server: add it under [model_providers] in config.toml
  - the small embedded model: set model_provider = "embedded" (it needs the `local` extra)"""


class Provider(NamedTuple):
    id: str
    settings: ProviderSettings
    kind: ServerKind | None = None  # Known here only for the built-in ones.
    local: LocalSettings | None = None  # Set for the embedded model alone.
    hosted: HostedProvider | None = None  # The row whose rules hold at its address and wire.
    built_in: bool = False
    given_key: ApiKey | None = None  # One that is being tried, and is stored nowhere.
    login_objections: Mapping[LoginMethod, str] = {}  # They hold for the user's OpenAI account.

    @property
    def name(self) -> str:
        return self.settings.name or self.id

    @property
    def base_url(self) -> str:
        return self.settings.base_url or ""

    @property
    def public_url(self) -> str | None:
        """Without a password or a query, either of which may be a secret."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if url.netloc else None

    @property
    def uses_openai_account(self) -> bool:
        """Only such a provider is ever sent the user's OpenAI key or plan."""
        settings = self.settings
        own_key = settings.env_key or settings.experimental_bearer_token or settings.auth
        return settings.requires_openai_auth and not own_key


def credential_of(provider: Provider, home: Home) -> ApiKey | Plan | None:
    """Its key or plan. A stored key outranks a variable, which may be a leftover in a shell."""
    if provider.given_key:
        return provider.given_key
    stored = read_credentials(home).keys.get(provider.id)
    if stored and stored.base_url == provider.base_url:
        return ApiKey(stored.api_key, f"`treadle login {provider.id}`")
    if variable := provider.settings.env_key:
        key = os.environ.get(variable, "").strip()
        return ApiKey(key, variable) if key else None
    return openai_credential(home, provider.base_url) if provider.uses_openai_account else None


def lacks_credential(provider: Provider, home: Home) -> bool:
    needs_one = provider.settings.env_key or provider.uses_openai_account
    return bool(needs_one) and credential_of(provider, home) is None


def is_configured(config: Config, home: Home) -> bool:
    """Whether the user has chosen a provider, or has credentials for one."""
    if config.model_provider is not None:
        return True
    provider = chosen_provider(config, home)
    return not (provider.uses_openai_account and lacks_credential(provider, home))


def chosen_provider(config: Config, home: Home, name: str | None = None) -> Provider:
    """The one that is named, else config's, else OpenAI if it is set up, else one with a key."""
    if name := name or config.model_provider:
        return find_provider(config, name)
    openai = find_provider(config, OPENAI_ID)
    if not (openai.uses_openai_account and lacks_credential(openai, home)):
        return openai
    for other in dict.fromkeys([*read_credentials(home).keys, *HOSTED]):
        with suppress(ModelError):  # A broken one that nobody asked for must not be in the way.
            if credential_of(provider := find_provider(config, other), home):
                return provider
    return openai


def provider_names(config: Config) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *config.model_providers]))


def find_provider(config: Config, name: str) -> Provider:
    return _described(config, name)._replace(login_objections=config.login_objections())


def _described(config: Config, name: str) -> Provider:
    if name == "oss" and name not in config.model_providers:
        name = config.oss_provider
    entry = config.model_providers.get(name)
    try:
        if entry and entry.base_url is not None:
            check_url(entry.base_url)
    except ValueError:
        problem = f"`model_providers.{name}.base_url` must be a URL that starts with http(s)://."
        raise ModelError(problem, "badRequest") from None
    # Such a table says where requests go, so it must not inherit the key or wire of its namesake.
    is_own = name in HOSTED and entry and (entry.base_url or entry.requires_openai_auth)
    if built_in := None if is_own else _built_in(config, name):
        # An entry under a built-in name changes only the keys that it sets.
        changes = {key: getattr(entry, key) for key in entry.model_fields_set} if entry else {}
        if name in HOSTED and entry and (entry.auth or entry.experimental_bearer_token):
            changes = {"env_key": None} | changes
        settings = built_in.settings.model_copy(update=changes)
        same_wire = settings.wire_api == built_in.settings.wire_api
        hosted = built_in.hosted if same_wire else None
        return built_in._replace(settings=settings, hosted=hosted, built_in=True)
    if entry is None:
        known = ", ".join(provider_names(config))
        raise ModelError(f"Model provider `{name}` not found. There are: {known}.", "badRequest")
    if entry.base_url is None and not entry.requires_openai_auth:
        # A default would send its key to someone else.
        raise ModelError(f"`model_providers.{name}` needs a `base_url`.", "badRequest")
    return at_address(Provider(name, entry), entry.base_url or _openai_url(config), entry.wire_api)


def at_address(provider: Provider, base_url: str, wire: WireApi) -> Provider:
    """A provider that is reached at a hosted one's host and on its wire has the same rules."""
    if (base_url, wire) == (provider.base_url, provider.settings.wire_api) and provider.hosted:
        return provider
    place = urlsplit(base_url).hostname, wire
    rows = (x for x in HOSTED.values() if (urlsplit(x.base_url).hostname, x.wire_api) == place)
    settings = provider.settings.model_copy(update={"base_url": base_url, "wire_api": wire})
    return provider._replace(settings=settings, hosted=next(rows, None))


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
    if row := HOSTED.get(name):
        url = _hosted_url(name, row)
        settings = ProviderSettings(
            name=row.name, base_url=url, wire_api=row.wire_api, env_key=row.key_variable
        )
        return Provider(name, settings, hosted=row)
    return None


def _hosted_url(name: str, row: HostedProvider) -> str:
    """Whoever sets this variable for the provider's SDK has a key for that address, not ours."""
    given = _url_from(f"{name.upper()}_BASE_URL")
    return given.removesuffix(row.sdk_path) + row.sdk_path if given else row.base_url


def _openai_url(config: Config) -> str:
    return config.openai_base_url or _url_from("OPENAI_BASE_URL") or OPENAI_URL


def _oss_url(default_port: int) -> str:
    port = _url_from("CODEX_OSS_PORT", "http://localhost:{}/v1")
    return _url_from("CODEX_OSS_BASE_URL") or port or f"http://localhost:{default_port}/v1"


def _url_from(variable: str, template: str = "{}") -> str | None:
    value = os.environ.get(variable)
    try:
        return check_url(template.format(value)) if value else None
    except ValueError:
        raise ModelError(f"{variable} does not give a valid http(s) URL.", "badRequest") from None
