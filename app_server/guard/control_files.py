"""The files in a git folder that say what git runs, and putting them right after a command."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from app_server.guard.git_config import defused
from app_server.workspace.files import Change, Content, open_folder, read_content, write_changes

BLOCKED = ".blocked"
CONFIGS = ("config", "config.worktree")
_TODO = "rebase-merge/git-rebase-todo"
_FOLDERS = ("hooks", "rebase-merge", "modules", "worktrees")
_RUNS = re.compile(rb"^[^\S\n]*(?:x|exec)[^\S\n].*", re.M)
_UNREADABLE = Content(b"", stat.S_IFIFO)

ControlFiles = dict[str, Content]  # By their paths in the git folder.


def with_inner_folders(folder: str) -> Iterator[str]:
    """A git folder, then those of its linked worktrees and submodules."""
    yield folder
    pending = [f"{folder}/worktrees", f"{folder}/modules"]
    while pending:
        parent = pending.pop()
        for name in _names_in(parent):
            path = f"{parent}/{name}"
            if os.path.lexists(f"{path}/HEAD") and not os.path.islink(path):
                yield from with_inner_folders(path)
            else:
                pending.append(path)  # A submodule's name may have slashes.


def read_control_files(folder: str) -> ControlFiles:
    present = _names_in(folder)
    names = [name for name in (*CONFIGS, "commondir") if name in present]
    names += [name for name in _FOLDERS if name in present and os.path.islink(f"{folder}/{name}")]
    hooks = (x for x in _names_in(f"{folder}/hooks") if not x.endswith((".sample", BLOCKED)))
    names += [f"hooks/{name}" for name in hooks]
    if _names_in(f"{folder}/rebase-merge"):
        names.append(_TODO)
    return {name: content for name in names if (content := _read(Path(folder, name)))}


def put_right(
    folder: str, before: ControlFiles, can_write: Callable[[str], bool], *, hooks_sealed: bool
) -> list[str]:
    """Set aside each file that would now run something new. Returns their paths."""

    def may_be_work_tree(value: str) -> bool:
        return can_write(os.path.realpath(os.path.join(folder, value)))

    blocked = []
    for name, now in read_control_files(folder).items():
        old = before.get(name)
        if now == old or (hooks_sealed and name.startswith("hooks/")):
            continue
        old_data, safe = old.data if old and old.is_file else b"", old
        if now.is_file and name in CONFIGS:
            safe = Content(defused(old_data, now.data, may_be_work_tree), now.mode)
        elif now.is_file and name == _TODO:
            safe = Content(_without_new_programs(old_data, now.data), now.mode)
        elif now.is_file and name == "commondir" and now.data.strip() == b"../..":
            safe = now  # As in each linked worktree.
        if safe != now:
            path = Path(folder, name)
            set_aside(path)
            if safe and not safe.is_folder and safe != _UNREADABLE:
                write_changes([Change(path, None, safe)])
            blocked.append(str(path))
    return blocked


def set_aside(path: Path) -> None:
    """Nothing is deleted, since it may be the user's own work after all."""
    names = (f"{path.name}{f'.{number}' * bool(number)}{BLOCKED}" for number in count())
    free = next(name for name in names if not os.path.lexists(path.with_name(name)))
    with open_folder(path.parent) as parent:
        os.rename(path.name, free, src_dir_fd=parent, dst_dir_fd=parent)


def _without_new_programs(old_todo: bytes, todo: bytes) -> bytes:
    """The other steps stay, or the rebase would lose the commits that it has yet to pick."""
    known = set(_RUNS.findall(old_todo))
    return _RUNS.sub(lambda step: step[0] if step[0] in known else b"", todo)


def _names_in(folder: str) -> list[str]:
    """A link has none. A folder that a command has closed, to hide a file, is opened again."""
    with suppress(OSError, NotImplementedError):
        mode = os.lstat(folder).st_mode
        if stat.S_ISDIR(mode):
            if mode & 0o700 != 0o700:
                os.chmod(folder, stat.S_IMODE(mode) | 0o700, follow_symlinks=False)
            return os.listdir(folder)
    return []


def _read(path: Path) -> Content | None:
    try:
        return read_content(path)
    except OSError:
        return _UNREADABLE
