"""Notices applies that the user has thrown away, as by `git reset --hard`. It blocks.

The worktree then has the only copy of that work again, so it must be offered, and not removed.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path

from app_server.workspace.files import read_content
from app_server.worktrees.copying import git_mode
from app_server.worktrees.records import Ledger, Start, Version
from app_server.worktrees.worktree import Worktree, version_of

_MOST_COMMITS = 150  # Their names must fit in a pipe.


def forget_lost_applies(worktree: Worktree, start: Start, ledger: Ledger) -> None:
    """The latest applies count as undone if every file is as it was before them.

    Not if the user has committed or stashed some of them, and perhaps gone to another branch.
    """

    @cache
    def now(path: str) -> Version | None:
        content = read_content(Path(worktree.place.checkout, path))
        return _for_git(version_of(content, start)) if content else None

    first: dict[str, Version | None] = {}
    last: dict[str, Version | None] = {}
    for position in reversed(range(len(ledger.applies))):
        for step in (step for merged in ledger.applies[position] for step in merged.written):
            first[step.path] = _for_git(step.before)
            last.setdefault(step.path, _for_git(step.after))
        with suppress(OSError):
            is_gone = first != last and all(now(path) == was for path, was in first.items())
            results = last.items() - first.items()
            if is_gone and results.isdisjoint(_committed_since(worktree, start)):
                for apply in reversed(ledger.applies[position:]):
                    for merged in apply:
                        ledger.take_back(merged)
                del ledger.applies[position:]
                return


def _for_git(version: Version | None) -> Version | None:
    return version and version._replace(mode=git_mode(version.mode))


def _committed_since(worktree: Worktree, start: Start) -> set[tuple[str, Version | None]]:
    """What the newest commits of the branches and the stash have made of each file."""
    refs = ("--branches", "--remotes", "--glob=refs/stas[h]", "--not", start.head)
    commits = worktree.git.run("rev-list", f"--max-count={_MOST_COMMITS}", *refs)
    options = ("--stdin", "--no-commit-id", "--root", "-m", "-r", "-z")
    fields = worktree.git.line("diff-tree", *options, feed=commits).split("\0")[:-1]
    found = set()
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, blob, status = facts.split()
        found.add((path, None if status == "D" else Version(int(mode, 8), blob)))
    return found
