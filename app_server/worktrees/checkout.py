"""What git knows of the checkout that a worktree applies to. It blocks."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from app_server.config.worktrees import place_of
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Start
from app_server.worktrees.worktree import Worktree

# The other entries of a reflog, such as a fast-forward, may name a commit of the thread's.
_MAKES_A_COMMIT = (
    r"^(commit|revert|cherry-pick|am|[^:]*\((pick|reword|edit|squash|fixup|continue)\))"
)


class Checkout:
    """Each fact is read when it is first needed, and only once."""

    def __init__(self, worktree: Worktree, start: Start) -> None:
        self._git, self._head_name = Git(worktree.git.keepers, worktree.place.checkout), "HEAD"
        if place := place_of(Path(worktree.place.checkout)):
            # It is itself a worktree, whose `.git` an agent may have written.
            outer = Worktree(place, worktree.git.keepers)
            self._git = worktree.git
            self._head_name = outer.start().head_name if outer.is_filled else start.head

    @cached_property
    def head(self) -> str | None:
        """None if it is on a branch with no commit, or is no longer a checkout."""
        with suppress(GitError):
            return self._git.line("rev-parse", "--verify", self._head_name)
        return None

    @cached_property
    def own_commits(self) -> set[str]:
        """Those that were made there, for as long as its reflog remembers."""
        made = ("--walk-reflogs", "--extended-regexp", f"--grep-reflog={_MAKES_A_COMMIT}")
        with suppress(GitError):
            return set(self._git.line("rev-list", *made, self._head_name, "--").split())
        return set()
