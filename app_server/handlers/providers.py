"""`treadle/provider/*`: listing, trying and saving providers, and moving a thread to another."""

from typing import Any

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.models import describe_models
from app_server.handlers.request import Request, Route
from app_server.home import Home
from app_server.model.credentials import ApiKey
from app_server.model.embedded.weights import require_extra
from app_server.model.events import ModelError
from app_server.model.providers import (
    BUILT_IN,
    chosen_provider,
    credential_of,
    find_provider,
    lacks_credential,
    provider_names,
)
from app_server.model.set_up import AddressError, Draft, drafted, save_provider
from app_server.model.trial import NoApiError, try_provider
from protocol import providers as wire
from protocol.errors import INVALID_PARAMS, RpcError

_FAULT_KINDS: dict[str, wire.FaultKind] = {"unauthorized": "key", "usageLimitExceeded": "quota"}


async def provider_list(
    request: Request, params: wire.ProviderListParams
) -> wire.ProviderListResponse:
    config, home = load_config(request.server, None), request.server.home
    return wire.ProviderListResponse(data=[_info(config, home, x) for x in provider_names(config)])


async def provider_check(
    request: Request, params: wire.ProviderCheckParams
) -> wire.ProviderCheckResponse:
    if not (params.id or params.base_url):
        raise RpcError("Invalid params: give an `id` or a `baseUrl`", INVALID_PARAMS)
    config, models = load_config(request.server, None), request.server.models
    try:
        provider, wire_api = drafted(config, _draft(params.id, params))
        catalog, listing = await try_provider(provider, wire_api, models.new_catalog)
    except ModelError as error:
        fault = wire.ProviderFault(kind=_kind_of(error), message=error.message)
        return wire.ProviderCheckResponse(fault=fault)
    found = catalog.provider
    return wire.ProviderCheckResponse(
        # What the client gave, it may have back. A password in config stays there.
        base_url=found.base_url if params.base_url else found.public_url,
        wire_api=found.settings.wire_api,
        models=[x for x in describe_models(catalog, config, listing, None) if not x.hidden],
    )


async def provider_save(
    request: Request, params: wire.ProviderSaveParams
) -> wire.ProviderSaveResponse:
    if params.model and not params.make_default:
        raise RpcError("Invalid params: `model` needs `makeDefault`", INVALID_PARAMS)
    server, draft = request.server, _draft(params.id, params, params.name)
    config = await save_provider(
        server, server.models, draft, make_default=params.make_default, model=params.model
    )
    return wire.ProviderSaveResponse(provider=_info(config, server.home, params.id))


async def thread_provider_set(
    request: Request, params: wire.ThreadProviderSetParams
) -> wire.ThreadProviderSetResponse:
    threads = request.server.threads
    settings = await threads.move(params.thread_id, params.model_provider, params.model)
    return wire.ThreadProviderSetResponse(model_provider=settings.provider, model=settings.model)


def _draft(provider_id: str | None, fields: wire.ProviderFields, name: str | None = None) -> Draft:
    return Draft(provider_id, fields.base_url, fields.wire_api, fields.api_key, name)


def _info(config: Config, home: Home, name: str) -> wire.ProviderInfo:
    try:
        is_default = chosen_provider(config, home).id == name
    except ModelError:
        is_default = config.model_provider == name
    about: dict[str, Any] = {"id": name, "is_default": is_default}
    try:
        provider = find_provider(config, name)
        if provider.local:
            require_extra()
    except ModelError as error:
        about |= {"name": name, "built_in": name in BUILT_IN, "problem": error.message}
        return wire.ProviderInfo(**about, state="unusable")
    credential, settings = credential_of(provider, home), provider.settings
    source = (
        credential.source if isinstance(credential, ApiKey) else credential and "a ChatGPT plan"
    )
    in_config = "config.toml" if settings.auth or settings.experimental_bearer_token else None
    return wire.ProviderInfo(
        **about,
        name=provider.name,
        state="needsKey" if lacks_credential(provider, home) else "ready",
        built_in=provider.built_in,
        base_url=provider.public_url,
        wire_api=settings.wire_api,
        key_variable="OPENAI_API_KEY" if provider.uses_openai_account else settings.env_key,
        key_source=source or in_config,
    )


def _kind_of(error: ModelError) -> wire.FaultKind:
    match error:
        case AddressError():
            return "address"
        case NoApiError():
            return "noApi"
    return _FAULT_KINDS.get(error.info, "other") if isinstance(error.info, str) else "unreachable"


ROUTES: list[Route[Any]] = [
    Route("treadle/provider/list", wire.ProviderListParams, provider_list),
    Route("treadle/provider/check", wire.ProviderCheckParams, provider_check),
    Route("treadle/provider/save", wire.ProviderSaveParams, provider_save),
    Route("treadle/thread/provider/set", wire.ThreadProviderSetParams, thread_provider_set),
]
