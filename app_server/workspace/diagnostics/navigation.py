"""Asking a language server about a symbol that is known by its name, and perhaps by its line.

A server may know only of the files that are open, or still be reading the rest. So before a
question about the whole project, each file that holds the name is opened.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from anyio import to_thread

from app_server.errors import ToolError
from app_server.workspace.diagnostics.connection import Connection, path_of
from app_server.workspace.diagnostics.positions import (
    Position,
    apply_edits,
    last_name,
    occurrences,
    start_of,
    whole_word,
)
from app_server.workspace.diagnostics.sources import Sources

MOST_OPENED = 200
MOST_CHOICES = 12


class Target(NamedTuple):
    path: Path
    symbol: str
    line: int | None = None  # From 1, like `occurrence`.
    occurrence: int | None = None


class Place(NamedTuple):
    path: Path
    at: Position


class Symbol(NamedTuple):
    place: Place
    name: str
    kind: int
    depth: int


class Renaming(NamedTuple):
    before: dict[Path, str]  # All that the server was shown, changed or not.
    after: dict[Path, str]


class Navigator:
    """For one question. Each method raises `ToolError` with what the model can do instead."""

    def __init__(self, connection: Connection, sources: Sources) -> None:
        self._connection = connection
        self._sources = sources
        self.texts: dict[Path, str] = {}  # As the server was shown them.
        self.opened_all = True
        self._show(sources.unsaved())

    async def find(self, target: Target) -> Place:
        """A wrong or missing line does no harm, if the name means only one thing in the file."""
        text = await self._open(target.path)
        found = occurrences(text, target.symbol) or occurrences(text, last_name(target.symbol))
        on_line = [at for at in found if at.line + 1 == target.line]
        if not (choices := on_line or found):
            raise ToolError(f"`{target.symbol}` does not occur in that file.")
        if target.occurrence and on_line:
            if target.occurrence > len(choices):
                raise ToolError(f"That line has no such occurrence. {_listed(choices)}")
            choices = [choices[target.occurrence - 1]]
        if len(meanings := await self._meanings(target.path, choices)) > 1:
            how = "`occurrence`, counted along the line" if on_line else "its `line`"
            raise ToolError(
                f"`{target.symbol}` may mean more than one thing there. Say which, with {how}. "
                + _listed(choices)
            )
        return Place(target.path, (meanings or choices)[0])

    async def definitions(self, place: Place) -> list[Place]:
        return _places(await self._ask("definition", place))

    async def references(self, place: Place, name: str) -> list[Place]:
        await self._open_matching(whole_word(name), place.path)
        return _places(await self._ask("references", place, context={"includeDeclaration": True}))

    async def hover(self, place: Place) -> str:
        contents = (await self._ask("hover", place) or {}).get("contents") or []
        parts = contents if isinstance(contents, list) else [contents]
        return "\n".join(x if isinstance(x, str) else x["value"] for x in parts).strip()

    async def outline(self, path: Path) -> list[Symbol]:
        await self._open(path)
        return sorted(_symbols(await self._ask_for_symbols(path), path))

    async def search(self, name: str, root: Path) -> list[Symbol]:
        await self._open_matching(re.compile(re.escape(name), re.I), root)
        if self.opened_all and not self.texts:
            return []
        found = await self._connection.query("workspace/symbol", {"query": name})
        # Servers match loosely, and some give a dependency's symbols too.
        return [
            symbol
            for symbol in _symbols(found, root)
            if name.lower() in symbol.name.lower() and self._sources.is_own(symbol.place.path)
        ]

    async def rename(self, place: Place, name: str, new_name: str) -> Renaming:
        await self._open_matching(whole_word(name), place.path)
        place = await self._where_defined(place, name)
        while True:
            edits = _edits(await self._ask("rename", place, newName=new_name))
            # The server may read a file's encoding in another way, so it must count in our text.
            if not (unseen := edits.keys() - self.texts.keys()):
                break
            for path in unseen:
                if not self._sources.is_own(path):
                    raise ToolError(f"It would change {path}, which is not the project's source.")
                await self._open(path)
        try:
            after = {path: apply_edits(self.texts[path], edits[path]) for path in edits}
        except ValueError as error:
            raise ToolError(f"The language server's edits cannot be made: {error}.") from None
        return Renaming(self.texts, {x: after[x] for x in after if after[x] != self.texts[x]})

    async def _where_defined(self, place: Place, name: str) -> Place:
        """From a use of an import, a server may rename only that import, or a library's name."""
        homes = await self.definitions(place)
        for home in homes:
            text = await to_thread.run_sync(self._sources.view.text, home.path)
            # Where the definition has another name, what is to be renamed is an alias.
            if text is not None and home.at not in occurrences(text, name):
                continue
            if not self._sources.is_own(home.path):
                raise ToolError(f"`{name}` is defined outside the project's source: {home.path}")
            if len(homes) == 1 and home.path in self.texts:
                return home
        return place

    async def _meanings(self, path: Path, choices: list[Position]) -> list[Position]:
        """A choice for each symbol among them, up to two. One in a comment is no symbol."""
        if len(choices) == 1 or not self._connection.offers("documentHighlightProvider"):
            return choices
        meanings, same = list[Position](), set[Position]()
        for at in choices:
            if at not in same and len(meanings) < 2:
                uses = await self._ask("documentHighlight", Place(path, at)) or []
                same.update(start_of(each["range"]) for each in uses)
                meanings += [at] * bool(uses)
        return meanings

    async def _open(self, path: Path) -> str:
        if path not in self.texts:
            if (text := await to_thread.run_sync(self._sources.view.text, path)) is None:
                raise ToolError(f"{path} cannot be read as a source file of up to 2 MiB.")
            self._show({path: text})
        return self.texts[path]

    async def _open_matching(self, pattern: re.Pattern[str], near: Path) -> None:
        def read() -> dict[Path, str]:
            found = self._sources.matching(pattern, self._sources.paths(near))
            return dict(islice(found, MOST_OPENED + 1))

        texts = await to_thread.run_sync(read)
        self.opened_all = len(texts) <= MOST_OPENED
        self._show(texts)
        if self._connection.offers("documentSymbolProvider"):
            for path in texts:  # Once this is answered, the server has read the file.
                await self._ask_for_symbols(path)

    def _show(self, texts: Mapping[Path, str]) -> None:
        for path, text in texts.items():
            if path not in self.texts:
                self.texts[path] = text
                self._connection.show(path, text)

    async def _ask(self, question: str, place: Place, **more: object) -> Any:
        about = {"textDocument": {"uri": place.path.as_uri()}, "position": place.at._asdict()}
        return await self._connection.query(f"textDocument/{question}", about | more)

    async def _ask_for_symbols(self, path: Path) -> Any:
        about = {"textDocument": {"uri": path.as_uri()}}
        return await self._connection.query("textDocument/documentSymbol", about)


