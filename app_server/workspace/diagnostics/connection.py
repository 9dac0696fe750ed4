"""Speak the Language Server Protocol to one process, through pygls.

Messages stay plain dicts: lsprotocol's types refuse what real servers send. pygls is slow to
import, so this module is loaded in a worker thread when the first server starts.
"""

import math
import os
import threading
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from lsprotocol.converters import get_converter
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run_async

from app_server.errors import ToolError
from app_server.processes.child import Child
from app_server.workspace.diagnostics.catalog import language_id
from app_server.workspace.diagnostics.introduced import Problem

_ERROR = 1
_TSSERVER = "typescript.tsserverRequest"
_CREATED, _DELETED = 1, 3
_ASK_AGAIN = (-32800, -32801, -32802)
# A server that pushes its findings may do so in parts, and never says which is the last.
_QUIET_SECONDS = 0.3
_NEEDING_NO_ACTION = (
    "client/registerCapability",
    "client/unregisterCapability",
    "window/logMessage",
    "window/showMessage",
)
_CAPABILITIES = {
    "textDocument": {
        "synchronization": {},
        "diagnostic": {"relatedDocumentSupport": True},
        "definition": {},
        "references": {},
        "documentHighlight": {},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "rename": {},
        "publishDiagnostics": {"versionSupport": True},
    },
    "workspace": {
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
        "symbol": {},
    },
}


class _Pipes:
    """A child's streams, in the shape that pygls reads and writes."""

    def __init__(self, child: Child) -> None:
        self.incoming = BufferedByteReceiveStream(child.stdout)
        self.queue, self.outgoing = anyio.create_memory_object_stream[bytes](math.inf)

    async def readline(self) -> bytes:
        return await self.incoming.receive_until(b"\n", 1 << 16) + b"\n"

    async def readexactly(self, n: int) -> bytes:
        return await self.incoming.receive_exactly(n)

    def write(self, data: bytes) -> None:
        with suppress(anyio.ClosedResourceError):
            self.queue.send_nowait(data)

    def close(self) -> None:
        self.queue.close()
        self.outgoing.close()


