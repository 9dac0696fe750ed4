"""For a subcommand that is a client of a server in its own process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app_server import __version__
from app_server.cli import first_cause
from app_server.server import Server
from app_server.serving import serving_in_process
from protocol import handshake
from protocol.client import Client, DisconnectedError
from protocol.errors import RpcError

HANDSHAKE = handshake.InitializeParams(
    client_info=handshake.ClientInfo(name="treadle_exec", version=__version__),
    capabilities=handshake.InitializeCapabilities(
        experimental_api=True, treadle=handshake.Extensions(undo=True, cost=True, worktrees=True)
    ),
)


@asynccontextmanager
async def connected(server: Server) -> AsyncIterator[Client]:
    """Run the server for the length of the block. An error comes out as itself, not in a group."""
    try:
        async with serving_in_process(server) as transport:
            client = Client(transport.to_client, transport.to_server)
            await client.request(HANDSHAKE, handshake.InitializeResponse)
            yield client
    except ExceptionGroup as group:
        cause = first_cause(group)
        raise (RpcError(str(cause)) if isinstance(cause, DisconnectedError) else cause) from None
