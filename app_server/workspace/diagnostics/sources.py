"""A project's files in one server's languages, as the user sees them. Reading them blocks."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple

from anyio import from_thread

from app_server.sandbox.access import Access
from app_server.workspace.buffers import Unsaved, read_as_edited
from app_server.workspace.checkpoints.coverage import SOURCE
from app_server.workspace.checkpoints.tree import Tree
from app_server.workspace.presentation import text_of

MAX_TEXT_BYTES = 2 << 20


class View(NamedTuple):
    """What one thread may read, and what its user has not saved."""

    access: Access
    unsaved: Unsaved

    def text(self, path: Path) -> str | None:
        """None for a file that is hidden, absent, too large or not text. `path` is real."""
        with suppress(OSError):
            is_small = path in self.unsaved or path.lstat().st_size <= MAX_TEXT_BYTES
            if is_small and self.access.mode(str(path)) != "hidden":
                content = read_as_edited(path, self.unsaved)
                return text_of(content) if content else None
        return None


class Sources(NamedTuple):
    tree: Tree
    extensions: Collection[str]
    view: View

    def unsaved(self) -> dict[Path, str]:
        return {
            path: buffer.text
            for path, buffer in self.view.unsaved.items()
            if path.suffix in self.extensions
            and path.is_relative_to(self.tree.root)
            and self.view.access.mode(str(path)) != "hidden"
        }

    def is_own(self, path: Path) -> bool:
        """Whether it is the project's own code, and not a dependency or something generated."""
        entry = self.tree.entry(str(path))
        return entry.zone == SOURCE if entry else path in self.unsaved()

    def paths(self, near: Path) -> Iterator[Path]:
        """The project's own, starting with those that are unsaved or closest to `near`."""
        endings, typed, goal = tuple(self.extensions), self.unsaved(), str(near).split("/")

        def distance(folder: str) -> tuple[int, str]:
            return -sum(takewhile(bool, map(eq, folder.split("/"), goal))), folder

        yield from typed
        for folder in sorted(self.tree.listings, key=distance):
            for name, entry in sorted(self.tree.listings[folder].entries.items()):
                is_source = name.endswith(endings) and entry.zone == SOURCE and not entry.is_folder
                if is_source and (path := Path(folder, name)) not in typed:
                    yield path

    def matching(
        self, pattern: re.Pattern[str], paths: Iterable[Path]
    ) -> Iterator[tuple[Path, str]]:
        for path in paths:
            from_thread.check_cancelled()
            if (text := self.view.text(path)) and pattern.search(text):
                yield path, text
