"""Connection pools, proxies and trusted certificates, shared by all providers.

Loopback is never reached through a proxy, and plain HTTP never pays for loading certificates.
"""

import ipaddress
import os
import ssl
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx

from app_server.model.events import ModelError
from app_server.scope import ServerScope

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)


class Network:
    def __init__(self, server: ServerScope) -> None:
        self._transports: dict[tuple[str, str, int | None], httpx.AsyncHTTPTransport] = {}
        self._building = anyio.Lock()
        server.spawn(self._close_at_the_end)

    async def transport(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        """A bare transport: it keeps no cookies, follows no redirects and logs no URLs."""
        origin = (url.scheme, url.host, url.port)
        if origin not in self._transports:
            async with self._building:
                if origin not in self._transports:
                    self._transports[origin] = await _build(*origin)
        return self._transports[origin]

    async def _close_at_the_end(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                for transport in list(self._transports.values()):
                    await transport.aclose()


def trusted_certificates() -> ssl.SSLContext:
    """certifi's or `SSL_CERT_FILE`, the system's, and those in `CODEX_CA_CERTIFICATE`."""
    try:
        context = httpx.create_ssl_context()
        context.load_default_certs()
        if extra := os.environ.get("CODEX_CA_CERTIFICATE"):
            context.load_verify_locations(extra)
    except OSError as error:
        raise ModelError(
            f"Could not load CA certificates: {error}\n"
            "CODEX_CA_CERTIFICATE and SSL_CERT_FILE, if set, must each name a PEM file."
        ) from error
    return context


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    if _is_loopback(host) or proxy_bypass(f"{host}:{port}" if port else host):
        return None
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


async def _build(scheme: str, host: str, port: int | None) -> httpx.AsyncHTTPTransport:
    proxy_url = proxy_for(scheme, host, port)
    secure_proxy = (proxy_url or "").startswith("https:")
    if scheme == "https" or secure_proxy:
        context = await anyio.to_thread.run_sync(trusted_certificates)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Trusts nobody, and is never used.
    try:
        proxy_context = context if secure_proxy else None
        proxy = httpx.Proxy(proxy_url, ssl_context=proxy_context) if proxy_url else None
        return httpx.AsyncHTTPTransport(verify=context, proxy=proxy, limits=_LIMITS)
    except (ValueError, ImportError, httpx.InvalidURL):  # Their texts may hold a password.
        raise ModelError(
            f"The proxy in {scheme.upper()}_PROXY or ALL_PROXY cannot be used. It must be an "
            "http:// or https:// URL, or socks5:// with the `socksio` package installed."
        ) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
