"""A client's own requests to MCP servers. They come from the user, so nothing is approved."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from app_server.config.load import load_config
from app_server.config.mcp import McpServerSettings
from app_server.config.schema import Config
from app_server.handlers.request import Request, Route
from app_server.mcp.errors import McpError
from app_server.mcp.in_flight import Asker
from app_server.mcp.questions import relay_question
from app_server.mcp.server import McpServer
from app_server.mcp.status import status_of
from app_server.sandbox.reach import writable_folders
from protocol.errors import INTERNAL_ERROR, RpcError
from protocol.mcp import (
    ListMcpServerStatusParams,
    ListMcpServerStatusResponse,
    McpResourceReadParams,
    McpResourceReadResponse,
    McpServerOauthLoginParams,
    McpServerOauthLoginResponse,
    McpServerRefreshParams,
    McpServerRefreshResponse,
    McpServerStatus,
    McpServerToolCallParams,
    McpServerToolCallResponse,
)


async def list_mcp_server_status(
    request: Request, params: ListMcpServerStatusParams
) -> ListMcpServerStatusResponse:
    config, cwd = _place(request, params.thread_id)
    names = sorted(name for name in config.mcp_servers if params.server_name in (None, name))
    if params.cursor is not None and params.cursor not in names:
        raise RpcError(f"invalid cursor: {params.cursor}")
    names = names[names.index(params.cursor) :] if params.cursor is not None else names
    size = params.limit or len(names)
    found: dict[str, McpServerStatus] = {}

    async def look(name: str) -> None:
        full = params.detail != "toolsAndAuthOnly"
        found[name] = await status_of(
            request.server.mcp_servers, name, config.mcp_servers[name], cwd, full=full
        )

    async with anyio.create_task_group() as tasks:
        for name in names[:size]:
            tasks.start_soon(look, name)
    data = [found[name] for name in names[:size]]
    return ListMcpServerStatusResponse(data=data, next_cursor=next(iter(names[size:]), None))


async def mcp_server_tool_call(
    request: Request, params: McpServerToolCallParams
) -> McpServerToolCallResponse:
    thread = request.server.threads.loaded.get(params.thread_id)
    about = {"thread_id": params.thread_id, "server_name": params.server}
    ask = partial(relay_question, thread.subscribers, thread.settings.approval_policy, about)
    with _reaching(request, params.server, params.thread_id) as (server, settings):
        if not settings.allows(params.tool):
            raise RpcError(f"the tool `{params.tool}` of MCP server `{server.name}` is disabled")
        arguments = params.arguments or {}
        result = await server.request(
            lambda session: session.call_tool(params.tool, arguments, params.meta, None),
            settings.tool_timeout_sec,
            Asker(thread.id, ask),
        )
    return McpServerToolCallResponse.model_validate(result)


async def mcp_resource_read(
    request: Request, params: McpResourceReadParams
) -> McpResourceReadResponse:
    with _reaching(request, params.server, params.thread_id) as (server, settings):
        contents = await server.request(
            lambda session: session.read_resource(params.uri), settings.tool_timeout_sec
        )
    return McpResourceReadResponse(contents=contents)


async def mcp_server_oauth_login(
    request: Request, params: McpServerOauthLoginParams
) -> McpServerOauthLoginResponse:
    config, cwd = _place(request, params.thread_id)
    launch = _settings(config, params.name).launch(cwd)
    config.check_mcp_login()
    with _answering_for(params.name):
        return await request.server.mcp_logins.begin(params, launch, config.mcp_oauth_callback_port)


async def mcp_server_refresh(
    request: Request, params: McpServerRefreshParams
) -> McpServerRefreshResponse:
    load_config(request.server, None)  # A file that cannot be read fails the request.
    for server in request.server.mcp_servers.servers:
        server.relist()
    for thread in request.server.threads.loaded.all():
        leases = thread.services.mcp_servers
        with suppress(RpcError):  # A project's own file is at fault, as its next turn will say.
            leases.follow(thread.config(), thread.settings)
        for each in leases:
            each.server.revive()
    return McpServerRefreshResponse()


class _Place(NamedTuple):
    config: Config
    cwd: Path


def _place(request: Request, thread_id: str | None) -> _Place:
    """Where a server is reached from, and so may be started."""
    thread = None if thread_id is None else request.server.threads.loaded.get(thread_id)
    config = thread.config() if thread else load_config(request.server, None)
    settings, cwd = (thread.settings, thread.settings.cwd) if thread else (None, Path.cwd())
    request.server.mcp_servers.host.writable |= writable_folders(config, cwd, settings)
    return _Place(config, cwd)


def _settings(config: Config, name: str) -> McpServerSettings:
    settings = config.mcp_servers.get(name)
    if settings is None or not settings.enabled:
        raise RpcError(f"{'disabled' if settings else 'unknown'} MCP server `{name}`")
    return settings


@contextmanager
def _reaching(
    request: Request, name: str, thread_id: str | None
) -> Iterator[tuple[McpServer, McpServerSettings]]:
    config, cwd = _place(request, thread_id)
    settings = _settings(config, name)
    pool = request.server.mcp_servers
    with _answering_for(name), pool.hold(name, settings.launch(cwd)) as server:
        yield server, settings


@contextmanager
def _answering_for(name: str) -> Iterator[None]:
    try:
        yield
    except McpError as error:
        raise RpcError(error.for_user(name), INTERNAL_ERROR) from None


ROUTES: list[Route[Any]] = [
    Route("mcpServerStatus/list", ListMcpServerStatusParams, list_mcp_server_status),
    Route("mcpServer/tool/call", McpServerToolCallParams, mcp_server_tool_call),
    Route("mcpServer/resource/read", McpResourceReadParams, mcp_resource_read),
    Route("mcpServer/oauth/login", McpServerOauthLoginParams, mcp_server_oauth_login),
    Route("config/mcpServer/reload", McpServerRefreshParams, mcp_server_refresh),
]
