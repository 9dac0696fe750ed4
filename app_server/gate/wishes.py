"""What a command wants beyond its sandbox: what the model asks for, and what git will need."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.errors import ToolError
from app_server.gate.decision import Grant
from app_server.gate.rules import last_folder
from app_server.gate.script import Script
from app_server.sandbox.access import Access, ancestors, git_folders

_WRITES_GIT = re.compile(
    r"git( --no-pager| -c \S+)* ("
    r"(add|am|checkout|cherry-pick|commit|fetch|merge|mv|pull|rebase|reset|revert|rm|switch|restore)"
    r"( .*)?|stash( (?!list|show).*)?|(branch|tag) (-[adDfmM] )?[^-\s].*)",
    re.S,
)
_ONLY_SHOWS = re.compile(r" (--dry-run|--help|-h)( |$)")


class Wishes(NamedTuple):
    git: tuple[str, ...] = ()  # The `.git`s to write.
    grants: tuple[Grant, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [*self.git, *(grant.subject for grant in self.grants if grant.kind == "folder")]

    @property
    def phrases(self) -> list[str]:
        return [
            f"write {subject}"
            if kind == "folder"
            else f"use port {subject} of this machine, with whatever rights its service has"
            for kind, subject, _ in self.grants
        ]


def unmet_wishes(
    access: Access, cwd: Path, writable: Sequence[str], host_ports: Sequence[int]
) -> Wishes:
    """Relative paths start at `cwd`. Raises `ToolError` for one that can never be granted."""
    git, grants = [], []
    for given in writable:
        named = os.path.join(cwd, os.path.expanduser(given))
        real = str(access.follow(Path(named)))
        if ".git" in Path(given).parts:
            holder = named[: f"{named}/".rindex("/.git/")] or "/"
            if not (entry := repository_of(Path(holder))):
                continue  # The command can make one.
            git += [entry] * _is_sealed(access, entry)
        elif access.mode(real) == "hidden":
            raise ToolError(f"{real} is private to the user, and cannot be read or changed.")
        elif access.mode(real) != "write":
            grants.append(Grant("folder", real))
    ports = [] if access.network else [x for x in host_ports if x not in access.host_ports]
    grants += [Grant("hostPort", str(port)) for port in ports]
    return Wishes(tuple(dict.fromkeys(git)), tuple(dict.fromkeys(grants)))


def repository_written(access: Access, script: Script, cwd: Path) -> str | None:
    """The sealed `.git` that the script will surely write, so that it need not fail first."""
    lines = [" ".join(word or "?" for word in command.words) for command in script.commands]
    writes = any(_WRITES_GIT.fullmatch(x) and not _ONLY_SHOWS.search(x) for x in lines)
    makes_one = any(line.startswith(("git init", "git clone")) for line in lines)
    folder = last_folder(script, cwd) if writes and not makes_one else None
    if folder is None or access.mode(real := str(access.follow(folder))) != "write":
        return None
    entry = repository_of(Path(real))
    return entry if entry and _is_sealed(access, entry) else None


def repository_of(folder: Path) -> str | None:
    real = os.path.realpath(folder)
    entries = (f"{each.rstrip('/')}/.git" for each in (real, *ancestors(real)))
    return next((entry for entry in entries if git_folders(entry)), None)


def _is_sealed(access: Access, entry: str) -> bool:
    modes = {access.mode(folder) for folder in git_folders(entry)}
    return "read" in modes and "hidden" not in modes
