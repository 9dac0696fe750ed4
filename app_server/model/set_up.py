"""A provider as a user describes it in an editor: first to be tried, and then to be saved.

A key that is already known is never tried at a new address. Saving writes only what was given:
the key among the credentials, and the rest in our own `config.toml`.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import anyio

from app_server.config.hosted import WireApi
from app_server.config.keys import Table, merge
from app_server.config.load import load_config
from app_server.config.providers import ProviderSettings, check_url
from app_server.config.schema import Config
from app_server.model.account import checked_key, store_key
from app_server.model.authorization import SECRET_NAME
from app_server.model.credentials import ApiKey
from app_server.model.events import ModelError
from app_server.model.models import Models
from app_server.model.providers import Provider, at_address, find_provider
from app_server.scope import ServerScope


class AddressError(ModelError):
    pass


@dataclass(frozen=True)
class Draft:
    id: str | None
    base_url: str | None
    wire_api: WireApi | None
    api_key: str | None = field(repr=False)
    name: str | None = None


def drafted(config: Config, draft: Draft) -> tuple[Provider, WireApi | None]:
    """The provider to try, and its wire if that need not be found."""
    key = None if draft.api_key is None else ApiKey(checked_key(draft.api_key), "this set-up")
    address = _new_address(config, draft)
    if address is None:
        known = find_provider(config, draft.id or "")
        return known._replace(given_key=key), draft.wire_api or known.settings.wire_api
    # It has no id, so that no stored key is found for it.
    blank = Provider("", ProviderSettings(name=urlsplit(address).hostname), given_key=key)
    return at_address(blank, address, draft.wire_api or "responses"), draft.wire_api


async def save_provider(
    server: ServerScope, models: Models, draft: Draft, *, make_default: bool, model: str | None
) -> Config:
    """Returns the config as it is afterwards. If the draft is refused, nothing is written."""
    from app_server.config.write import edit_config

    assert draft.id
    config = load_config(server, None)
    table = _table(config, draft)
    entry = config.model_providers.get(draft.id) or ProviderSettings()
    entries = {**config.model_providers, draft.id: entry.model_copy(update=table)}
    after = config.model_copy(update={"model_providers": entries})
    provider = find_provider(after, draft.id)
    if provider.local and (draft.base_url or draft.api_key is not None):
        raise ModelError("The embedded model has no address and no key.", "badRequest")
    known = _known(config, draft)
    if known and urlsplit(known.base_url)[:2] != urlsplit(provider.base_url)[:2]:
        _refuse_to_move_keys(provider, draft)
    if draft.api_key is not None:
        config.check_login("api" if provider.uses_openai_account else None)
        provider = provider._replace(given_key=ApiKey(checked_key(draft.api_key), "this set-up"))
    changes: Table = {"model_providers": {draft.id: table}} if table else {}
    if make_default:
        # Config's `model` may be another provider's, so one is always written.
        model = model or await models.usual_model(after, provider)
        changes |= {"model_provider": draft.id, "model": model}
    if changes:
        await anyio.to_thread.run_sync(edit_config, server, lambda values: merge(values, changes))
    if draft.api_key is not None:
        await store_key(server.home, provider, draft.api_key)
    return load_config(server, None)


def _refuse_to_move_keys(moved: Provider, draft: Draft) -> None:
    """A key that was meant for one host must not follow its provider to another."""
    settings = moved.settings
    names = [*settings.http_headers, *settings.query_params]
    has_key = settings.env_key or settings.experimental_bearer_token or settings.auth
    in_request = settings.env_http_headers or any(map(SECRET_NAME.search, names))
    if moved.uses_openai_account or has_key or in_request:
        raise AddressError(
            f"`{draft.id}` has a key for its present host. Save the new one under another `id`.",
            "badRequest",
        )


def _table(config: Config, draft: Draft) -> Table:
    """The keys to write. A built-in provider that is left at its own address stays built in."""
    known, address = _known(config, draft), _new_address(config, draft)
    if known is None and address is None:
        raise AddressError(f"The provider `{draft.id}` needs a `baseUrl`.", "badRequest")
    wire = draft.wire_api
    if known and known.built_in:
        usual = known.settings.wire_api
        wire = (wire or usual) if address else None if wire == usual else wire
    values = {"name": draft.name, "base_url": address, "wire_api": wire}
    return {name: value for name, value in values.items() if value is not None}


def _known(config: Config, draft: Draft) -> Provider | None:
    with suppress(ModelError):
        return find_provider(config, draft.id) if draft.id else None
    return None


def _new_address(config: Config, draft: Draft) -> str | None:
    """None if the draft has none, or the provider's own."""
    if draft.base_url is None:
        return None
    try:
        address = check_url(draft.base_url)
    except ValueError:
        problem = "The address must be a URL that starts with http:// or https://."
        raise AddressError(problem, "badRequest") from None
    known = _known(config, draft)
    return None if known and address in (known.base_url, known.public_url) else address
