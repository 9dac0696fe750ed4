"""One session with a server, on the `mcp` package. Plain JSON and `McpError` come out of it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import anyio
import mcp_types as types
from mcp import Client
from mcp.client import ClientRequestContext, IncomingMessage, MCPMessage, SendNext, Transport
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import BaseModel, ValidationError

from app_server import __version__
from app_server.mcp.errors import (
    DisconnectedError,
    HandshakeRefusedError,
    LoginRequiredError,
    McpError,
)
from protocol.base import explain
from protocol.mcp import Json

MAX_PAGES = 200
MAX_ERROR = 2000

Progress = Callable[[float, float | None, str | None], Awaitable[None]]


@asynccontextmanager
async def open_session(
    transport: Transport,
    tools_changed: Callable[[], None],
    elicit: Callable[[Json], Awaitable[Json]],
    root: Path | None,
    *,
    handshake: bool,
) -> AsyncIterator["Session"]:
    """The task that enters the block must be the one that leaves it.

    With `handshake`, it speaks the revisions that begin with `initialize`. Nearly every server has
    them, and some that also have the newer ones cannot ask questions in those.
    """

    async def on_message(message: IncomingMessage) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            tools_changed()

    async def on_question(
        context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await elicit(_json(params)))

    async def on_roots(context: ClientRequestContext) -> types.ListRootsResult:
        assert root
        offered = {"uri": root.as_uri(), "name": root.name}
        return types.ListRootsResult.model_validate({"roots": [offered]})

    client = Client(
        transport,
        mode="legacy" if handshake else "auto",
        client_info=types.Implementation(name="treadle", title="Treadle", version=__version__),
        message_handler=on_message,
        elicitation_callback=on_question,
        list_roots_callback=on_roots if root else None,
        middleware=[_forgive],
        # A result that strays from its own schema is still of use to a model.
        validate_tool_results=False,
    )
    with translated():
        async with client, anyio.create_task_group() as tasks:
            if not handshake:
                tasks.start_soon(_subscribe, client, tools_changed)
            yield Session(client)
            tasks.cancel_scope.cancel()


async def _subscribe(client: Client, tools_changed: Callable[[], None]) -> None:
    """The newer revisions announce changes only on request, and not every server agrees to."""
    with suppress(Exception):
        async with client.listen(tools_list_changed=True) as changes:
            async for _ in changes:
                tools_changed()


class Session:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.info = _json(client.server_info) if client.server_info else None
        self.capabilities = _json(client.server_capabilities)
        self.instructions = client.instructions or ""

    async def tools(self) -> list[Json]:
        return await self._all(self._client.list_tools, "tools")

    async def resources(self) -> list[Json]:
        if "resources" not in self.capabilities:
            return []
        return await self._all(self._client.list_resources, "resources")

    async def resource_templates(self) -> list[Json]:
        if "resources" not in self.capabilities:
            return []
        return await self._all(self._client.list_resource_templates, "resourceTemplates")

    async def read_resource(self, uri: str) -> list[Json]:
        with translated():
            result = await self._client.read_resource(uri)
        return [_json(content) for content in result.contents]

    async def call_tool(
        self, name: str, arguments: Json, meta: Json | None, progress: Progress | None
    ) -> Json:
        with translated():
            result = await self._client.call_tool(
                name, arguments, progress_callback=cast(Any, progress), meta=cast(Any, meta)
            )
        return _json(result)

    async def _all(
        self, page_after: Callable[..., Awaitable[BaseModel]], member: str
    ) -> list[Json]:
        """Every page. A cursor that comes round again ends the list."""
        found: list[Json] = []
        cursors: list[str | None] = [None]
        with translated():
            try:
                while len(cursors) <= MAX_PAGES:
                    page = _json(await page_after(cursor=cursors[-1]))
                    found += page[member]
                    if not page.get("nextCursor") or page["nextCursor"] in cursors:
                        break
                    cursors.append(page["nextCursor"])
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND:
                    raise
        return found


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _translate(error) from None


def _translate(error: BaseException) -> McpError:
    match error:
        case McpError():
            return error
        case BaseExceptionGroup():
            return _translate(error.exceptions[0])
        case AuthorizationRequiredError():
            return LoginRequiredError()
        case OAuthError():
            return McpError(f"could not be signed in to: {error}")
        case ConnectionClosedError(__cause__=None):
            return DisconnectedError("closed the connection")
        case ConnectionClosedError(__cause__=BaseException() as cause):
            if isinstance(cause.__cause__, McpError):
                return cause.__cause__
            return McpError(f"could not be reached: {str(cause) or type(cause).__name__}")
        case MCPError(code=types.UNSUPPORTED_PROTOCOL_VERSION):
            return HandshakeRefusedError("speaks no revision of MCP that Treadle knows")
        case MCPError():
            # It is cut between words, since half of a secret would not be masked.
            words = error.message
            words = words if len(words) <= MAX_ERROR else words[:MAX_ERROR].rpartition(" ")[0]
            return McpError(f"answered with an error: {words}")
        case ValidationError():
            return McpError(f"sent a malformed answer: {explain(error)}")
    return McpError(f"failed: {str(error) or type(error).__name__}")


async def _forgive(message: MCPMessage[Any], send: SendNext) -> Json:
    """Mend slips that many servers make, each of which would void a whole answer."""
    result = await send(message)
    if message.method == "tools/call":
        return result | {"content": result.get("content") or []}
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": [mended for tool in result["tools"] for mended in _mend(tool)]}
    return result


def _mend(tool: object) -> Iterator[Json]:
    """A tool without a proper schema takes any object, and loses any other member that is
    malformed. One without a name is left out.
    """
    if isinstance(tool, dict) and isinstance(tool.get("name"), str):
        schema = tool.get("inputSchema")
        schema = schema if isinstance(schema, dict) else {}
        mended = tool | {"inputSchema": schema | {"type": "object"}}
        output = mended.get("outputSchema")
        if not (isinstance(output, dict) and output.get("type") == "object"):
            mended.pop("outputSchema", None)
        try:
            types.Tool.model_validate(mended, by_name=False)
        except ValidationError as error:
            malformed = {fault["loc"][0] for fault in error.errors()}
            mended = {key: value for key, value in mended.items() if key not in malformed}
        yield mended


def _json(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
