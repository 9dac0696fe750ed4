"""The paths that a command line plainly names. It is evidence of what a call did, never proof."""

import os
import re
from collections.abc import Iterable

from app_server.workspace.checkpoints.record import folders_above

# What follows a redirection, or a program that changes the files that it is given.
_TARGETS = re.compile(
    r">\s*([^\s<>|&;()]+)"
    r"|\b(?:chmod|cp|g?unzip|gzip|ln|mkdir|mv|rm|rmdir|sed -i|tee|touch|truncate)\b([^\n<>|&;()]*)"
)
# In one pipeline: what a program copies, packs, or passes on to a file.
_SOURCES = re.compile(
    r"\b(?:cp|ln|mv|rsync)\b(.*)\s\S|\b(?:dd|tar|zip)\b(.*)"
    r"|\b(?:awk|base64|bzip2|cat|gzip|head|jq|sed|sort|tail|xz|zstd)\b([^>]{,500})>+\s*(?!/dev/)[^\s>]"
)


class Names:
    """Paths as a script spells them, which may be from any folder."""

    def __init__(self) -> None:
        self._words: set[str] = set()
        self._folders: set[str] = set()

    def add(self, arguments: Iterable[str]) -> None:
        words = set(map(os.path.normpath, re.findall(r"[^\s'\"=]+", " ".join(arguments))))
        self._words |= words
        self._folders.update(folder for word in words for folder in folders_above(word))

    def has(self, path: str) -> bool:
        """Whether the path is named, or is a folder above one that is."""
        return any(tail in self._words or tail in self._folders for tail in _tails(path))

    def has_folder_of(self, path: str, top: str) -> bool:
        """Whether a folder is named that holds the path, and is `top` or lies in it."""
        folders = (folder for folder in folders_above(path) if len(folder) >= len(top))
        return any(not self._words.isdisjoint(_tails(folder)) for folder in folders)


def targets_in(script: str) -> list[str]:
    return ["".join(found) for found in _TARGETS.findall(script)]


def sources_in(script: str) -> list[str]:
    pipelines = re.split(r"[\n&;()]", script)
    return ["".join(found) for each in pipelines for found in _SOURCES.findall(each)]


def _tails(path: str) -> list[str]:
    """The ways in which a command could spell the path, from some folder above it."""
    return [path, *(path[found.end() :] for found in re.finditer("/", path))]
