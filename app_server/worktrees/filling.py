"""Writes the files and the index that a new worktree starts with. It blocks."""

import glob
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.home import write_whole
from app_server.workspace.checkpoints.record import is_among
from app_server.workspace.files import MAX_FILE_BYTES, read_content
from app_server.worktrees.checking_out import CheckedOut, check_out, uncommitted_in
from app_server.worktrees.copying import GITLINK, Copy, copy_files, git_mode, index_of
from app_server.worktrees.git import Git
from app_server.worktrees.holdings import Holdings
from app_server.worktrees.records import Start
from app_server.worktrees.worktree import Worktree

# What steers the agent is copied even if git ignores it.
_ALWAYS_INCLUDED = ("AGENTS.md", "AGENTS.override.md", ".agents", ".codex")


class Source(NamedTuple):
    """The checkout that is copied."""

    git: Git
    holdings: Holdings | None = None  # If it is itself one of our worktrees.


def write_files(
    worktree: Worktree,
    source: Source,
    head: str,
    git_dir: str,
    include: Sequence[str],
    hidden: Collection[str],
) -> Start:
    git, root = source.git, worktree.root
    tree, changed, plain = git.tree(head), uncommitted_in(git, head), CheckedOut()
    if not (source.holdings or hidden):
        plain = check_out(git, Git(git.keepers, str(root), git_dir), head, tree, changed)
    copies, inner = _copy_listed(source, root, head, hidden, plain.files)
    wanted = _matching(git.top, [*_ALWAYS_INCLUDED, *include]) - copies.keys() - plain.files.keys()
    included = copy_files(
        Path(git.top), root, (x for x in wanted if not is_among(x, hidden)), head
    )[0]

    differing = {x for x, copy in copies.items() if (git_mode(copy.mode), copy.blob) != tree.get(x)}
    absent = {x for x in tree if x not in plain.files and x not in copies}
    if not plain.files:  # The copying took a while, in which the user may have saved something.
        changed = uncommitted_in(git, head)
    # Filters, line ends and a sparse checkout make a file differ without being changed.
    uncommitted = (differing - tree.keys()) | ((differing | absent) & changed)
    for path in absent:
        if tree[path][0] == GITLINK and os.path.realpath(root / path) == str(root / path):
            (root / path).mkdir(parents=True, exist_ok=True)
    if not plain.files:
        write_whole(Path(git_dir, "index"), index_of(tree, copies, uncommitted, head))
    _store_bases(worktree, {path: copies[path] for path in differing} | included, uncommitted)
    files = {x: (y.mode, y.blob, y.status.st_ctime_ns) for x, y in (copies | included).items()}
    files |= plain.files
    folders = {x: os.lstat(f"{root}/{x}").st_ino for x in {y.rpartition("/")[0] for y in files}}
    lists = sorted(uncommitted), sorted(included), inner
    return Start(head, git_dir, files, *lists, plain.period, folders)


def _copy_listed(
    source: Source, root: Path, head: str, hidden: Collection[str], done: Collection[str]
) -> tuple[dict[str, Copy], list[str]]:
    """All that git does not ignore. Also returns the repositories inside, which are copied too."""
    top = Path(source.git.top)
    if source.holdings:
        paths = source.holdings.files.keys() - source.holdings.start.included
        return copy_files(top, root, paths, head)[0], source.holdings.start.inner
    copies: dict[str, Copy] = {}
    inner, pending = [], [("", source.git)]
    while pending:
        prefix, git = pending.pop()
        listed = git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = dict.fromkeys(
            prefix + x.removesuffix("/") for x in listed if prefix or x not in done
        )
        shown = (x for x in names if not is_among(x, hidden)) if hidden else names
        made, folders = copy_files(top, root, shown, head)
        copies |= made
        for folder in folders:
            if os.path.lexists(top / folder / ".git"):
                inner.append(folder)
                pending.append((f"{folder}/", Git(git.keepers, str(top / folder))))
    return copies, inner


def _matching(top: str, patterns: Iterable[str]) -> set[str]:
    """A folder stands for all in it."""
    found = set()
    for pattern in patterns:
        for match in glob.iglob(pattern, root_dir=top, recursive=True, include_hidden=True):
            found.add(path := os.path.normpath(match))
            for folder, folders, files in os.walk(os.path.join(top, path)):
                found.update(os.path.relpath(f"{folder}/{x}", top) for x in (*folders, *files))
    return {path for path in found if ".git" not in path.split("/")}


def _store_bases(worktree: Worktree, copies: dict[str, Copy], uncommitted: set[str]) -> None:
    """Only text can be merged, but keeping a branch needs whatever was uncommitted."""
    for path, copy in copies.items():
        content = copy.status.st_size <= MAX_FILE_BYTES and read_content(worktree.root / path)
        if content and (path in uncommitted or b"\0" not in content.data):
            (worktree.blobs / copy.blob).write_bytes(content.data)
