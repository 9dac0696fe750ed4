"""From a request to its handler, by the method table.

The row `("turns", "TurnStart")` is served by `handlers.turns.turn_start`, imported on first use.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anyio

from app_server.handlers.call import Call
from app_server.handlers.handshake import initialize
from app_server.rpc.client import Client
from app_server.rpc.dispatch import Answer, Dispatcher
from app_server.rpc.framing import to_json
from app_server.rpc.queues import Queues
from app_server.scope import ServerScope
from protocol.errors import METHOD_NOT_FOUND, RpcError
from protocol.methods import CLIENT_REQUESTS, Method

if TYPE_CHECKING:
    from protocol.base import Wire

Handler = Callable[[Call, Any], Awaitable["Wire"]]


async def serve(server: ServerScope, client: Client) -> None:
    """Answer a client until it stops writing or is gone."""

    async def watch() -> None:
        await client.outbox.closed.wait()
        client.cancel()

    async with client.running():
        client.spawn(watch)
        await Dispatcher(client, partial(_route, server, client)).run()


@cache
def handler_of(method: Method) -> Handler:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.stem).lower()
    handler: Handler = getattr(import_module(f"app_server.handlers.{method.area}"), name)
    return handler


async def _route(server: ServerScope, client: Client, message: dict[str, Any]) -> Answer:
    name = message["method"]
    call = Call(server, client)
    if name == "initialize":
        result = to_json(initialize(call, message))
        return Answer(result, [lambda: client.spawn(_warm_up, call)])
    method = _permitted(client, name)
    params = method.params.from_params(message.get("params"))
    resource = getattr(params, "thread_id", None) or method.area
    async with nullcontext() if method.concurrent else _in_turn(call, resource):
        response = await handler_of(method)(call, params)
    return Answer(response.to_json(), call.followers)


@asynccontextmanager
async def _in_turn(call: Call, resource: str) -> AsyncIterator[None]:
    """Queued requests stop while their client is behind, in a queue that holds up no other."""
    async with call.client.get(Queues).of(resource):
        await call.client.drain()
        async with call.server.get(Queues).of(resource):
            yield


def _permitted(client: Client, name: str) -> Method:
    if not client.initialized:
        raise RpcError("Not initialized")
    method = CLIENT_REQUESTS.get(name)
    if method is None:
        raise RpcError(f"Method not found: `{name[:200]}`", METHOD_NOT_FOUND)
    if method.experimental and not client.experimental:
        raise RpcError(f"{name} requires experimentalApi capability")
    if method.extension and method.extension not in client.extensions:
        raise RpcError(f"{name} requires the treadle.{method.extension} capability")
    return method


async def _warm_up(call: Call) -> None:
    """Load what a turn needs while the user is still typing, but only once the reply has gone."""
    await call.client.outbox.drain(down_to=0)
    await anyio.lowlevel.checkpoint()
    await import_module("app_server.handlers.warm_up").warm_up(call)
