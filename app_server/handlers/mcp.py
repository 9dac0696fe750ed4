"""A client's own requests to MCP servers. They come from the user, so nothing is approved."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from app_server.config.load import load_config
from app_server.config.mcp import McpServerSettings
from app_server.config.schema import Config
from app_server.handlers.call import Call
from app_server.threads.loaded import LoadedThreads
from app_server.tools.mcp.errors import McpError
from app_server.tools.mcp.held import HeldServers
from app_server.tools.mcp.login import Logins
from app_server.tools.mcp.pool import ServerPool
from app_server.tools.mcp.questions import relay_question
from app_server.tools.mcp.server import McpServer
from app_server.tools.mcp.status import status_of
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
    call: Call, params: ListMcpServerStatusParams
) -> ListMcpServerStatusResponse:
    config, cwd = _place(call, params.thread_id)
    names = sorted(name for name in config.mcp_servers if params.server_name in (None, name))
    if params.cursor is not None and params.cursor not in names:
        raise RpcError(f"invalid cursor: {params.cursor}")
    names = names[names.index(params.cursor) :] if params.cursor is not None else names
    size = params.limit or len(names)
    found: dict[str, McpServerStatus] = {}

    async def look(name: str) -> None:
        full = params.detail != "toolsAndAuthOnly"
        found[name] = await status_of(call.server, name, config.mcp_servers[name], cwd, full=full)

    async with anyio.create_task_group() as tasks:
        for name in names[:size]:
            tasks.start_soon(look, name)
    data = [found[name] for name in names[:size]]
    return ListMcpServerStatusResponse(data=data, next_cursor=next(iter(names[size:]), None))


async def mcp_server_tool_call(
    call: Call, params: McpServerToolCallParams
) -> McpServerToolCallResponse:
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    about = {"thread_id": params.thread_id, "server_name": params.server}
    ask = partial(relay_question, thread.scope.audience, thread.settings.approval_policy, about)
    with _reaching(call, params.server, params.thread_id) as (server, settings):
        if not settings.allows(params.tool):
            raise RpcError(f"the tool `{params.tool}` of MCP server `{server.name}` is disabled")
        arguments = params.arguments or {}
        result = await server.request(
            lambda session: session.call_tool(params.tool, arguments, params.meta, None),
            settings.tool_timeout_sec,
            ask,
        )
    return McpServerToolCallResponse.model_validate(result)


async def mcp_resource_read(call: Call, params: McpResourceReadParams) -> McpResourceReadResponse:
    with _reaching(call, params.server, params.thread_id) as (server, settings):
        contents = await server.request(
            lambda session: session.read_resource(params.uri), settings.tool_timeout_sec
        )
    return McpResourceReadResponse(contents=contents)


async def mcp_server_oauth_login(
    call: Call, params: McpServerOauthLoginParams
) -> McpServerOauthLoginResponse:
    config, cwd = _place(call, params.thread_id)
    launch = _settings(config, params.name).launch(cwd)
    with _answering_for(params.name):
        return await call.server.get(Logins).begin(params, launch, config.mcp_oauth_callback_port)


async def mcp_server_refresh(
    call: Call, params: McpServerRefreshParams
) -> McpServerRefreshResponse:
    load_config(call.server, None)  # A file that cannot be read fails the request.
    for server in call.server.get(ServerPool).servers:
        server.relist()
    for thread in call.server.get(LoadedThreads).all():
        held = thread.scope.get(HeldServers)
        with suppress(RpcError):  # A project's own file is at fault, as its next turn will say.
            held.follow(thread.config(), thread.settings.cwd)
        for each in held:
            each.server.revive()
    return McpServerRefreshResponse()


class _Place(NamedTuple):
    config: Config
    cwd: Path


def _place(call: Call, thread_id: str | None) -> _Place:
    if thread_id is None:
        return _Place(load_config(call.server, None), Path.cwd())
    thread = call.server.get(LoadedThreads).get(thread_id)
    return _Place(thread.config(), thread.settings.cwd)


def _settings(config: Config, name: str) -> McpServerSettings:
    settings = config.mcp_servers.get(name)
    if settings is None or not settings.enabled:
        raise RpcError(f"{'disabled' if settings else 'unknown'} MCP server `{name}`")
    return settings


@contextmanager
def _reaching(
    call: Call, name: str, thread_id: str | None
) -> Iterator[tuple[McpServer, McpServerSettings]]:
    config, cwd = _place(call, thread_id)
    settings = _settings(config, name)
    pool = call.server.get(ServerPool)
    with _answering_for(name), pool.hold(name, settings.launch(cwd)) as server:
        yield server, settings


@contextmanager
def _answering_for(name: str) -> Iterator[None]:
    try:
        yield
    except McpError as error:
        raise RpcError(error.for_user(name), INTERNAL_ERROR) from None
