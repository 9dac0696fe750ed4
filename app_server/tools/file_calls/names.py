"""Tells the model which files the project has, so that it need not guess their names."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from anyio import to_thread

from app_server.tools.base import ToolContext
from app_server.workspace.encodings import decoded
from app_server.workspace.search import walk

MOST_LISTED = 40
MOST_CHOSEN = 3
MOST_SEARCHED = 2_000
MOST_WALKED = 20_000


async def list_files(context: ToolContext) -> str:
    """All that git would not ignore, or for a larger project only its top level. It is one line."""
    root, access = context.settings.cwd.resolve(), context.gate.policy().access()

    def names(depth: int | None) -> list[str]:
        readable = (x for x in walk(str(root), depth) if access.can_read(root / x))
        return [x + "/" * (root / x).is_dir() for x in islice(readable, MOST_LISTED + 1)]

    found = await to_thread.run_sync(names, None)
    if len(found) > MOST_LISTED:
        found = await to_thread.run_sync(names, 1)
    else:
        found = [x for x in found if not x.endswith("/") or not _has_entries(x, found)]
    shown = sorted(name for name in found[:MOST_LISTED] if name.isprintable())
    text = ", ".join(shown + ["and more"] * (len(shown) < len(found)))
    return context.turn.thread.secrets.masks.apply(text)


async def small_text_files(
    context: ToolContext, choose: Callable[[list[str]], list[str]], words: Sequence[str]
) -> list[str]:
    """A few files that git would not ignore, and that together fit in half of a tool's output.

    They are the chosen ones. If none is, they are those that hold one of `words`, if few do.
    """
    root, access = context.settings.cwd.resolve(), context.gate.policy().access()
    most = context.dialect.output_limit // 2
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")

    def text_of(name: str) -> str:
        return _plain_text(root / name, most) if access.can_read(root / name) else ""

    def find() -> list[str]:
        names = list(islice(walk(str(root)), MOST_WALKED))
        chosen = choose(names)
        if words and not chosen and len(names) <= MOST_SEARCHED:
            visible = (name for name in sorted(names) if "/." not in f"/{name}")
            chosen = [name for name in visible if pattern.search(text_of(name))]
            chosen *= len(chosen) <= MOST_CHOSEN
        room, found = most, []
        for name in chosen[:MOST_CHOSEN]:
            if 0 < (size := len(text_of(name))) <= room:
                room -= size
                found.append(name)
        return found

    return await to_thread.run_sync(find)


def absent_files(context: ToolContext, names: Sequence[str]) -> list[str]:
    """Those that would be new files in the project, in a folder that it has."""
    paths = {name: context.settings.cwd / name for name in names if ".." not in name}
    inside = (name for name, path in paths.items() if path.is_relative_to(context.settings.cwd))
    return [x for x in inside if os.path.isdir(paths[x].parent) and not os.path.lexists(paths[x])]


def _plain_text(path: Path, most_bytes: int) -> str:
    """Empty for anything but a regular text file of at most that size."""
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > most_bytes:
            return ""
        found = decoded(path.read_bytes())
    except OSError:
        return ""
    return found.text if found else ""


def _has_entries(folder: str, names: list[str]) -> bool:
    return any(name != folder and name.startswith(folder) for name in names)
