"""The table `[worktrees]`, and which project a worktree of Treadle's own stands for.

A worktree is known by where it lies, in a part of the home that no command can write. So whatever
works in that folder, be it a fork, a child or another window, is treated alike.
"""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, field_validator

from app_server.config.section import PathText, Section
from app_server.home import Home, find_home

FOLDER = "worktrees"
STATE_SUFFIX = ".state"
PLACE_FILE = "place.json"


class WorktreesConfig(Section):
    include: list[PathText] = []  # Patterns for the ignored files that a worktree gets a copy of.
    setup: PathText | None = None

    @field_validator("include")
    @classmethod
    def _stay_inside(cls, patterns: list[str]) -> list[str]:
        if any(os.path.isabs(each) or ".." in each.split("/") for each in patterns):
            raise ValueError("a pattern must start at the repository's top folder, and stay in it")
        return patterns


class WorktreeKeys(Section):
    worktrees: WorktreesConfig = Field(default_factory=WorktreesConfig)


class Place(NamedTuple):
    """Real paths, which never change."""

    root: str
    checkout: str  # Where its changes are applied. A child's is its parent's worktree.
    project: str  # The user's own checkout, whose trust, rules and caches it has.
    repository: str  # The git folder that they all share.
    shown: str  # `checkout` as the client spelled it, which may lead through a link.

    def relative(self, path: Path) -> Path | None:
        """From the top folder, for a real path in the worktree or in what it stands for."""
        tops = (x for x in (self.root, self.checkout, self.project) if path.is_relative_to(x))
        return next((path.relative_to(top) for top in tops), None)

    def is_in_checkout(self, real: str) -> bool:
        """Whether only an apply may change the path."""
        return self.relative(Path(real)) is not None and not Path(real).is_relative_to(self.root)

    def counterpart(self, path: str | Path) -> Path | None:
        """The same place in the worktree. None for a path that has nothing to do with it."""
        relative = self.relative(Path(os.path.realpath(path)))
        return None if relative is None else self.root / relative


def place_of(path: Path) -> Place | None:
    """The worktree that holds `path`. For any other path this reads nothing."""
    if f"/treadle/{FOLDER}/" not in str(path):
        return None
    folder = find_home().private / FOLDER
    if not path.is_relative_to(folder):
        return None
    try:
        place = _read_place(folder / f"{path.relative_to(folder).parts[0]}{STATE_SUFFIX}")
    except FileNotFoundError:
        return None
    return place if path.is_relative_to(place.root) else None


def all_places(home: Home) -> list[Place]:
    """The oldest first."""
    places = []
    for file in sorted((home.private / FOLDER).glob(f"*{STATE_SUFFIX}/{PLACE_FILE}")):
        with suppress(FileNotFoundError):  # Another server has just removed it.
            places.append(_read_place(file.parent))
    return places


@cache
def _read_place(state: Path) -> Place:
    return Place(**json.loads((state / PLACE_FILE).read_bytes()))


def in_project(path: Path) -> Path:
    """The path in the user's own checkout that a worktree's stands for. Any other is itself."""
    place = place_of(path)
    return place.project / path.relative_to(place.root) if place else path
