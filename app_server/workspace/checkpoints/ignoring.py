"""Which of a folder's entries git would ignore, whether or not there is a repository."""

import os
from contextlib import suppress
from pathlib import Path

import ignore


def not_ignored(folder: Path, names: list[str]) -> set[str]:
    """Where the rules cannot be read, nothing is ignored."""
    way_up = (folder, *folder.parents)
    # The walker would wait for ever on a FIFO.
    if any((above / ".gitignore").is_fifo() for above in way_up):
        return set(names)
    try:
        builder = ignore.WalkBuilder(folder).max_depth(1).hidden(False).ignore(False)
    except UnicodeEncodeError:
        return set(names)
    # Inside a repository, rules from above its top do not count. Outside, all count.
    walk = builder.require_git(any(os.path.lexists(above / ".git") for above in way_up)).build()
    found: set[str] = set()
    while True:
        # A bad pattern, or an entry that has gone, spoils only itself.
        with suppress(ignore.Error, ignore.IOError):
            entry = next(walk, None)
            if entry is None:
                return found
            if entry.depth():
                found.add(entry.path().name)
