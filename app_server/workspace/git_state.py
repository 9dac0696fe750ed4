"""A repository's branch and whether its tree is dirty, found without running its programs."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import anyio

from app_server.processes.git import ask_git_by_script
from app_server.processes.keepers import Keepers
from app_server.sandbox.access import ancestors, git_folders

# A repository that keeps its references in tables names the branch `.invalid` in this file.
_HEAD = re.compile(rb"ref: refs/heads/(?!\.invalid)(\S+)|[0-9a-f]{40}")
# Left to its config, `git status` would run a file system monitor, content filters, a hook for
# writing the index, and all of those again in each submodule. `git config` exits with 1 if it finds
# no filter, and `-c` cannot name one that has an equals sign.
_STATUS = r"""
keys=$("$0" config --name-only --get-regexp '^filter\.') || [ $? = 1 ] || exit
set -f
IFS='
'
for key in $keys; do
    case $key in *=*) exit; esac
    set -- "$@" -c "${key%.*}.clean=" -c "${key%.*}.process=" -c "${key%.*}.required=false"
done
exec "$0" "$@" -c core.fsmonitor= --no-optional-locks status --porcelain --branch \
    --no-ahead-behind --no-renames --untracked-files=normal --ignore-submodules=dirty
"""


class Checkout(NamedTuple):
    root: str
    branch: str  # Empty if it cannot be told.
    index_bytes: int  # About a hundred for each tracked file.


def find_checkout(cwd: Path) -> Checkout | None:
    """This reads one small file and starts no process, so every turn can afford it."""
    real = os.path.realpath(cwd)
    for root in (real, *ancestors(real)):
        for own in git_folders(f"{root}/.git")[-1:]:
            if os.path.isfile(f"{own}/HEAD"):
                try:
                    with open(f"{own}/HEAD", "rb") as file:
                        head = _HEAD.match(file.readline(300))
                    index = os.path.getsize(f"{own}/index") if os.path.exists(f"{own}/index") else 0
                except OSError:
                    return None
                branch = head[1] or b"(detached HEAD)" if head else b""
                return Checkout(root, branch.decode(errors="replace"), index)
    return None


async def is_dirty(keepers: Keepers, root: str, running: anyio.Event) -> bool | None:
    """Whether anything is uncommitted, untracked files included. None if git does not say."""
    try:
        said = await ask_git_by_script(keepers, root, _STATUS, running)
    except OSError:
        return None
    return said.count("\n") > 1 if said.startswith("## ") else None
