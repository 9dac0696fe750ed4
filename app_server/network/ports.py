"""Single TCP ports, relayed between a sandbox's loopback and the host's."""

import asyncio
import errno
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import ByteStream, SocketStream

from app_server.network.relay import forward, listen, serving
from app_server.sandbox.namespaces import Loopback
from app_server.scope import Scope


class Ports:
    def __init__(self, owner: Scope, loopback: Loopback) -> None:
        self._owner = owner
        self._loopback = loopback
        self._ours: set[int] = set()  # Where the server itself listens inside.
        self._users: Counter[int] = Counter()  # How many commands may reach each host port.
        self._outward: dict[int, ExitStack] = {}
        self._inward: dict[int, ExitStack] = {}
        self.urls: dict[int, str] = {}  # Of the ports inside that the host can reach.
        owner.on_close(self._close_all)

    async def listening(self) -> set[int]:
        """The ports that commands listen on."""
        ours = set(self._ours)  # One may be closed while the table is read.
        return await self._loopback.listening_ports() - ours - self._ours

    def listen_inside(self, unbound: socket.socket, port: int, stack: ExitStack) -> socket.socket:
        """`unbound` is one of the loopback's sockets."""
        listening = listen(unbound, port)
        self._ours.add(port := listening.getsockname()[1])
        stack.callback(self._ours.discard, port)
        return listening

    def open(self, port: int) -> str:
        """Let the host reach a port inside, by the same number if that is free. Returns the URL."""
        if port not in self.urls:
            try:
                listeners = _listen_on_host(port)
            except OSError:
                listeners = _listen_on_host(0)
            self._inward[port] = stack = ExitStack()
            for listening in listeners:
                handle = forward(partial(self._connect_inside, port))
                stack.enter_context(serving(self._owner, listening, handle))
            self.urls[port] = f"http://localhost:{listeners[0].getsockname()[1]}"
        return self.urls[port]

    def close(self, port: int) -> None:
        self._inward.pop(port).close()
        del self.urls[port]

    def _close_all(self) -> None:
        for port in list(self.urls):
            self.close(port)

    @asynccontextmanager
    async def reaching(
        self, host_ports: Collection[int], tell: Callable[[str], None]
    ) -> AsyncIterator[None]:
        """In the block, these ports of the loopback inside lead to the host's."""
        self._users.update(host_ports)
        try:
            for port in host_ports:
                try:
                    await self._lead_out(port)
                except OSError as error:
                    tell(f"Port {port} does not lead to the user's machine: {error.strerror}.")
            yield
        finally:
            self._users -= Counter(host_ports)
            for port in self._outward.keys() - self._users.keys():
                self._outward.pop(port).close()

    async def _lead_out(self, port: int) -> None:
        unbound = await self._loopback.new_socket()
        if port in self._outward:
            unbound.close()
            return
        with ExitStack() as stack:
            listening = self.listen_inside(unbound, port, stack)
            handle = forward(partial(anyio.connect_tcp, "localhost", port))
            stack.enter_context(serving(self._owner, listening, handle))
            self._outward[port] = stack.pop_all()

    async def _connect_inside(self, port: int) -> ByteStream:
        with suppress(OSError):
            return await self._connect(socket.AF_INET, "127.0.0.1", port)
        return await self._connect(socket.AF_INET6, "::1", port)

    async def _connect(self, family: int, address: str, port: int) -> ByteStream:
        with ExitStack() as on_failure:
            inside = on_failure.enter_context(await self._loopback.new_socket(family))
            await asyncio.get_running_loop().sock_connect(inside, (address, port))
            on_failure.pop_all()
        return await SocketStream.from_socket(inside)


def _listen_on_host(port: int) -> list[socket.socket]:
    """On both loopbacks, or `localhost` could lead a browser to another program."""
    listeners = [listen(socket.socket(), port)]
    try:
        listeners.append(listen(socket.socket(socket.AF_INET6), listeners[0].getsockname()[1]))
    except OSError as error:
        if port and error.errno == errno.EADDRINUSE:
            listeners[0].close()
            raise
    return listeners
