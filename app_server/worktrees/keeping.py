"""Commits a worktree's work to a branch of the user's repository. It blocks.

The user's checkout, index and HEAD stay as they are. What they had not committed when the worktree
was made gets a commit of its own, so that the branch builds and the thread's work stands apart.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.checkpoints.record import is_among
from app_server.workspace.paths import real_entry
from app_server.worktrees.commits import steps_between
from app_server.worktrees.copying import git_mode
from app_server.worktrees.git import Git
from app_server.worktrees.holdings import Holdings, read_holdings
from app_server.worktrees.records import Kept, Start
from app_server.worktrees.worktree import Worktree
from protocol.errors import RpcError

_STARTING_POINT = "Uncommitted changes that the work started from"


class Branched(NamedTuple):
    branch: str
    commit: str
    skipped: list[str]
    ignored: list[str]


def keep(worktree: Worktree, branch: str | None, message: str) -> Branched:
    """Keeping again adds a commit. A branch is moved only if it is where we left it."""
    holdings = read_holdings(worktree)
    start, ledger, earlier = holdings.start, holdings.ledger, holdings.ledger.kept
    branch = branch or (earlier.branch if earlier else f"treadle/{worktree.root.parent.name}")
    index = worktree.state / "index"
    index.with_suffix(".lock").unlink(missing_ok=True)  # A git that was killed leaves it.
    git = replace(worktree.git, variables={"GIT_INDEX_FILE": str(index)})
    _check_branch(git, branch, earlier)
    changed = _changed_since_start(git, holdings)
    head = worktree.head(start)
    # What the thread has committed, or taken from newer commits, and what it has stopped tracking.
    steps = list(steps_between(worktree.git, start.head, head))
    untracked = git.ignored(step.path for step in steps if step.after is None)
    # A file that a sparse checkout lacked is not on disk, though nobody has removed it.
    committed = {x.path for x in steps if x.path in start.files or x.before is None}
    work = {*(changed - committed), *holdings.changes}
    # These differ from `head` only by what the user or the set-up command did at the start.
    untouched = committed - holdings.changes.keys() - ledger.applied.keys()
    left_out = untracked | _uncommittable(git, start, {*work, *committed, *start.uncommitted})
    left_out |= untouched & ledger.set_up_files.keys()
    users = set(start.uncommitted) - left_out

    git.run("read-tree", head)
    _add(git, (users - changed - committed) | (users & untouched))
    if earlier:
        parents = [earlier.commit, *[head] * (head != earlier.head)]
    else:
        _add_as_at_start(git, worktree, start, (users & changed) - committed)
        parents = [_commit(git, [head], _STARTING_POINT)]
    _add(git, (changed | committed) - left_out)
    commit = _commit(git, parents, message)
    git.run("branch", "--no-track", *["--force"] * bool(earlier), "--", branch, commit)
    files = {path: holdings.files.get(path) for path in work - left_out}
    ledger = worktree.ledger()  # As it is stored, since an apply that seems lost may come back.
    ledger.kept = Kept(branch, commit, head, files)
    ledger.kept_commits[commit] = holdings.lineage.shared
    worktree.save(ledger)
    return Branched(branch, commit, sorted(work & left_out), holdings.ignored)


def _check_branch(git: Git, branch: str, earlier: Kept | None) -> None:
    ref = f"refs/heads/{branch}"
    if "\0" in branch or git.line("check-ref-format", "--normalize", ref, may_fail=True) != ref:
        raise RpcError(f"`{branch[:200]}` is not a valid name for a branch")
    tip = git.line("rev-parse", "--verify", "--quiet", ref, may_fail=True)
    if tip and not (earlier and (earlier.branch, earlier.commit) == (branch, tip)):
        raise RpcError(f"the branch {branch} already exists, with other work; name another")


def _changed_since_start(git: Git, holdings: Holdings) -> set[str]:
    """A file that is as the set-up command left it is not among them."""
    start, files = holdings.start, holdings.files
    paths = {*start.files, *files}.difference(start.included)
    paths -= {x for x, version in holdings.ledger.set_up_files.items() if files.get(x) == version}
    changed = {path for path in paths if start.version(path) != files.get(path)}
    return changed - git.ignored(changed - start.files.keys())


def _uncommittable(git: Git, start: Start, paths: Collection[str]) -> set[str]:
    """A submodule's files, and those that only a filter, such as LFS, may put in a commit.

    Also those that git ignored in the checkout, which may hold keys, whatever it ignores now.
    """
    found = git.for_each(paths, "check-attr", "-z", "--stdin", "filter")
    filters = zip(found[::3], found[2::3], strict=True)
    filtered = {path for path, name in filters if name not in ("unspecified", "unset")}
    return {*filtered, *start.included, *(path for path in paths if is_among(path, start.inner))}


def _add(git: Git, paths: Collection[str]) -> None:
    """Removals go first, since a file may have taken a folder's place."""
    present = {path for path in paths if _is_file_or_link(git.top, path)}
    git.for_each(set(paths) - present, "update-index", "--force-remove", "-z", "--stdin")
    git.for_each(present, "update-index", "--add", "--replace", "-z", "--stdin")


def _is_file_or_link(top: str, path: str) -> bool:
    entry = Path(top, path)
    return real_entry(entry) == entry and (entry.is_symlink() or entry.is_file())


def _add_as_at_start(git: Git, worktree: Worktree, start: Start, paths: Collection[str]) -> None:
    lines = []
    for path in paths:
        if (version := start.version(path)) is None:
            lines.append(f"0 {'0' * len(start.head)}\t{path}")
        elif (stored := worktree.blobs / version.blob).exists():
            blob = git.line("hash-object", "-w", f"--path={path}", str(stored))
            lines.append(f"{git_mode(version.mode):o} {blob}\t{path}")
    git.for_each(lines, "update-index", "--add", "--replace", "-z", "--index-info")


def _commit(git: Git, parents: list[str], message: str) -> str:
    """No commit is made that would add nothing."""
    tree = git.line("write-tree")
    if len(parents) == 1 and tree == git.line("rev-parse", f"{parents[0]}^{{tree}}"):
        return parents[0]
    return git.commit(tree, parents, message)
