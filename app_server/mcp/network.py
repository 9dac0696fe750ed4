"""HTTP clients for the `mcp` package, with the proxies and certificates that models are reached by.

The route is chosen for each request, since a server's OAuth issuer may be on another host.
"""

from typing import Any

import httpx2
from anyio import to_thread

from app_server.model.events import ModelError
from app_server.model.network import route_to


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Routes(), trust_env=False, **options)


class _Routes(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str, int | None], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = (request.url.scheme, request.url.host, request.url.port)
        if origin not in self._routes:
            self._routes.setdefault(origin, await to_thread.run_sync(_route, *origin))
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in list(self._routes.values()):
            await route.aclose()


def _route(scheme: str, host: str, port: int | None) -> httpx2.AsyncHTTPTransport:
    try:
        with route_to(scheme, host, port, httpx2.Proxy) as (context, proxy):
            return httpx2.AsyncHTTPTransport(verify=context, proxy=proxy)
    except ModelError as error:
        raise httpx2.ConnectError(error.message) from None