class Connection:
    def __init__(self, child: Child) -> None:
        self.child = child
        self.pipes = _Pipes(child)
        client = JsonRPCClient(converter_factory=get_converter)
        self.protocol = client.protocol
        self.protocol.set_writer(self.pipes)
        client.feature("textDocument/publishDiagnostics")(lambda params: self._hear(params))
        client.feature("workspace/configuration")(lambda params: [None] * len(params["items"]))
        for method in _NEEDING_NO_ACTION:
            client.feature(method)(lambda params: None)
        # How to ask for a file's errors, if the server can be asked.
        self.ask: Callable[[Path], Awaitable[list[Problem]]] | None = None
        self.version = 0
        self.open: dict[Path, int] = {}
        self.published: dict[Path, list[Any]] = {}
        self.faulted: set[Path] = set()  # Other files in which it has reported errors, unasked.
        self.news = anyio.Event()
        self._offers: Mapping[str, Any] = {}

    async def carry(self) -> None:
        """Move messages until the server stops talking."""

        async def send() -> None:
            with suppress(anyio.BrokenResourceError, OSError):
                async for data in self.pipes.outgoing:
                    await self.child.stdin.send(data)

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(send)
                with suppress(anyio.IncompleteRead, anyio.DelimiterNotFound):
                    await run_async(threading.Event(), self.pipes, self.protocol)
                tasks.cancel_scope.cancel()
        finally:
            self.pipes.close()

    async def initialize(self, root: Path, options: Mapping[str, Any]) -> None:
        params = {
            "processId": None,  # Ours would mean nothing inside the sandbox.
            "rootUri": root.as_uri(),
            "workspaceFolders": [{"uri": root.as_uri(), "name": root.name}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": options,
        }
        offers = self._offers = (await self._request("initialize", params))["capabilities"]
        if self.offers("diagnosticProvider"):
            self.ask = self._pull
        elif _TSSERVER in (offers.get("executeCommandProvider") or {}).get("commands", ()):
            self.ask = self._ask_tsserver
        self.protocol.notify("initialized", {})

    def offers(self, capability: str) -> bool:
        return self._offers.get(capability) not in (None, False)

    async def query(self, method: str, params: Any) -> Any:
        """For a question that the server may decline without being at fault."""
        try:
            return await self._insist(method, params)
        except JsonRpcException as error:
            raise ToolError(f"The language server declined: {error.message[:400]}") from None

    def tell_of_files(self, paths: Mapping[Path, bool]) -> None:
        """These changed on disk, and each is there now or not."""
        changes = [
            {"uri": path.as_uri(), "type": _CREATED if exists else _DELETED}
            for path, exists in paths.items()
        ]
        if changes:
            self.protocol.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    async def errors(
        self, texts: Mapping[Path, str], paths: Collection[Path]
    ) -> dict[Path, list[Problem]]:
        """The errors in `paths`, if files held `texts`. Those stay open until `close_all`."""
        if not self.ask:
            # Once this is answered, whatever the server had to say about earlier texts has come.
            with suppress(JsonRpcException):
                await self._request("$/ping", {})
        self.published.clear()
        for path, text in texts.items():
            self.show(path, text)
        if self.ask:
            return {path: await self.ask(path) for path in paths}
        while not self.published.keys() >= set(paths):
            await self._await_news()
        with suppress(TimeoutError):
            while True:
                with anyio.fail_after(_QUIET_SECONDS):
                    await self._await_news()
        return {path: _errors(self.published[path]) for path in paths}

    def close(self, paths: Collection[Path]) -> None:
        for path in paths:
            self.protocol.notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})
            del self.open[path]

    def close_all(self) -> None:
        self.close(list(self.open))
        self.faulted.clear()

    def show(self, path: Path, text: str) -> None:
        self.version += 1
        document = {"uri": path.as_uri(), "version": self.version}
        if path in self.open:
            params = {"textDocument": document, "contentChanges": [{"text": text}]}
            self.protocol.notify("textDocument/didChange", params)
        else:
            document |= {"languageId": language_id(path.suffix), "text": text}
            self.protocol.notify("textDocument/didOpen", {"textDocument": document})
        self.open[path] = self.version

    async def _pull(self, path: Path) -> list[Problem]:
        report = await self._insist(
            "textDocument/diagnostic", {"textDocument": {"uri": path.as_uri()}}
        )
        related = report.get("relatedDocuments") or {}
        self.faulted.update(
            path_of(uri) for uri in related if _errors(related[uri].get("items", ()))
        )
        return _errors(report["items"])

    async def _insist(self, method: str, params: Any) -> Any:
        """A server that is still loading the project asks to be asked again."""
        while True:
            try:
                return await self._request(method, params)
            except JsonRpcException as error:
                if error.code not in _ASK_AGAIN:
                    raise
            await anyio.sleep(0.05)

    async def _ask_tsserver(self, path: Path) -> list[Problem]:
        """typescript-language-server pushes an empty list long before it has the type errors."""
        found: list[Any] = []
        for request in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            params = {"command": _TSSERVER, "arguments": [request, {"file": path.as_uri()}]}
            found += (await self._request("workspace/executeCommand", params)).get("body") or []
        return sorted(
            Problem(at["line"] - 1, at["offset"] - 1, str(each["code"]), str(each["text"]))
            for each in found
            if each["category"] == "error" and (at := each["start"])
        )

    async def _request(self, method: str, params: Any) -> Any:
        return await self.protocol.send_request_async(method, params)

    def _hear(self, params: Any) -> None:
        path = path_of(params["uri"])
        if path in self.open and params.get("version") in (None, self.open[path]):
            self.published[path] = params["diagnostics"]
            self.news.set()
        elif path not in self.open and _errors(params["diagnostics"]):
            self.faulted.add(path)

    async def _await_news(self) -> None:
        self.news = anyio.Event()
        await self.news.wait()


def path_of(uri: str) -> Path:
    """The real path, since a server may have come to a file through a link."""
    return Path(os.path.realpath(unquote(urlparse(uri).path, errors="surrogateescape")))


def _errors(diagnostics: Any) -> list[Problem]:
    return sorted(
        Problem(
            int(found["range"]["start"]["line"]),
            int(found["range"]["start"]["character"]),
            str(found.get("code") or ""),
            str(found["message"]),
        )
        for found in diagnostics
        if found.get("severity") in (None, _ERROR)
    )
