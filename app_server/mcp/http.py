"""MCP on streamable HTTP. A fault of the network or of HTTP fails only the request that met it."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from app_server import __version__
from app_server.config.mcp import McpLaunch
from app_server.framing import MAX_LINE_BYTES
from app_server.home import Home
from app_server.mcp.environment import request_headers, sends_token
from app_server.mcp.errors import McpError, SessionLostError
from app_server.mcp.network import http_client
from app_server.mcp.oauth import user_auth

CONNECT_SECONDS = 30
RECEIPT_SECONDS = 5


@asynccontextmanager
async def http_transport(
    url: str, launch: McpLaunch, variables: Mapping[str, str], home: Home
) -> AsyncIterator[Any]:
    auth = None if sends_token(launch) else await user_auth(url, launch, home)
    client = http_client(
        headers={"user-agent": f"treadle/{__version__}", **request_headers(launch, variables)},
        auth=auth,
        # Start-up and each call have their own limits, and the event stream may be silent for long.
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        event_hooks={
            "request": [_limit_receipt],
            "response": [partial(_name_refusal, oauth=auth is not None)],
        },
    )
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=MAX_LINE_BYTES, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


async def _limit_receipt(request: httpx2.Request) -> None:
    """The library sends nothing more until a notification or an answer has been acknowledged."""
    if (
        request.method == "POST"
        and not {"id", "method"} <= json.loads(await request.aread()).keys()
    ):
        request.extensions["timeout"] = request.extensions["timeout"] | {"read": RECEIPT_SECONDS}


async def _name_refusal(response: httpx2.Response, *, oauth: bool) -> None:
    """Left alone, the library reports every refusal in the same words, without its status."""
    status, request = response.status_code, response.request
    if status < 400 or request.method != "POST":
        return
    if oauth and (status == 401 or (status == 403 and "www-authenticate" in response.headers)):
        return
    body = (await response.aread()).lower()
    # Servers built on the TypeScript library's examples say 400 where the standard says 404.
    forgotten = status == 404 or (status == 400 and b"session" in body)
    if forgotten and MCP_SESSION_ID in request.headers:
        error: McpError = SessionLostError()
    elif status in (401, 403) or b'"jsonrpc"' not in body:
        error = McpError(f"answered HTTP {status} {response.reason_phrase}".strip())
    else:
        return
    raise httpx2.RequestError(str(error), request=request) from error
