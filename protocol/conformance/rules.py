"""Numbered rules, and the scenarios that check them. A rule is stated once, beside its check."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from .rig import Rig

Level = Literal["core", "robust", "treadle"]
LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True)
class Rule:
    id: str
    level: Level
    text: str

    @classmethod
    def stated_by(cls, check: Callable[..., object], id: str, level: Level) -> "Rule":
        """The rule whose text is the first paragraph of `check`'s docstring."""
        paragraph = (inspect.getdoc(check) or "").partition("\n\n")[0]
        return cls(id, level, " ".join(paragraph.split()))

    def __str__(self) -> str:
        return f"{self.id} ({self.level}): {self.text}"

    @property
    def number(self) -> tuple[str, int]:
        area, _, number = self.id.rpartition("-")
        return area, int(number)


@dataclass(frozen=True)
class Scenario:
    rule: Rule
    play: Callable[[Rig], None]

    @property
    def area(self) -> str:
        return self.play.__module__.rpartition(".")[2]

    @property
    def name(self) -> str:
        return f"{self.area}.{self.play.__name__}"


def scenario(id: str, level: Level) -> Callable[[Callable[[Rig], None]], Scenario]:
    """Declare a scenario for the rule `AREA-NUMBER` that the function's docstring states."""
    return lambda play: Scenario(Rule.stated_by(play, id, level), play)
