"""The one place that chooses proxies and certificates, for models, sign-ins and MCP servers.

Loopback is never reached through a proxy, and plain HTTP never pays for loading certificates.
"""

import ipaddress
import os
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx

from app_server.model.events import ModelError
from app_server.scope import Scope

Proxy = TypeVar("Proxy")

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)


class Network:
    """The connection pools of model providers."""

    def __init__(self, owner: Scope) -> None:
        self._transports: dict[tuple[str, str, int | None], httpx.AsyncHTTPTransport] = {}
        self._building = anyio.Lock()
        owner.on_close(self._close)

    async def transport(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        """A bare transport: it keeps no cookies, follows no redirects and logs no URLs."""
        origin = (url.scheme, url.host, url.port)
        if origin not in self._transports:
            async with self._building:
                if origin not in self._transports:
                    self._transports[origin] = await anyio.to_thread.run_sync(_transport, *origin)
        return self._transports[origin]

    async def _close(self) -> None:
        for transport in list(self._transports.values()):
            await transport.aclose()


@contextmanager
def route_to(
    scheme: str, host: str, port: int | None, proxy_type: Callable[..., Proxy]
) -> Iterator[tuple[ssl.SSLContext, Proxy | None]]:
    """The certificates to trust and the proxy to use, for a client that the block builds.

    `proxy_type` is the `Proxy` class of that client's library. This blocks while certificates load.
    """
    url = proxy_for(scheme, host, port)
    secure_proxy = (url or "").startswith("https:")
    if scheme == "https" or secure_proxy:
        context = trusted_certificates()
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Trusts nobody, and is never used.
    try:
        yield (
            context,
            proxy_type(url, ssl_context=context if secure_proxy else None) if url else None,
        )
    except Exception:  # Only a proxy can be at fault, and the error may quote its password.
        raise ModelError(
            f"The proxy in {scheme.upper()}_PROXY or ALL_PROXY cannot be used. It must be an "
            "http:// or https:// URL, or socks5:// with the `socksio` package installed."
        ) from None


def trusted_certificates() -> ssl.SSLContext:
    """certifi's or `SSL_CERT_FILE`, the system's, and those in `CODEX_CA_CERTIFICATE`."""
    try:
        context = _keychain_context() if sys.platform == "darwin" else httpx.create_ssl_context()
        context.load_default_certs()
        if extra := os.environ.get("CODEX_CA_CERTIFICATE"):
            context.load_verify_locations(extra)
    except OSError as error:
        raise ModelError(
            f"Could not load CA certificates: {error}\n"
            "CODEX_CA_CERTIFICATE and SSL_CERT_FILE, if set, must each name a PEM file."
        ) from error
    return context


def _keychain_context() -> ssl.SSLContext:
    """OpenSSL cannot read the Keychain, where a company puts its own authority."""
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    if is_loopback(host) or proxy_bypass(f"{host}:{port}" if port else host):
        return None
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _transport(scheme: str, host: str, port: int | None) -> httpx.AsyncHTTPTransport:
    with route_to(scheme, host, port, httpx.Proxy) as (context, proxy):
        return httpx.AsyncHTTPTransport(verify=context, proxy=proxy, limits=_LIMITS)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
