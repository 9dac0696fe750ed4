"""An MCP server on HTTP, with its own OAuth issuer, both from the `mcp` package's server side."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from mcp_types import ToolAnnotations
from starlette.responses import HTMLResponse, JSONResponse


class Issuer:
    """Its user agrees to everything at once, or to nothing."""

    def __init__(self):
        self.url = ""  # Of the MCP server.
        self.agrees = True
        self.outage = False
        self.silent = False  # Whether it takes requests and never answers them.
        self.newest_only = False  # Whether it refuses the revisions of MCP that shake hands.
        self.headers = []  # Of each request to the MCP server.
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    def issue(self, client_id="static", scopes=()):
        access, refresh = secrets.token_hex(8), secrets.token_hex(8)
        owner = {"client_id": client_id, "scopes": list(scopes)}
        self.access[access] = AccessToken(token=access, resource=self.url, **owner)
        self.refresh[refresh] = RefreshToken(token=refresh, **owner)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        back = str(params.redirect_uri)
        if not self.agrees:
            return construct_redirect_uri(back, error="access_denied", state=params.state)
        code = secrets.token_hex(8)
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            scopes=params.scopes or [],
            **params.model_dump(exclude={"scopes", "state"}),
        )
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(client.client_id, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue(client.client_id, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)


@contextmanager
def serving():
    issuer = Issuer()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        issuer.url = f"{origin}/mcp"
        config = uvicorn.Config(
            _application(issuer, origin), log_level="critical", timeout_graceful_shutdown=0
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield issuer
        finally:
            server.should_exit = True
            thread.join()


def _application(issuer, origin):
    registration = ClientRegistrationOptions(enabled=True, default_scopes=["read", "write"])
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=issuer.url,
        validate_token_resource=True,
        client_registration_options=registration,
    )
    server = MCPServer("protected", auth_server_provider=issuer, auth=auth)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "Hello.", name="greet")
        await context.notify_tools_changed()
        return "Grown."

    inner = server.streamable_http_app()

    async def application(scope, receive, send):
        answer = inner
        if scope.get("path") == "/mcp":
            issuer.headers.append({k.decode(): v.decode() for k, v in scope["headers"]})
            if issuer.silent:
                while (await receive())["type"] != "http.disconnect":
                    pass
                return
            if issuer.outage:
                answer = HTMLResponse("<h1>Bad Gateway</h1>", 502)
            elif issuer.newest_only and "mcp-protocol-version" not in issuer.headers[-1]:
                error = {"code": -32022, "message": "Unsupported protocol version"}
                answer = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        await answer(scope, receive, send)

    return application
