"""The HTTP proxy that is a sandboxed command's only way to the network.

Each connection carries one request, so each is permitted by itself. A name is resolved only once it
is permitted, since a look-up already sends the name out, and then we connect to what was checked.
"""

import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from app_server.errors import ToolError
from app_server.network.hosts import Target, normal_host, reach_of
from app_server.network.relay import join
from app_server.network.upstream import Upstream, upstream_for

CONNECT_SECONDS = 30
_FOR_ONE_HOP = (b"connection", b"keep-alive", b"upgrade", b"host")
_CLOSE = (b"Connection", b"close")

Headers = list[tuple[bytes, bytes]]


def proxy_variables(port: int) -> dict[str, str]:
    """`NODE_USE_ENV_PROXY` is left out: with it, every process of Node 22 prints a warning."""
    url, direct = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1"
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    java = " ".join(f"-D{x}.proxyHost=127.0.0.1 -D{x}.proxyPort={port}" for x in ("http", "https"))
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        # Each of these would have the user asked about a host that the work does not need.
        "DO_NOT_TRACK": "1",
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
        "pnpm_config_update_notifier": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "GRADLE_OPTS": java,
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
    }


class _Side(NamedTuple):
    stream: ByteStream
    http: h11.Connection

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await anext(self.stream, b""))
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send(data)


class Proxy(NamedTuple):
    permit: Callable[[Target], Awaitable[None]]  # It may ask the user, and raises `ToolError`.
    tell: Callable[[str], None]  # For why a connection failed, which few tools print.
    env: Mapping[str, str]  # It names the user's own proxy, if there is one.

    async def handle(self, stream: ByteStream) -> None:
        client = _Side(stream, h11.Connection(h11.SERVER))
        try:
            if isinstance(request := await client.receive(), h11.Request):
                await self._serve(client, request)
        except* h11.ProtocolError:
            await _refuse(client, 400, "This is not HTTP that the sandbox's proxy can pass on.")

    async def _serve(self, client: _Side, request: h11.Request) -> None:
        try:
            target = _target_of(request)
        except ValueError as error:
            await _refuse(client, 400, f"The sandbox's proxy cannot use this URL: {error}.")
            return
        try:
            await self._permit(target)
            upstream = upstream_for(target, self.env)
            stream = await self._connect(target, upstream)
        except (ToolError, OSError) as error:
            why = str(error) or "it did not answer"
            cause = f"The sandbox's proxy could not reach {target.authority}: {why}."
            status, reason = (403, str(error)) if isinstance(error, ToolError) else (502, cause)
            self.tell(reason)
            await _refuse(client, status, reason)
            return
        async with stream:
            server = _Side(stream, h11.Connection(h11.CLIENT))
            if request.method == b"CONNECT":
                await self._tunnel(client, server, target, upstream)
            else:
                await _pass_on(client, server, _onward(request, target, upstream))

    async def _permit(self, target: Target) -> None:
        if reach_of(target.host) == "barred":
            raise ToolError(f"The sandbox never connects to the address {target.host}.")
        await self.permit(target)

    async def _connect(self, target: Target, upstream: Upstream | None) -> ByteStream:
        if upstream:
            with anyio.fail_after(CONNECT_SECONDS):
                return await upstream.connect()
        found = await anyio.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in sorted(found, key=lambda each: each[0])]
        usable = [address for address in addresses if reach_of(address) == "public"]
        if not usable:
            usable = addresses[:1]
            if reach_of(target.host) == "public":
                await self._permit(Target(usable[0], target.port, target.protocol, target.host))
        for address in usable[:-1]:
            with suppress(OSError), anyio.fail_after(CONNECT_SECONDS / len(usable)):
                return await anyio.connect_tcp(address, target.port)
        with anyio.fail_after(CONNECT_SECONDS):
            return await anyio.connect_tcp(usable[-1], target.port)

    async def _tunnel(
        self, client: _Side, server: _Side, target: Target, upstream: Upstream | None
    ) -> None:
        if upstream:
            headers = [(b"Host", target.authority.encode()), *upstream.headers]
            await server.send(
                h11.Request(method="CONNECT", target=target.authority, headers=headers)
            )
            await server.send(h11.EndOfMessage())
            answer = await server.receive()
            if (status := getattr(answer, "status_code", 502)) // 100 != 2:
                reason = f"The user's own proxy answered {status} for {target.authority}."
                self.tell(reason)
                await _refuse(client, 502, reason)
                return
        await client.receive()  # The end of its request.
        await client.send(h11.Response(status_code=200, headers=[], reason=b"OK"))
        for source, sink in ((client, server), (server, client)):
            if early := source.http.trailing_data[0]:
                await sink.stream.send(early)
        await join(client.stream, server.stream)


def _target_of(request: h11.Request) -> Target:
    tunnel, text = request.method == b"CONNECT", request.target.decode()
    url = urlsplit(f"https://{text}" if tunnel else text)
    if not url.hostname or not (tunnel or url.scheme == "http"):
        raise ValueError("it must start with http://, or else be sent by CONNECT")
    host = normal_host(url.hostname)
    return (
        Target(host, url.port or 443, "https") if tunnel else Target(host, url.port or 80, "http")
    )


def _onward(request: h11.Request, target: Target, upstream: Upstream | None) -> h11.Request:
    """Rebuilt from the target that was permitted, so that no other party reads another in it."""
    url, host = urlsplit(request.target.decode()), target.authority.removesuffix(":80")
    path = (url.path or "/") + f"?{url.query}" * bool(url.query)
    headers = [(b"Host", host.encode()), *_end_to_end(request), _CLOSE]
    if upstream:
        path, headers = f"http://{host}{path}", headers + upstream.headers
    return h11.Request(method=request.method, target=path, headers=headers)


def _end_to_end(head: h11.Request | h11.Response) -> Headers:
    chunked = any(name == b"transfer-encoding" for name, _ in head.headers)
    dropped = (*_FOR_ONE_HOP, *[b"content-length"] * chunked)
    return [
        (name, value)
        for name, value in head.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


async def _pass_on(client: _Side, server: _Side, request: h11.Request) -> None:
    async def copy(source: _Side, sink: _Side) -> None:
        while True:
            match await source.receive():
                case h11.Response(status_code=status, reason=reason) as head:
                    headers = [*_end_to_end(head), _CLOSE]
                    await sink.send(
                        h11.Response(status_code=status, headers=headers, reason=reason)
                    )
                case h11.Data() | h11.InformationalResponse() as event:
                    await sink.send(event)
                case _:
                    return await sink.send(h11.EndOfMessage())

    async def send_request() -> None:
        await copy(client, server)
        async for _ in client.stream:  # Until it leaves, which a silent server must learn of.
            pass
        with suppress(NotImplementedError):  # TLS cannot close one direction.
            await server.stream.send_eof()

    await server.send(request)
    async with anyio.create_task_group() as upload:
        upload.start_soon(send_request)
        await copy(server, client)
        upload.cancel_scope.cancel()


async def _refuse(client: _Side, status: int, reason: str) -> None:
    body = f"{reason}\n".encode(errors="replace")
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), _CLOSE]
    phrase = b"Blocked by the sandbox" if status == 403 else b"Proxy error"
    with suppress(h11.LocalProtocolError):  # The answer has begun, or may have no body.
        await client.send(h11.Response(status_code=status, headers=headers, reason=phrase))
        await client.send(h11.Data(data=body))
