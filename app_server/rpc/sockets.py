"""Serving clients over WebSocket, on a Unix socket or on loopback.

Whoever connects can run commands as the user. So a Unix socket admits its owner alone, a port
always needs a token, and nothing that names an origin, as every web page must, is let in.
"""

import hmac
import logging
import os
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import anyio
from websockets.asyncio import server as websocket
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from app_server.framing import MAX_LINE_BYTES
from app_server.rpc.transport import Transport

CLOSE_SECONDS = 0.5

Serve = Callable[[Transport], Awaitable[None]]

log = logging.getLogger(__name__)


class ListenError(Exception):
    """The address or the token cannot be used. The text is for the user."""


async def listen(url: str, token_file: Path | None, serve: Serve, *, private_dir: Path) -> None:
    """Call `serve` for each client, until cancelled."""
    with ExitStack() as stack:
        try:
            if url.startswith("unix://"):
                path = Path(url.removeprefix("unix://") or private_dir / "app-server.sock")
                listener = stack.enter_context(_unix_socket(path.absolute()))
                address = f"unix://{path.absolute()}"
            elif url.startswith("ws://"):
                listener = stack.enter_context(_loopback_socket(url))
                host, port = listener.getsockname()[:2]
                address = f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"
                token_file = token_file or _own_token_file(private_dir)
            else:
                raise ValueError("the address must be stdio://, unix://[PATH] or ws://IP:PORT")
            token = _read_token(token_file) if token_file else None
        except (OSError, ValueError) as error:
            raise ListenError(f"cannot listen on {url}: {error}") from None
        guard = f" with the token in {token_file}" if token_file else ""
        print(f"listening on {address}{guard}", file=sys.stderr, flush=True)
        await _accept(listener, token, serve)


class WebSocketTransport:
    """One message a frame."""

    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection

    async def receive(self) -> bytes:
        try:
            frame = await self._connection.recv(decode=False)
        except ConnectionClosed:
            return b""
        # A frame may hold indented JSON. To JSON, a carriage return is the same as a line feed.
        return frame.replace(b"\n", b"\r") + b"\n"

    async def send(self, lines: list[bytes]) -> None:
        try:
            for line in lines:
                await self._connection.send(line[:-1], text=True)
        except ConnectionClosed as closed:
            raise BrokenPipeError(str(closed)) from None


async def _accept(listener: socket.socket, token: bytes | None, serve: Serve) -> None:
    async def handle(connection: ServerConnection) -> None:
        # The library's tasks are not ours to cancel, so the client is served in one that is.
        clients.start_soon(_serve_client, connection, serve)
        await connection.wait_closed()

    async with anyio.create_task_group() as clients:
        server = await websocket.serve(
            handle,
            sock=listener,
            process_request=partial(_admit, token),
            origins=[None],
            compression=None,
            max_size=MAX_LINE_BYTES,
            # A local peer that dies is noticed without pings, and one that is suspended may stay.
            ping_interval=None,
            close_timeout=CLOSE_SECONDS,
            server_header=None,
        )
        try:
            await anyio.sleep_forever()
        finally:
            server.close()
            with anyio.move_on_after(CLOSE_SECONDS, shield=True):
                await server.wait_closed()


async def _serve_client(connection: ServerConnection, serve: Serve) -> None:
    try:
        await serve(WebSocketTransport(connection))
    except Exception:
        log.exception("serving a client failed")
    await connection.close()


def _admit(token: bytes | None, connection: ServerConnection, request: Request) -> Response | None:
    if token is None:
        return None
    scheme, _, given = " ".join(request.headers.get_all("Authorization")).partition(" ")
    same = hmac.compare_digest(given.strip().encode(errors="surrogateescape"), token)
    if same and scheme.lower() == "bearer":
        return None
    refusal = connection.respond(HTTPStatus.UNAUTHORIZED, "Send `Authorization: Bearer TOKEN`.\n")
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal


def _loopback_socket(url: str) -> socket.socket:
    parts = urlsplit(url)
    host = ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
    if not host.is_loopback:
        raise ValueError("only loopback is served; reach it from elsewhere through an ssh tunnel")
    if parts.port is None:
        raise ValueError("name a port, or 0 for any free one")
    family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
    return socket.create_server((str(host), parts.port), family=family)


@contextmanager
def _unix_socket(path: Path) -> Iterator[socket.socket]:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()  # Left by a server that was killed.
            else:
                raise ValueError("another server is listening there")
    elif os.path.lexists(path):
        raise ValueError("it exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        try:
            path.chmod(0o600)  # Nobody can connect before `listen`, so there is no gap.
            listener.listen()
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _own_token_file(private_dir: Path) -> Path:
    """The token lasts, so that clients need not be told again after a restart."""
    path = private_dir / "ws-token"
    with suppress(FileExistsError), open(path, "x", opener=partial(os.open, mode=0o600)) as file:
        file.write(secrets.token_urlsafe(32) + "\n")
    return path


def _read_token(path: Path) -> bytes:
    token = path.read_text(encoding="utf-8-sig").strip()
    if not token:
        raise ValueError(f"{path} holds no token")
    return token.encode()
