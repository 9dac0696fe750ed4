"""Signing in to an HTTP server. Tokens are kept by URL, in a folder that commands cannot read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from app_server.config.mcp import McpLaunch
from app_server.home import Home
from app_server.mcp.network import http_client
from app_server.mcp.session import translated


async def user_auth(
    url: str, launch: McpLaunch, home: Home, scopes: Sequence[str] | None = None, port: int = 0
) -> UserAuth:
    """What signs requests with the stored token, and renews it. It never opens a browser."""
    store = FileOAuthStore(home.folder("mcp"), encryption_key=None)

    def auth(settings: ServerSettings) -> UserAuth:
        app = OAuthApp(
            "Treadle", store=store, server_settings={url: settings}, http_client_factory=http_client
        )
        return app.auth(url, user_id="local")

    settings = ServerSettings(
        scopes=scopes or launch.scopes,
        resource=launch.oauth_resource,
        redirect_uri=f"http://127.0.0.1:{port}/{{issuer_hash}}/callback",
    )
    if not launch.oauth.client_id:
        return auth(settings)
    client = RegisteredClient(
        issuer=(await auth(settings).discover()).authorization_server.issuer,
        client_id=launch.oauth.client_id,
        client_secret=launch.oauth.client_secret,
    )
    # Whoever registers a client by hand must be able to name its redirect beforehand.
    fixed = f"http://127.0.0.1:{port}/callback"
    return auth(replace(settings, client=client, redirect_uri=fixed, allow_fixed_redirect_uri=True))


async def is_signed_in(url: str, launch: McpLaunch, home: Home) -> bool:
    with translated():
        return (await (await user_auth(url, launch, home)).status()).state == "authorized"


async def sign_in(auth: UserAuth, show: Callable[[str], None], timeout: float) -> None:
    """Have the user sent to the issuer's page, wait for their return, and store the tokens."""

    async def open_url(detour: str) -> None:
        # The library offers a local page that redirects. The user should see where they are going.
        async with http_client() as client:
            show((await client.get(detour)).headers["location"])

    await authorize_in_browser(auth, open_url=open_url, timeout=timeout)
