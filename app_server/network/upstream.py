"""The user's own proxy, through which ours goes on. Its password stays in the server."""

import base64
from collections.abc import Mapping
from typing import NamedTuple
from urllib import request
from urllib.parse import unquote, urlsplit

import anyio
from anyio.abc import ByteStream

from app_server.model.network import is_loopback, trusted_certificates
from app_server.network.hosts import Target

_UNUSABLE = "your own proxy must be an http:// or https:// URL"


class Upstream(NamedTuple):
    host: str
    port: int
    secure: bool
    headers: list[tuple[bytes, bytes]]

    async def connect(self) -> ByteStream:
        if not self.secure:
            return await anyio.connect_tcp(self.host, self.port)
        context = await anyio.to_thread.run_sync(trusted_certificates)
        return await anyio.connect_tcp(
            self.host, self.port, ssl_context=context, tls_standard_compatible=False
        )


def upstream_for(target: Target, env: Mapping[str, str]) -> Upstream | None:
    """`env` is what the command would have inherited. Raises `OSError` for an unusable proxy."""
    proxies = request.getproxies() | {
        name.lower().removesuffix("_proxy"): value
        for name, value in sorted(env.items())  # So the lower-case name wins.
        if name.lower().endswith("_proxy") and value
    }
    url = proxies.get(target.protocol) or proxies.get("all")
    exempt = request.proxy_bypass_environment(target.authority, proxies)  # type: ignore[attr-defined]
    if not url or exempt or is_loopback(target.host):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise OSError(_UNUSABLE) from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise OSError(_UNUSABLE)
    headers = []
    if parts.username is not None:
        secret = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(secret)))
    return Upstream(parts.hostname, port, parts.scheme == "https", headers)
