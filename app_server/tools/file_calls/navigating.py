"""`code_intel`'s questions. Clients are shown a command that searches, an item which they know."""

import os
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from anyio import to_thread

from app_server.errors import ToolError
from app_server.gate.files import ReadEffect
from app_server.secrets.masks import Masks
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.command_view import command_view
from app_server.tools.file_calls.arguments import CodeArguments
from app_server.tools.file_calls.reading import show_output
from app_server.tools.language_servers import navigable_extensions, servers_for
from app_server.tools.masking import current_masks, fit_text
from app_server.workspace.diagnostics.catalog import only_lints
from app_server.workspace.diagnostics.connection import Connection
from app_server.workspace.diagnostics.navigation import (
    MOST_OPENED,
    Navigator,
    Place,
    Symbol,
    Target,
)
from app_server.workspace.diagnostics.positions import last_name, lines_of, whole_word
from app_server.workspace.diagnostics.servers import LanguageServer
from app_server.workspace.diagnostics.sources import Sources, View
from app_server.workspace.paths import ClientPaths
from protocol.items import CommandExecutionItem, SearchAction

Answer = TypeVar("Answer")

LONGEST_QUOTE = 200
MOST_NAMED = 5
UNREADABLE = "(There is no line to show. Ask for the type instead.)"
PARTIAL = (
    f"Over {MOST_OPENED} files hold that name, and the server may have missed some of them. "
    "Check with a text search."
)
# The protocol numbers these from 1.
_KINDS = (
    "file module namespace package class method property field constructor enum interface function "
    "variable constant string number boolean array object key null member struct event operator "
    "type-parameter"
)
_FUNCTIONS, _VARIABLES = (6, 9, 12), (7, 13, 14)


class CodeCall:
    """One call of the tool: the file that it is about, and the servers that may know of it."""

    def __init__(self, context: ToolContext, arguments: CodeArguments, view: View) -> None:
        self.context = context
        self.arguments = arguments
        self.view = view
        self.client_paths = ClientPaths(context.settings.cwd)
        self.path = view.access.follow(
            context.settings.cwd / os.path.expanduser(arguments.path or ".")
        )

    @classmethod
    async def begin(cls, context: ToolContext, arguments: CodeArguments) -> "CodeCall":
        unsaved = await context.turn.thread.buffers.read()
        context.turn.thread.secrets.note_unsaved(unsaved)
        return cls(context, arguments, View(await command_view(context), unsaved))

    @property
    def target(self) -> Target:
        given = self.arguments
        if not (given.path and given.symbol and given.symbol.strip()) or self.path.is_dir():
            raise ToolError(f"{given.action} needs `symbol`, and the `path` of a file that has it.")
        return Target(self.path, given.symbol.strip(), given.line, given.occurrence)

    async def ask(self, question: Callable[[Navigator], Awaitable[Answer]]) -> Answer:
        """Put it to the first of the file's servers that does more than lint."""
        if not (self.path in self.view.unsaved or os.path.lexists(self.path)):
            raise ToolError(f"{self.arguments.path} does not exist.")
        for server in await self.servers([self.path.suffix]):
            if answers := await self.ask_server(server, question):
                return answers[0]
        raise ToolError(f"No language server knows {self.arguments.path}. Use a text search.")

    async def servers(self, extensions: Collection[str]) -> list[LanguageServer]:
        servers = await servers_for(self.context, extensions)
        return [server for server in servers.values() if not only_lints(server.config)]

    async def ask_server(
        self, server: LanguageServer, question: Callable[[Navigator], Awaitable[Answer]]
    ) -> list[Answer]:
        """Its one answer, or none if it turns out to be a linter."""

        async def work(connection: Connection, sources: Sources) -> list[Answer]:
            if not connection.offers("definitionProvider"):
                return []
            return [await question(Navigator(connection, sources))]

        return await server.ask(work, self.view)

    def name_of(self, place: Place) -> str:
        return f"{self.client_paths.relative(place.path)}:{place.at.line + 1}"

    def quote(self, places: Sequence[Place], masks: Masks, texts: Mapping[Path, str]) -> list[str]:
        """Each place with its line. Files that `texts` lacks are read, so this blocks."""

        @cache
        def lines(path: Path) -> list[str]:
            return lines_of(texts.get(path) or self.view.text(path) or "")

        quoted = {}
        for place in places:
            if self.view.access.can_read(place.path):
                line = "".join(lines(place.path)[place.at.line : place.at.line + 1])
                quoted[self.name_of(place)] = masks.apply(line).strip()[:LONGEST_QUOTE]
        return [f"{name}: {line or UNREADABLE}" for name, line in quoted.items()]


