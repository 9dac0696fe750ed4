"""Tries an address and a key: which API is served there, with which models, or else what is wrong.

No model is run. A route is found by posting an empty request, which a server that has it refuses.
"""

from collections.abc import Callable
from typing import NamedTuple, get_args

from app_server.config.hosted import WireApi
from app_server.model.catalog import Catalog
from app_server.model.events import ModelError
from app_server.model.faults import NO_SUCH_ROUTE, Fault
from app_server.model.listing import Listed
from app_server.model.providers import Provider, at_address
from app_server.model.wires.table import wire_for

_TIMEOUT = 10.0
_WIRES: tuple[WireApi, ...] = get_args(WireApi)


class Found(NamedTuple):
    catalog: Catalog  # Its provider has the address and the wire that answered.
    listing: list[Listed]


class NoApiError(ModelError):
    """Something answers at the address, but not as a provider does."""


async def try_provider(
    provider: Provider, wire: WireApi | None, catalog_of: Callable[[Provider], Catalog]
) -> Found:
    """Every request goes to the host of `provider`. With `wire`, no other wire is tried."""
    if provider.local:
        return Found(catalog := catalog_of(provider), await catalog.listing())
    refusal: Fault | None = None
    # A stored key is for one exact address, so that of a known provider is not varied.
    for base_url in [provider.base_url] if provider.id else _addresses(provider.base_url):
        for each in [wire] if wire else _likeliest_first(provider, base_url):
            catalog = catalog_of(at_address(provider, base_url, each))
            try:
                if await _has_route(catalog):
                    return Found(catalog, await _listing(catalog))
            except Fault as fault:
                if fault.status is None:
                    raise
                refusal = refusal or fault  # Another wire sends the key in another way.
    routes = ", ".join(f"/{wire_for(each).route}" for each in ([wire] if wire else _WIRES))
    message = f"{provider.name} answers, but has none of these routes: {routes}. Check the address."
    raise refusal or NoApiError(message, "badRequest")


def _addresses(given: str) -> list[str]:
    """People paste a route's whole address, or leave out the version."""
    base, mark, query = given.partition("?")
    for route in ("models", *(wire_for(each).route for each in _WIRES)):
        base = base.removesuffix(f"/{route}")
    forms = [base] if base.endswith("/v1") else [base, f"{base}/v1"]
    if base.count("/") == 2:  # Some servers answer at the root too, but list their models in /v1.
        forms.reverse()
    return [f"{form}{mark}{query}" for form in forms]


def _likeliest_first(provider: Provider, base_url: str) -> list[WireApi]:
    """A provider that we know is used on the wire whose rules we know."""
    return sorted(_WIRES, key=lambda wire: not at_address(provider, base_url, wire).hosted)


async def _has_route(catalog: Catalog) -> bool:
    try:
        await catalog.connection.fetch(catalog.wire.route, {}, _TIMEOUT)
    except Fault as fault:
        if fault.status in NO_SUCH_ROUTE:
            return fault.info == "modelNotFound"
        # llama.cpp answers a request that lacks a member with a 500.
        if fault.status in (400, 422, 500) and fault.info != "unauthorized":
            return True
        raise
    return False  # Web servers, and LM Studio, answer 200 to what they do not have.


async def _listing(catalog: Catalog) -> list[Listed]:
    try:
        return await catalog.listing()
    except Fault as fault:
        if fault.status not in NO_SUCH_ROUTE:
            raise
        return catalog.assumed_listing()
