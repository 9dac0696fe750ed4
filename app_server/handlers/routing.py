"""From a request to its handler, by the method table and each area's `ROUTES`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from typing import Any

from app_server.client import Client
from app_server.framing import to_json
from app_server.handlers.handshake import initialize
from app_server.handlers.refusals import refuse_unenforceable
from app_server.handlers.request import Request, Route
from app_server.handlers.warm_up import warm_up
from app_server.rpc.dispatch import Answer
from app_server.server import Server
from protocol.errors import METHOD_NOT_FOUND, RpcError
from protocol.methods import CLIENT_REQUESTS, Method


async def route(server: Server, client: Client, message: dict[str, Any]) -> Answer:
    name = message["method"]
    request = Request(server, client)
    if name == "initialize":
        result = to_json(initialize(request, message))
        return Answer(result, [lambda: client.spawn(warm_up, request)])
    method = _permitted(client, name)
    found = routes_of(method.area)[name]
    refuse_unenforceable(name, message.get("params"))
    params = found.params.from_params(message.get("params"))
    resource = getattr(params, "thread_id", None) or method.area
    async with nullcontext() if method.concurrent else _queued(request, resource):
        response = await found.handler(request, params)
    return Answer(response.to_json(), request.followers)


@cache
def routes_of(area: str) -> dict[str, Route[Any]]:
    """An area's handlers and wire types are imported when it gets its first request."""
    match area:
        case "account":
            from app_server.handlers.account import ROUTES
        case "capabilities":
            from app_server.handlers.menus import ROUTES
        case "catalog":
            from app_server.handlers.thread_list import ROUTES
        case "commands":
            from app_server.handlers.commands import ROUTES
        case "config":
            from app_server.handlers.config import ROUTES
        case "editor":
            from app_server.handlers.undo import ROUTES
        case "files":
            from app_server.handlers.files import ROUTES
        case "goals":
            from app_server.handlers.goals import ROUTES
        case "grants":
            from app_server.handlers.grants import ROUTES
        case "history":
            from app_server.handlers.history import ROUTES
        case "hooks":
            from app_server.handlers.hooks import ROUTES
        case "mcp":
            from app_server.handlers.mcp import ROUTES
        case "models":
            from app_server.handlers.models import ROUTES
        case "providers":
            from app_server.handlers.providers import ROUTES
        case "skills":
            from app_server.handlers.skills import ROUTES
        case "threads":
            from app_server.handlers.threads import ROUTES
        case "turns":
            from app_server.handlers.turns import ROUTES
        case "worktrees":
            from app_server.handlers.worktrees import ROUTES
        case _:
            raise LookupError(f"the area {area!r} has no handlers")
    return {route.method: route for route in ROUTES}


@asynccontextmanager
async def _queued(request: Request, resource: str) -> AsyncIterator[None]:
    """Queued requests stop while their client is behind, in a queue that holds up no other."""
    async with request.client.queues.of(resource):
        await request.client.drain()
        async with request.server.queues.of(resource):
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
