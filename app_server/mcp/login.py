"""Sign-ins in progress. Each one whose URL was handed out ends in exactly one notification."""

from dataclasses import dataclass, field

import anyio

from app_server.config.mcp import McpLaunch
from app_server.ids import new_id
from app_server.mcp.environment import sends_token
from app_server.mcp.errors import McpError
from app_server.mcp.pool import ServerPool
from protocol.mcp import (
    McpServerOauthLoginCompletedNotification,
    McpServerOauthLoginParams,
    McpServerOauthLoginResponse,
)

TIMEOUT_SECONDS = 300


@dataclass
class _Login:
    params: McpServerOauthLoginParams
    id: str = field(default_factory=new_id)
    page: str | None = None
    error: McpError | None = None
    shown: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def show(self, page: str) -> None:
        self.page = page
        self.shown.set()


class Logins:
    def __init__(self, pool: ServerPool) -> None:
        self._pool = pool
        self._scope = pool.host.scope
        self._current: _Login | None = None
        self._callback_port = anyio.Lock()

    async def begin(
        self, params: McpServerOauthLoginParams, launch: McpLaunch, port: int
    ) -> McpServerOauthLoginResponse:
        """A user signs in to one thing at a time, so this ends any sign-in that they abandoned."""
        if not launch.url or sends_token(launch):
            raise McpError("does not use OAuth: it is a program, or has a token in its settings")
        if self._current:
            self._current.scope.cancel()
        login = self._current = _Login(params)
        self._scope.spawn(self._run, login, launch.url, launch, port)
        await login.shown.wait()
        if login.page is None:
            raise login.error or McpError("could not be signed in to")
        return McpServerOauthLoginResponse(authorization_url=login.page, login_id=login.id)

    async def _run(self, login: _Login, url: str, launch: McpLaunch, port: int) -> None:
        login.error = McpError("was not signed in to: another sign-in began")
        try:
            with login.scope:
                await self._sign_in(login, url, launch, port)
                login.error = None
        except McpError as error:
            login.error = error
        finally:
            login.shown.set()
        if login.page is None:
            return
        params = login.params
        self._scope.broadcast(
            McpServerOauthLoginCompletedNotification(
                name=params.name,
                success=login.error is None,
                error=login.error.for_user(params.name) if login.error else None,
                login_id=login.id,
                thread_id=params.thread_id,
            )
        )
        for server in self._pool.servers:
            if server.launch.url == url and login.error is None:
                server.restart()

    async def _sign_in(self, login: _Login, url: str, launch: McpLaunch, port: int) -> None:
        await self._pool.host.sdk.loaded()
        from app_server.mcp.oauth import sign_in, user_auth
        from app_server.mcp.session import translated

        params = login.params
        async with self._callback_port:
            with translated():
                auth = await user_auth(url, launch, self._scope.home, params.scopes, port)
                await sign_in(auth, login.show, params.timeout_secs or TIMEOUT_SECONDS)
