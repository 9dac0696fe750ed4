"""Serving one client, on any transport. This is all that the command line needs of the handlers."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import anyio

from app_server.client import Client
from app_server.handlers.routing import route
from app_server.rpc.dispatch import Dispatcher
from app_server.rpc.memory import MemoryTransport
from app_server.rpc.transport import Transport
from app_server.server import Server


async def serve_alone(server: Server, transport: Transport) -> None:
    """Run the server for this one client, until that leaves or a signal comes."""
    client = Client(server, transport)
    # The writer outlasts the server, so that the client hears how its turns ended.
    async with client.connection.outbox.writing(), running_until_signal(server):
        await _answer(server, client)


async def serve_guest(server: Server, transport: Transport) -> None:
    """One of the clients of a running server. Its threads go on when it leaves."""
    client = Client(server, transport)
    async with client.connection.outbox.writing():
        try:
            await _answer(server, client)
        finally:
            for forget in list(client.on_disconnect):
                forget(client)


@asynccontextmanager
async def serving_in_process(server: Server) -> AsyncIterator[MemoryTransport]:
    """Run the server for the length of the block, which is its client."""
    transport = MemoryTransport()
    async with transport.to_server, transport.to_client, server.running():
        server.spawn(serve_guest, server, transport)
        yield transport


@asynccontextmanager
async def running_until_signal(server: Server) -> AsyncIterator[None]:
    """Run the server for the length of the block. A signal stops it in good order.

    Clients such as Neovim close its input and signal it at once, so the first signal is caught
    while it is closing too. A second ends the process.
    """

    async def stop_on_signal() -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            await anext(signals)
        server.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop_on_signal)
        async with server.running():
            yield
        tasks.cancel_scope.cancel()


async def _answer(server: Server, client: Client) -> None:
    """Answer a client until it stops writing or is gone."""

    async def watch() -> None:
        await client.connection.outbox.closed.wait()
        client.cancel()

    async with client.running():
        client.spawn(watch)
        await Dispatcher(client.connection, partial(route, server, client)).run()
