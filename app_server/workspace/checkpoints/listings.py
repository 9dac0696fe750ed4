"""A tree's entries as last seen, and how they are kept on disk.

A file's first line is all the listings. Each later line has the entries that one scan changed.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from app_server.workspace.checkpoints.record import Version


class Entry(NamedTuple):
    stamp: int  # Differs whenever the file does.
    inode: int
    modified: int
    size: int
    is_folder: bool
    has_other_names: bool
    zone: int
    version: Version | None  # None if it is left out.


class Listing(NamedTuple):
    stamp: int
    entries: dict[str, Entry]


# By folder: None if it is gone, or its stamp and entries, in which None is one that is gone.
Amendments = dict[str, tuple[int, dict[str, Entry | None]] | None]


def to_line(listings: dict[str, Listing] | Amendments) -> bytes:
    return json.dumps(listings, separators=(",", ":"), check_circular=False).encode() + b"\n"


def read_listings(file: Path) -> dict[str, Listing]:
    """As far as they can be read: a crash may have cut the last line short."""
    listings: dict[str, Listing] = {}
    with suppress(OSError, ValueError, TypeError), file.open("rb") as lines:
        for line in lines:
            for folder, amended in json.loads(line).items():
                old = listings.pop(folder, None)
                if amended:
                    listings[folder] = Listing(amended[0], _amend(old, amended[1]))
    return listings


def _amend(old: Listing | None, raw: dict[str, Any]) -> dict[str, Entry]:
    entries = old.entries if old else {}
    for name, fields in raw.items():
        if fields:
            entries[name] = Entry._make([*fields[:-1], fields[-1] and Version(*fields[-1])])
        else:
            entries.pop(name, None)
    return entries
