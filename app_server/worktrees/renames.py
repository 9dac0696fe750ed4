"""Pairs the files that a worktree lost with those that it gained. It blocks.

The two names of a renamed file share one fate, and the user's edits follow it to its new name.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from app_server.workspace.files import Content, read_content
from app_server.worktrees.holdings import Holdings
from app_server.worktrees.records import Step
from app_server.worktrees.worktree import Worktree, version_of

Group = tuple[Step, ...]  # One file's change, or a removal and then where that file went.

_LEAST_SHARED = 0.5  # Of the lines of a file that was edited as well as renamed.


def grouped(worktree: Worktree, holdings: Holdings) -> list[Group]:
    checkout, changes = Path(worktree.place.checkout), holdings.changes
    added = {x: y.after for x, y in changes.items() if y.after and not y.before}
    added = {x: version for x, version in added.items() if not os.path.isdir(checkout / x)}
    by_blob: dict[str, list[str]] = {}
    for path, version in reversed(added.items()):
        by_blob.setdefault(version.blob, []).append(path)

    @cache
    def lines_of(path: str) -> set[bytes]:
        with suppress(OSError):
            return _lines(read_content(worktree.root / path))
        return set()

    targets: dict[str, str] = {}
    for path, (_, base, now, _) in changes.items():
        if now or base is None or not (current := _file_at(checkout / path)):
            continue
        target = next((x for x in reversed(by_blob.get(base.blob, ())) if x in added), None)
        if target is None and version_of(current, holdings.start) != base:
            # Likeness is costly to measure, and matters only if there are edits to carry along.
            old = _lines(worktree.content(base))
            shares = {x: len(old & lines_of(x)) / max(len(old), len(lines_of(x)), 1) for x in added}
            target = max(
                (x for x in shares if shares[x] >= _LEAST_SHARED),
                key=shares.__getitem__,
                default=None,
            )
        if target and not target.startswith(f"{path}/"):
            targets[path] = target
            del added[target]
    moved = set(targets.values())
    return [
        (step, changes[targets[path]]._replace(moved_from=path)) if path in targets else (step,)
        for path, step in changes.items()
        if path not in moved
    ]


def _file_at(path: Path) -> Content | None:
    with suppress(OSError):
        content = read_content(path)
        return content if content and content.is_file and content.data else None
    return None


def _lines(content: Content | None) -> set[bytes]:
    return set(content.data.splitlines()) if content else set()
