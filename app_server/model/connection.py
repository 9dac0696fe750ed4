"""HTTP with one provider. Every failure leaves here as a `ModelError` that holds no key."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

import anyio
import httpx

from app_server import __version__
from app_server.model.authorization import Authorization, Authorizer
from app_server.model.faults import Fault, ReportedError, classify, connection_fault
from app_server.model.network import Network
from app_server.model.payloads import decode, encode
from app_server.model.providers import Provider

_CONNECT_TIMEOUT = 15.0
_LONGEST_ERROR = 1 << 16
_HEADERS = {"user-agent": f"treadle/{__version__}", "content-type": "application/json"}


def _originator() -> dict[str, str]:
    """The program that runs us, if it names itself as it would to Codex."""
    name = os.environ.get("CODEX_INTERNAL_ORIGINATOR_OVERRIDE", "").strip()
    return {"originator": name} if name and name.isascii() and name.isprintable() else {}


class Connection:
    def __init__(self, provider: Provider, authorizer: Authorizer, network: Network) -> None:
        self.provider = provider
        self._authorizer = authorizer
        self._network = network

    async def fetch(self, path: str, body: Any = None, timeout: float | None = None) -> Any:
        """GET `path`, or POST `body` to it. The result is None if the answer is not JSON."""
        content = body if body is None or isinstance(body, bytes) else encode(body)
        async with self.open(path, content, {"accept": "application/json"}, timeout) as response:
            return decode(await response.aread())

    @asynccontextmanager
    async def open(
        self, path: str, body: bytes | None, headers: dict[str, str], timeout: float | None = None
    ) -> AsyncIterator[httpx.Response]:
        """A successful response. `path` is under the base URL, or beside it if it starts `../`."""
        timeout = timeout or self.provider.settings.stream_idle_timeout_ms / 1000
        authorization = await self._authorizer.authorize()
        response = None
        try:
            response = await self._send(authorization, path, body, headers, timeout)
            if response.status_code == 401 and authorization.renewable:
                await response.aclose()
                authorization = await self._authorizer.authorize(refused=authorization.token)
                response = await self._send(authorization, path, body, headers, timeout)
            if not response.is_success:
                raise await _refusal(response)
            yield response
        except ReportedError as report:
            text = authorization.redact(report.text)
            raise classify(report, text, self.provider.name, authorization.hint) from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise self._broken(error, authorization, timeout, response is not None) from None
        finally:
            if response is not None:
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    async def _send(
        self,
        authorization: Authorization,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        timeout: float,
    ) -> httpx.Response:
        base = httpx.URL(authorization.base_url)
        folder = base.raw_path.partition(b"?")[0].decode().rstrip("/")
        if path.startswith("../"):
            folder, path = folder.rpartition("/")[0], path.removeprefix("../")
        path, _, own_query = path.partition("?")
        url = base.copy_with(path=f"{folder}/{path}")
        if query := dict(parse_qsl(own_query)) | self.provider.settings.query_params:
            url = url.copy_merge_params(query)
        limits = {"connect": min(timeout, _CONNECT_TIMEOUT), "read": timeout, "write": timeout}
        request = httpx.Request(
            "GET" if body is None else "POST",
            url,
            headers=_HEADERS | _originator() | headers | authorization.headers,
            content=body,
            extensions={"timeout": limits},
        )
        return await (await self._network.transport(url)).handle_async_request(request)

    def _broken(
        self, error: Exception, authorization: Authorization, timeout: float, in_stream: bool
    ) -> Fault:
        name, cause = self.provider.name, authorization.redact(str(error)) or type(error).__name__
        if isinstance(error, httpx.ReadTimeout):
            idle = (
                f"{name} sent nothing of its answer for {timeout:g} s (`stream_idle_timeout_ms`)."
            )
            return connection_fault(idle, in_stream=True)
        if in_stream:
            return connection_fault(f"The connection to {name} broke: {cause}", in_stream=True)
        place = authorization.base_url.rpartition("@")[2].partition("?")[0]
        untrusted = "CERTIFICATE_VERIFY_FAILED" in cause
        hint = (
            "If its certificate is from a private CA, name that PEM file in CODEX_CA_CERTIFICATE."
            if untrusted
            else "Check that the server is running, its address (`base_url`) and any proxy."
        )
        message = f"Could not reach {name} at {place}: {cause}\n{hint}"
        return connection_fault(message, in_stream=False, transient=not untrusted)


async def _refusal(response: httpx.Response) -> ReportedError:
    body = b""
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _LONGEST_ERROR:
                break
    except httpx.HTTPError:
        pass  # The status says enough.
    text = body.decode(errors="replace")
    if "html" in response.headers.get("content-type", ""):  # A gateway's page: its title will do.
        text = text.partition("<title>")[2].partition("</title>")[0]
    said = decode(body) or " ".join(text.split()) or response.reason_phrase
    return ReportedError(said, response.status_code, response.headers)