def _listed(choices: list[Position]) -> str:
    numbers = [str(line + 1) for line in dict.fromkeys(at.line for at in choices)]
    more = ", ..." * (len(numbers) > MOST_CHOICES)
    return f"It occurs {len(choices)} times, on line {', '.join(numbers[:MOST_CHOICES])}{more}."


def _places(answer: Any) -> list[Place]:
    locations = [answer] if isinstance(answer, dict) else answer or []
    return sorted(
        {
            Place(
                path_of(each.get("targetUri") or each["uri"]),
                start_of(each.get("targetSelectionRange") or each["range"]),
            )
            for each in locations
        }
    )


def _symbols(answer: Any, path: Path, depth: int = 0) -> Iterator[Symbol]:
    """Servers give either a tree of one file's symbols, or a list in which each has a location."""
    for each in answer or []:
        if "location" in each:
            (place,) = _places(each["location"])
        else:
            place = Place(path, start_of(each["selectionRange"]))
        yield Symbol(place, each["name"], each["kind"], depth)
        yield from _symbols(each.get("children"), path, depth + 1)


def _edits(answer: Any) -> dict[Path, list[Any]]:
    changes = (answer or {}).get("documentChanges") or []
    if any("kind" in change for change in changes):
        raise ToolError("That would move or create files, which this tool does not do.")
    pairs = [(change["textDocument"]["uri"], change["edits"]) for change in changes]
    edits: dict[Path, list[Any]] = {}
    for uri, more in pairs or ((answer or {}).get("changes") or {}).items():
        edits.setdefault(path_of(uri), []).extend(more)
    return edits
