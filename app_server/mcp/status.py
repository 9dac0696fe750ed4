"""A server as `mcpServerStatus/list` describes it. Its faults are part of the description."""

from contextlib import suppress
from pathlib import Path

from app_server.config.mcp import McpServerSettings
from app_server.mcp.environment import sends_token
from app_server.mcp.errors import LoginRequiredError, McpError
from app_server.mcp.pool import ServerPool
from app_server.mcp.server import McpServer
from protocol.mcp import AuthStatus, ConnectionStatus, McpServerStatus


async def status_of(
    pool: ServerPool, name: str, settings: McpServerSettings, cwd: Path, *, full: bool
) -> McpServerStatus:
    """A server that no thread holds is started for the purpose."""
    if not settings.enabled:
        return McpServerStatus(name=name, auth_status="unsupported", runtime_status="disabled")
    with pool.hold(name, settings.launch(cwd)) as server:
        await server.until_idle()
        status = McpServerStatus(
            name=name,
            auth_status=await _auth_status(pool, server),
            runtime_status=_runtime_status(server),
            tools_error=server.error.for_user(name) if server.error else None,
        )
        if server.state != "ready" or not server.session:
            return status
        status.server_info = server.session.info
        status.server_capabilities = server.session.capabilities
        status.tools = {k: tool for k, tool in (server.tools or {}).items() if settings.allows(k)}
        if full:
            timeout = settings.startup_timeout
            with suppress(McpError):
                status.resources = await server.request(lambda s: s.resources(), timeout)
                templates = await server.request(lambda s: s.resource_templates(), timeout)
                status.resource_templates = templates
        return status


def _runtime_status(server: McpServer) -> ConnectionStatus:
    if isinstance(server.error, LoginRequiredError):
        return "authenticationRequired"
    if server.error:
        return "failed"
    return "connected" if server.state == "ready" else "starting"


async def _auth_status(pool: ServerPool, server: McpServer) -> AuthStatus:
    launch = server.launch
    if not launch.url:
        return "unsupported"
    if sends_token(launch):
        return "bearerToken"
    if isinstance(server.error, LoginRequiredError):
        return "notLoggedIn"
    await pool.host.sdk.loaded()
    from app_server.mcp.oauth import is_signed_in

    with suppress(McpError):
        if await is_signed_in(launch.url, launch, pool.host.scope.home):
            return "oAuth"
    return "unsupported"
