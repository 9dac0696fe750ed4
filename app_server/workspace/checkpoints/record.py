"""What is known of one turn's file changes. Bytes are named here and kept in the repository."""

import json
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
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


def is_folder(version: Version | None) -> bool:
    return version is not None and stat.S_ISDIR(version.mode)


def is_among(path: Path, wanted: Sequence[Path] | None) -> bool:
    """A folder stands for all in it, and None for everything."""
    return wanted is None or any(path.is_relative_to(each) for each in wanted)


@dataclass
class Changes:
    """What one scan of a tree, or one patch, found."""

    steps: dict[Path, Step] = field(default_factory=dict)
    # Paths that changed, but whose bytes we do not have.
    uncovered: set[Path] = field(default_factory=set)


@dataclass
class TurnChanges:
    thread_id: str
    turn_id: str
    # A path has several steps only where the user changed it between two of the agent's.
    steps: dict[Path, list[Step]] = field(default_factory=dict)
    uncovered: set[Path] = field(default_factory=set)
    # For each path that stands undone, what the undo did to it.
    undone: dict[Path, Step] = field(default_factory=dict)

    def add(self, changes: Changes) -> None:
        self.uncovered |= changes.uncovered
        for path, step in changes.steps.items():
            steps = self.steps.setdefault(path, [])
            if steps and steps[-1].after == step.before:
                step = Step(steps.pop().before, step.after)
            if step.before != step.after:
                steps.append(step)
            elif not steps:
                del self.steps[path]

    def selected(self, wanted: Sequence[Path] | None, *, undone: bool) -> set[Path]:
        """The paths among `wanted` that stand undone, or that do not."""
        return {
            path
            for path in self.steps
            if is_among(path, wanted) and (path in self.undone) == undone
        }

    def expire(self) -> None:
        """Let go of the bytes, but keep the names, so that an undo can say what it cannot do."""
        self.uncovered |= self.steps.keys()
        self.steps, self.undone = {}, {}

    def blob_sizes(self) -> dict[str, int]:
        steps = [*self.undone.values(), *(step for steps in self.steps.values() for step in steps)]
        versions = (version for step in steps for version in (step.before, step.after))
        return {version.blob: version.size for version in versions if version and version.blob}

    def to_json(self) -> bytes:
        # The standard library's JSON can carry a name that is not UTF-8; pydantic's cannot.
        return json.dumps(
            {
                "thread": self.thread_id,
                "turn": self.turn_id,
                "steps": {str(path): steps for path, steps in self.steps.items()},
                "uncovered": sorted(map(str, self.uncovered)),
                "undone": {str(path): step for path, step in self.undone.items()},
            }
        ).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        raw = json.loads(data)
        return cls(
            raw["thread"],
            raw["turn"],
            {Path(path): list(map(_step, steps)) for path, steps in raw["steps"].items()},
            set(map(Path, raw["uncovered"])),
            {Path(path): _step(step) for path, step in raw["undone"].items()},
        )


def _step(raw: list[Any]) -> Step:
    before, after = raw
    return Step(before and Version(*before), after and Version(*after))
