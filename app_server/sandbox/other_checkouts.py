"""What a git grant leaves read-only, when a worktree shares a git folder with other checkouts."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from app_server.sandbox.places import CHECKOUT_STATE


def state_of_other_checkouts(repository: str, opened: Collection[str]) -> set[str]:
    """Their indexes, their `HEAD`s and the branches that those name, but for the `opened` folders.

    A branch that is packed has no file to protect. Git will not move it if its log is read-only.
    In a `reftable` folder they cannot be told from the other references, so all are protected.
    """
    linked = {str(folder) for folder in Path(repository).glob("worktrees/*")}.difference(opened)
    branches = filter(None, map(_branch_of, (repository, *linked)))
    names = [*CHECKOUT_STATE, "reftable"]
    names += (x for branch in branches for x in (branch, f"logs/{branch}"))
    # The guard sets aside what appears against a rule, which here may be the user's new stash.
    return set(filter(os.path.exists, (*linked, *(f"{repository}/{name}" for name in names))))


def _branch_of(git_dir: str) -> str | None:
    """A command in another worktree may have written anything in the file."""
    with suppress(OSError):
        if (head := Path(git_dir, "HEAD")).is_file():
            with head.open("rb") as file:
                name = os.fsdecode(file.readline(1024)).removeprefix("ref:").strip()
            if name.startswith("refs/heads/") and name == os.path.normpath(name):
                return None if "\0" in name else name
    return None
