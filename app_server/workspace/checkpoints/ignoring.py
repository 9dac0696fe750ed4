"""Which of a folder's entries git would ignore, whether or not there is a repository."""

import os
from contextlib import suppress
from pathlib import Path

import ignore

from app_server.sandbox.access import ancestors


def not_ignored(folder: str, names: list[str]) -> set[str]:
    """`names` is all that the folder holds. Where the rules cannot be read, nothing is ignored."""
    way_up = (folder, *ancestors(folder))
    # The walker would wait for ever on a FIFO.
    rules = (f"{above}/.gitignore" for above in way_up)
    if any(os.path.exists(path) and not os.path.isfile(path) for path in rules):
        return set(names)
    try:
        builder = ignore.WalkBuilder(Path(folder)).max_depth(1).hidden(False).ignore(False)
    except UnicodeEncodeError:
        return set(names)
    # Inside a repository, rules from above its top do not count. Outside, all count.
    in_repository = any(os.path.lexists(f"{above}/.git") for above in way_up)
    found = _entries(builder.require_git(in_repository).build())
    # Naming an entry is the slow part, and most folders have nothing that is ignored.
    return set(names) if len(found) == len(names) else {entry.path().name for entry in found}


def is_ignored(path: Path, root: Path) -> bool:
    """Whether `path` or a folder between it and `root` is. Only what is on disk can be judged."""
    return any(
        step.name not in not_ignored(str(step.parent), os.listdir(step.parent))
        for step in (path, *path.parents)
        if root in step.parents and os.path.lexists(step)
    )


def _entries(walk: ignore.Walk) -> list[ignore.DirEntry]:
    found: list[ignore.DirEntry] = []
    while True:
        # A bad pattern, or an entry that has gone, spoils only itself.
        with suppress(ignore.Error, ignore.IOError):
            entry = next(walk, None)
            if entry is None:
                return found
            if entry.depth():
                found.append(entry)
