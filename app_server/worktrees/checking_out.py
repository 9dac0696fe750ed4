"""Lets git write the files that the checkout has exactly as they were committed. It blocks.

That takes half the time of copying them. All others are left to be copied: those that are changed,
and those whose line ends or encoding git may convert.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app_server.worktrees.copying import GITLINK
from app_server.worktrees.git import Git, Tree

_CONVERSIONS = ("text", "eol", "crlf", "ident", "working-tree-encoding")
_UNCONVERTED = f":(attr:{' '.join(f'!{name}' for name in _CONVERSIONS)})"
_FILTERED = ":(exclude,attr:!filter)"


class CheckedOut(NamedTuple):
    files: dict[str, tuple[int, str, int]] = {}  # As in a `Start`, with no time of change.
    period: tuple[int, int] = (0, 0)  # When they were written.


def uncommitted_in(git: Git, head: str) -> set[str]:
    """Among the tracked files. One that has merely been touched may be included."""
    options = ("--name-only", "-z", "--no-renames", "--ignore-submodules=all")
    return set(git.fields("diff-index", *options, head))


def check_out(source: Git, target: Git, head: str, tree: Tree, changed: set[str]) -> CheckedOut:
    """It also writes the index, unless it finds no file for git to write."""
    plain = (_unconverted(source) & tree.keys()) - changed
    # Git would convert by the committed attributes, which are not those that were just asked.
    if 2 * len(plain) <= len(tree) or any(x.endswith(".gitattributes") for x in changed):
        return CheckedOut()
    root, marker = Path(target.top), Path(target.git_dir or "", "gitdir")
    began = _now(marker)
    target.run("read-tree", "--reset", "-u", head)
    period = began, _now(marker)
    for path in tree.keys() - plain:
        if tree[path][0] != GITLINK:
            (root / path).unlink()
            with suppress(
                OSError
            ):  # It stops at a folder that is not empty, as the top one is not.
                os.removedirs((root / path).parent)
    samples = {tree[path][0]: path for path in plain}
    # The umask decides the permissions, and a link is known by its kind alone.
    modes = {x: os.lstat(root / path).st_mode if x & 0o777 else x for x, path in samples.items()}
    files = {x: (modes[y[0]], y[1], 0) for x, y in tree.items() if x in plain and y[0] != GITLINK}
    return CheckedOut(files, period)


def _unconverted(git: Git) -> set[str]:
    """Empty if there are filters, or files that git overlooks. Those need an index of ours."""
    question = ("config", "--get-regexp", r"^core\.(autocrlf|symlinks|filemode)$")
    usual = {"core.autocrlf false", "core.symlinks true", "core.filemode true"}
    if set(git.line(*question, may_fail=True).splitlines()) - usual:
        return set()
    if git.run("ls-files", "-z", "--", ".", _FILTERED):
        return set()
    tagged = git.fields("ls-files", "-z", "-v", "--", _UNCONVERTED)
    if {line[0] for line in tagged} - {"H", "M"}:
        return set()
    return {line[2:] for line in tagged}


def _now(marker: Path) -> int:
    """By the file system's own clock."""
    marker.touch()
    return marker.stat().st_ctime_ns
