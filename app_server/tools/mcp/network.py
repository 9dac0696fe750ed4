"""HTTP clients for the `mcp` package, with the proxies and certificates that models are reached by.

The route is chosen for each request, since a server's OAuth issuer may be on another host.
"""

import ssl
from typing import Any

import httpx2
from anyio import to_thread

from app_server.model.events import ModelError
from app_server.model.network import proxy_for, trusted_certificates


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
    url = proxy_for(scheme, host, port)
    secure_proxy = (url or "").startswith("https:")
    try:
        secure = scheme == "https" or secure_proxy
        context = trusted_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = httpx2.Proxy(url, ssl_context=context if secure_proxy else None) if url else None
        return httpx2.AsyncHTTPTransport(verify=context, proxy=proxy)
    except ModelError as error:
        raise httpx2.ConnectError(error.message) from None
    except (ValueError, ImportError, httpx2.InvalidURL):  # Their texts may hold a password.
        raise httpx2.ProxyError(
            f"the proxy in {scheme.upper()}_PROXY or ALL_PROXY cannot be used"
        ) from None
