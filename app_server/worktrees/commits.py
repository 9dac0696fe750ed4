"""What commits have done to files, with git's modes. Submodules are left out. It blocks."""

from collections.abc import Iterable, Iterator

from app_server.worktrees.copying import GITLINK
from app_server.worktrees.git import Git
from app_server.worktrees.records import Step, Version

_MOST_COMMITS = 150  # Their names must fit in a pipe.


def steps_between(git: Git, old: str, new: str) -> Iterator[Step]:
    trees = (git.tree(old), git.tree(new)) if old != new else ({}, {})
    for path in {path for path, _ in trees[0].items() ^ trees[1].items()}:
        before, after = (Version(*tree[path]) if path in tree else None for tree in trees)
        if not any(side and side.mode == GITLINK for side in (before, after)):
            yield Step(path, before, after)


def steps_by_path(git: Git, tips: Iterable[str], *, but: Iterable[str]) -> dict[str, list[Step]]:
    """Of the newest commits that `tips` have and `but` lack. The oldest step comes first."""
    limits = (f"--max-count={_MOST_COMMITS}", "--date-order", "--reverse", "--ignore-missing")
    commits = git.run("rev-list", *limits, *tips, "--not", *but, "--")
    options = ("--stdin", "--no-commit-id", "--root", "--diff-merges=first-parent", "-r", "-z")
    fields = git.line("diff-tree", *options, feed=commits).split("\0")[:-1] if commits else []
    found: dict[str, list[Step]] = {}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = facts.removeprefix(":").split()
        sides = Version(int(old_mode, 8), old_blob), Version(int(new_mode, 8), new_blob)
        if all(side.mode != GITLINK for side in sides):
            before, after = (side if side.mode else None for side in sides)
            found.setdefault(path, []).append(Step(path, before, after))
    return found


def merge_base(git: Git, *commits: str) -> str:
    """Of the first commit and all the others together. Empty if there is none."""
    return git.line("merge-base", *commits, may_fail=True)


def is_ancestor(git: Git, commit: str, *, of: str) -> bool:
    return merge_base(git, of, commit) == commit
