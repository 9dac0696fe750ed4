"""What a command wants beyond its sandbox: what the model asks for, and what git will need."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.config.worktrees import place_of
from app_server.errors import ToolError
from app_server.gate.decision import Grant
from app_server.gate.rules import last_folder
from app_server.gate.script import Script
from app_server.sandbox.access import Access, ancestors, git_folders, is_within

_WRITES_GIT = re.compile(
    r"git( --no-pager| -c \S+)* ("
    r"(add|am|checkout|cherry-pick|commit|fetch|merge|mv|pull|rebase|reset|revert|rm|switch|restore)"
    r"( .*)?|stash( (?!list|show).*)?|(branch|tag) (-[adDfmM] )?[^-\s].*"
    r"|worktree (add|remove|prune).*)"
    # Unless it is given the files, it sets unstaged changes aside through git's index.
    r"|(uvx |uv run )?pre-commit( run(?!.* (-a|--all-files|--files)\b).*)?",
    re.S,
)
_ONLY_SHOWS = re.compile(r" (--dry-run|--help|-h)( |$)")


class Wishes(NamedTuple):
    git: tuple[str, ...] = ()  # The `.git`s to write.
    grants: tuple[Grant, ...] = ()

    @property
    def git_folders(self) -> list[str]:
        """What is really opened, since a `.git` may only point to a folder elsewhere."""
        folders = dict.fromkeys(x for entry in self.git for x in git_folders(entry))
        return [x for x in folders if folders.keys().isdisjoint(ancestors(x))]

    @property
    def paths(self) -> list[str]:
        return [*self.git_folders, *(x.subject for x in self.grants if x.kind == "folder")]

    @property
    def phrases(self) -> list[str]:
        return [
            f"write {'the new folder ' * (not os.path.lexists(subject))}{subject}"
            if kind == "folder"
            else f"use port {subject} of this machine, with whatever rights its service has"
            for kind, subject, _ in self.grants
        ]

    def git_belongs_to(self, project: Path) -> bool:
        entry = repository_of(project)
        own = [str(project), *(git_folders(entry) if entry else ())]
        return all(any(is_within(x, folder) for folder in own) for x in self.git_folders)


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
            refuse_the_checkout(access.cwd, [real])
            if Path(real).suffix and not given.endswith("/") and not os.path.lexists(real):
                raise ToolError(
                    f"{real} does not exist, and would be made as a folder. Name the folder that "
                    "is to hold it, or end it with `/` if it is one."
                )
            grants.append(Grant("folder", real))
    ports = [] if access.network else [x for x in host_ports if x not in access.host_ports]
    grants += [Grant("hostPort", str(port)) for port in ports]
    return Wishes(tuple(dict.fromkeys(git)), tuple(dict.fromkeys(grants)))


def refuse_the_checkout(cwd: Path, real_paths: Sequence[str]) -> None:
    """A thread that works in a worktree is not even asked about, since only an apply may write."""
    if place := place_of(cwd):
        for path in filter(place.is_in_checkout, real_paths):
            raise ToolError(
                f"{path} is in the user's own checkout, which this conversation does not change. "
                f"Work on its copy, {place.counterpart(path)}."
            )


def may_write_git(text: str) -> bool:
    """A quick test, which spares most commands the rest."""
    return "git" in text or "pre-commit" in text


def repositories_written(access: Access, script: Script, cwd: Path) -> tuple[str, ...]:
    """The sealed `.git`s that the script will surely write, so that it need not fail first."""
    start, entries = last_folder(script, cwd), []
    for command in script.commands:
        folder, words = start, command.words
        if words[:2] == ("git", "-C") and len(words) > 2:
            folder, words = start / words[2] if start and words[2] else None, ("git", *words[3:])
        # A word of a commit's message must not pass for an option.
        line = " ".join(re.sub(r"\s", "_", word or "?") for word in words)
        if line.startswith(("git init", "git clone")):
            return ()
        if folder and _WRITES_GIT.fullmatch(line) and not _ONLY_SHOWS.search(line):
            real = access.follow(folder)
            entries += [repository_of(real)] * (access.mode(str(real)) == "write")
    return tuple(x for x in dict.fromkeys(entries) if x and _is_sealed(access, x))


def repository_of(folder: Path) -> str | None:
    real = os.path.realpath(folder)
    entries = (f"{each.rstrip('/')}/.git" for each in (real, *ancestors(real)))
    return next((entry for entry in entries if git_folders(entry)), None)


def _is_sealed(access: Access, entry: str) -> bool:
    folders = git_folders(entry)
    modes = {access.mode(folder) for folder in folders}
    # A command can write a `.git` that points to any folder at all.
    genuine = all(os.path.lexists(f"{folder}/HEAD") for folder in folders)
    return genuine and "read" in modes and "hidden" not in modes
