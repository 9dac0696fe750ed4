"""What is known of one turn's file changes. Bytes are named here and kept in the repository.

Paths are real, and are plain strings, since a turn may have tens of thousands.
"""

import json
import stat
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


class Version(NamedTuple):
    mode: int
    size: int = 0
    blob: str = ""  # A folder has none.


class Step(NamedTuple):
    """None stands for a path where nothing is."""

    before: Version | None
    after: Version | None

    def reversed(self) -> "Step":
        return Step(self.after, self.before)


# In place of what an undo did to a path, if it found the change gone already.
NOTHING_TO_DO = Step(None, None)


def is_folder(version: Version | None) -> bool:
    return version is not None and stat.S_ISDIR(version.mode)


def folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while path := path.rpartition("/")[0]:
        yield path
    yield "/"


def is_among(path: str, wanted: Container[str] | None) -> bool:
    """A folder stands for all in it, and None for everything."""
    return wanted is None or path in wanted or any(x in wanted for x in folders_above(path))


@dataclass
class TurnChanges:
    thread_id: str
    turn_id: str
    # A path has several steps only where the user changed it between two of the agent's.
    steps: dict[str, list[Step]] = field(default_factory=dict)
    # Paths that changed, but that cannot be put back as they were.
    uncovered: set[str] = field(default_factory=set)
    # For each path that an undo has taken back, what the undo did to it.
    undone: dict[str, Step] = field(default_factory=dict)
    # Paths whose steps may hold someone else's work.
    doubtful: set[str] = field(default_factory=set)
    moves: set[tuple[str, str]] = field(default_factory=set)
    # The sizes of files that the turn destroyed and that we have no copy of.
    lost: dict[str, int] = field(default_factory=dict)
    patched: set[str] = field(default_factory=set)  # Paths that only patches wrote.
    order: int = 0  # The repository's count when it was first saved.
    tried: bool = False  # Whether an undo of all of it has been asked for.
    # Those of `undone` that an undo of this turn alone took back, or the user by other means.
    rejected: set[str] = field(default_factory=set)
    # What a redo last wrote at a path, where that was not what the turn had left.
    redone: dict[str, Version] = field(default_factory=dict)

    def add(self, path: str, step: Step) -> None:
        steps = self.steps.setdefault(path, [])
        if steps and steps[-1].after == step.before:
            step = Step(steps.pop().before, step.after)
        if step.before != step.after:
            steps.append(step)
        elif not steps:
            self.drop(path)
        self.undone.pop(path, None)

    def drop(self, path: str) -> None:
        self.steps.pop(path, None)
        self.doubtful.discard(path)

    def net(self, path: str) -> Step:
        return Step(self.steps[path][0].before, self.steps[path][-1].after)

    def expire(self) -> None:
        """Let go of the bytes, but keep the names, so that an undo can say what it cannot do."""
        self.uncovered |= self.steps.keys()
        self.steps, self.undone, self.doubtful, self.moves = {}, {}, set(), set()

    def blob_sizes(self) -> dict[str, int]:
        steps = [*self.undone.values(), *(step for steps in self.steps.values() for step in steps)]
        return {each.blob: each.size for step in steps for each in step if each and each.blob}

    def to_json(self) -> bytes:
        # The standard library's JSON can carry a name that is not UTF-8; pydantic's cannot.
        members = dict(vars(self))
        members |= {"thread": members.pop("thread_id"), "turn": members.pop("turn_id")}
        return json.dumps(members, default=sorted, check_circular=False).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """The first format has only the members up to `undone`."""
        raw = json.loads(data)
        return cls(
            raw["thread"],
            raw["turn"],
            {path: list(map(_step, steps)) for path, steps in raw["steps"].items()},
            set(raw["uncovered"]),
            {path: _step(step) for path, step in raw["undone"].items()},
            set(raw.get("doubtful", ())),
            {(source, target) for source, target in raw.get("moves", ())},
            raw.get("lost", {}),
            set(raw.get("patched", ())),
            raw.get("order", 0),
            raw.get("tried", False),
            set(raw.get("rejected", ())),
            {path: Version(*version) for path, version in raw.get("redone", {}).items()},
        )


def _step(raw: list[Any]) -> Step:
    before, after = raw
    return Step(before and Version(*before), after and Version(*after))
