"""What commits have done to files, with git's modes. Submodules are left out. It blocks."""

from collections.abc import Iterable, Iterator, Sequence

from app_server.worktrees.copying import GITLINK
from app_server.worktrees.git import Git
from app_server.worktrees.records import Step, Version

MOST_COMMITS = 150  # Their names must fit in a pipe.

Parents = dict[str, list[str]]  # Of each commit, the oldest first.


def steps_between(git: Git, old: str, new: str) -> Iterator[Step]:
    trees = (git.tree(old), git.tree(new)) if old != new else ({}, {})
    for path in {path for path, _ in trees[0].items() ^ trees[1].items()}:
        before, after = (Version(*tree[path]) if path in tree else None for tree in trees)
        if not any(side and side.mode == GITLINK for side in (before, after)):
            yield Step(path, before, after)


def read_parents(git: Git, tips: Iterable[str], *, but: Iterable[str]) -> Parents:
    """Of the commits that `tips` have and `but` lack. Git may have dropped any of those."""
    options = ("--parents", "--date-order", "--reverse", "--ignore-missing")
    lines = git.line("rev-list", *options, *tips, "--not", *but, "--").splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def history_of(tips: Iterable[str], parents: Parents) -> list[str]:
    """The commits of `parents` that `tips` have, the oldest first."""
    reached = set(tips)
    for commit in reversed(parents):
        if commit in reached:
            reached.update(parents[commit])
    return [commit for commit in parents if commit in reached]


def steps_by_commit(git: Git, commits: Sequence[str]) -> dict[str, list[Step]]:
    """Of the last `MOST_COMMITS`, in their order. A merge is compared with its first parent."""
    found: dict[str, list[Step]] = {commit: [] for commit in commits[-MOST_COMMITS:]}
    options = ("--stdin", "--root", "--diff-merges=first-parent", "-r", "-z")
    feed = "".join(f"{commit}\n" for commit in found).encode()
    fields = iter(git.line("diff-tree", *options, feed=feed).split("\0")[:-1] if found else ())
    for field in fields:
        if not field.startswith(":"):
            steps = found[field]
            continue
        path, (old_mode, new_mode, old_blob, new_blob, _) = next(fields), field[1:].split()
        sides = Version(int(old_mode, 8), old_blob), Version(int(new_mode, 8), new_blob)
        if all(side.mode != GITLINK for side in sides):
            before, after = (side if side.mode else None for side in sides)
            steps.append(Step(path, before, after))
    return found


def by_path(steps: Iterable[Step]) -> dict[str, list[Step]]:
    found: dict[str, list[Step]] = {}
    for step in steps:
        found.setdefault(step.path, []).append(step)
    return found


def steps_by_path(git: Git, commits: Sequence[str]) -> dict[str, list[Step]]:
    return by_path(step for steps in steps_by_commit(git, commits).values() for step in steps)


def merge_base(git: Git, *commits: str) -> str:
    """Of the first commit and all the others together. Empty if there is none."""
    return git.line("merge-base", *commits, may_fail=True)


def is_ancestor(git: Git, commit: str, *, of: str) -> bool:
    return merge_base(git, of, commit) == commit
