"""Tell a file's new errors from its old ones, with no I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from app_server.workspace.diffs import changed_regions, split_lines

Key = TypeVar("Key")


class Revision(NamedTuple):
    """A file's text before and after a patch. None stands for a file that is absent."""

    path: Path
    before: str | None
    after: str | None


class Problem(NamedTuple):
    line: int  # From 0, like the column.
    column: int
    code: str
    message: str


def introduced(
    before: str, old: Sequence[Problem], after: str, new: Sequence[Problem]
) -> list[Problem]:
    """An old error is known again where its line has moved to, and failing that by its words."""
    regions = changed_regions(split_lines(before.encode()), split_lines(after.encode()))

    def moved(line: int) -> int | None:
        shift = 0
        for start, end, _, new_end in regions:
            if start <= line < end:
                return None
            if end <= line:
                shift = new_end - end
        return line + shift

    places = Counter((moved(problem.line), _words(problem)) for problem in old)
    unplaced = [problem for problem in new if not _take(places, (problem.line, _words(problem)))]
    words = Counter(words for _, words in places.elements())
    return [problem for problem in unplaced if not _take(words, _words(problem))]


def _words(problem: Problem) -> str:
    # A message may name another line, which moves too.
    return problem.code + re.sub(r"\bline \d+", "line", problem.message)


def _take(counts: Counter[Key], key: Key) -> bool:
    if counts[key] <= 0:
        return False
    counts[key] -= 1
    return True