async def look_up(context: ToolContext, call_id: str, arguments: CodeArguments) -> ToolResult:
    call = await CodeCall.begin(context, arguments)
    words = ("code_intel", arguments.action, arguments.symbol, arguments.path)
    command = shlex.join(filter(None, words))
    query = " of ".join(filter(None, (arguments.action, arguments.symbol)))
    action = SearchAction(command=command, query=query, path=arguments.path)
    item = CommandExecutionItem(
        id=call_id, command=command, cwd=str(context.settings.cwd), command_actions=[action]
    )
    async with context.gate.admit(ReadEffect(call.path)):
        with context.turn.item(item):
            item.exit_code = 1
            try:
                lines = await (_symbols if arguments.action == "symbols" else _about_symbol)(call)
            except ToolError as error:
                show_output(context, item, str(error))
                raise
            show_output(context, item, text := await fit_text(context, "\n".join(lines)))
            item.status, item.exit_code = "completed", 0
    return text_result(text)


async def _about_symbol(call: CodeCall) -> list[str]:
    target, action = call.target, call.arguments.action
    name, masks = last_name(target.symbol), await current_masks(call.context)

    async def question(navigator: Navigator) -> list[str]:
        place = await navigator.find(target)
        notes = []
        if action == "type":
            lines = (await navigator.hover(place)).splitlines()
        else:
            if action == "definition":
                places = await navigator.definitions(place)
            else:
                places = await navigator.references(place, name)
                notes = _unconfirmed(call, navigator, places, name)
            lines = await to_thread.run_sync(call.quote, places, masks, navigator.texts)
        about = f"{action} of `{target.symbol}` at {call.name_of(place)}"
        heading = f"The {about}:" if lines else f"The language server knows no {about}."
        return [heading, *lines, *notes]

    return await call.ask(question)


def _unconfirmed(call: CodeCall, navigator: Navigator, places: list[Place], name: str) -> list[str]:
    """A server does not say when it has failed to follow an import."""
    if not navigator.opened_all:
        return [PARTIAL]
    known, word = {place.path for place in places}, whole_word(name)
    others = [x for x, text in navigator.texts.items() if x not in known and word.search(text)]
    names = ", ".join(map(call.client_paths.relative, others[:MOST_NAMED]))
    more = f" and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
    return [f"The name also occurs, perhaps as something else, in {names}{more}."] * bool(others)


async def _symbols(call: CodeCall) -> list[str]:
    name = last_name(call.arguments.symbol or "")
    if not call.path.is_dir():
        symbols = await call.ask(lambda navigator: navigator.outline(call.path))
        lines = [
            f"{each.place.at.line + 1}: {'  ' * each.depth}{_described(each)}"
            for each in _without_locals(symbols)
            if name.lower() in each.name.lower()
        ]
        return lines or ["The language server knows no such symbols in that file."]
    if not name:
        raise ToolError("symbols needs the `path` of a file, or a `symbol` to search for.")

    async def question(navigator: Navigator) -> list[str]:
        symbols = await navigator.search(name, call.path)
        lines = [
            f"{call.name_of(each.place)}: {_described(each)}"
            for each in sorted(set(symbols), key=lambda each: (each.name != name, each))
            if each.place.path.is_relative_to(call.path)
            and call.view.access.can_read(each.place.path)
        ]
        return lines + [PARTIAL] * (not navigator.opened_all)

    servers = await call.servers(await to_thread.run_sync(set, navigable_extensions(call.context)))
    if not servers:
        raise ToolError("No language server knows this project. Use a text search.")
    answers = [lines for server in servers for lines in await call.ask_server(server, question)]
    return [line for lines in answers for line in lines] or [f"No symbol's name holds `{name}`."]


def _without_locals(symbols: Sequence[Symbol]) -> Iterator[Symbol]:
    """A function's variables would crowd out an outline."""
    kinds: dict[int, int] = {}  # Of the latest symbol at each depth.
    for symbol in symbols:
        kinds[symbol.depth] = symbol.kind
        is_local = any(kinds.get(depth) in _FUNCTIONS for depth in range(symbol.depth))
        if not (is_local and symbol.kind in _VARIABLES):
            yield symbol


def _described(symbol: Symbol) -> str:
    return f"{dict(enumerate(_KINDS.split(), 1)).get(symbol.kind, 'symbol')} {symbol.name}"
