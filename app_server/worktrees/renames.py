"""Pairs the files that a worktree lost with those that it gained. It blocks.

The two names of a renamed file share one fate, and the user's edits follow it to its new name.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

from app_server.workspace.files import Content, read_content
from app_server.worktrees.holdings import Holdings
from app_server.worktrees.records import Step, Version
from app_server.worktrees.worktree import Worktree, version_of

Group = tuple[Step, ...]  # One file's change, or a removal and then where that file went.

_LEAST_SHARED = 0.5  # Of the lines of a file that was edited as well as renamed.


def grouped(worktree: Worktree, holdings: Holdings) -> list[Group]:
    changes, targets, moved = holdings.changes, dict[str, str](), set[str]()
    pairs = chain(_likeliest_first(worktree, holdings), _with_lost_sources(worktree, holdings))
    for source, target in pairs:
        if source not in targets and target not in moved and not target.startswith(f"{source}/"):
            targets[source] = target
            moved.add(target)
    return [
        (step, changes[targets[path]]._replace(moved_from=path)) if path in targets else (step,)
        for path, step in changes.items()
        if path not in moved
    ]


def _likeliest_first(worktree: Worktree, holdings: Holdings) -> Iterator[tuple[str, str]]:
    """A lost file counts only if the checkout still has it."""
    checkout = Path(worktree.place.checkout)
    gained: defaultdict[str, list[str]] = defaultdict(list)  # By their bytes.
    lost: dict[str, Version] = {}
    edited = []
    for path, before, after, _ in holdings.changes.values():
        if after and not before and not os.path.isdir(checkout / path):
            gained[after.blob].append(path)
        elif before and not after and (current := _file_at(checkout / path)):
            lost[path] = before
            edited += [path] * (version_of(current, holdings.start) != before)
    same = [
        (source, target) for source, base in lost.items() for target in gained.get(base.blob, ())
    ]
    yield from sorted(same, key=lambda pair: _shared_ending(*pair), reverse=True)
    # Likeness is costly to measure, and matters only where the user has edits to carry along.
    olds = {source: _lines(worktree.content(lost[source])) for source in edited}
    alike = []
    for target in (path for paths in gained.values() for path in paths) if olds else ():
        new = _lines(_file_at(worktree.root / target))
        for source, old in olds.items():
            if (share := len(old & new) / max(len(old), len(new), 1)) >= _LEAST_SHARED:
                alike.append((share, source, target))
    yield from ((source, target) for _, source, target in sorted(alike, reverse=True))


def _with_lost_sources(worktree: Worktree, holdings: Holdings) -> Iterator[tuple[str, str]]:
    """Renames of files that the user has renamed otherwise, or removed. They are to conflict."""
    checkout = Path(worktree.place.checkout)
    absent = [x for x in holdings.changes.values() if not os.path.lexists(checkout / x.path)]
    sources = {x.before.blob: x.path for x in absent if x.before and not x.after}
    for path, before, after, _ in absent:
        if after and not before and after.blob in sources and _file_at(worktree.root / path):
            yield sources[after.blob], path


def _shared_ending(one: str, other: str) -> int:
    """How many names, from the last, two paths have in common."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _file_at(path: Path) -> Content | None:
    """Only one that has some bytes, since all empty files are alike."""
    with suppress(OSError):
        content = read_content(path)
        return content if content and content.is_file and content.data else None
    return None


def _lines(content: Content | None) -> set[bytes]:
    return set(content.data.splitlines()) if content else set()
