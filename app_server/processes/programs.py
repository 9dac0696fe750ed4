"""Finding a program that the server itself runs, outside any sandbox.

PATH often holds a folder that commands can write, such as some workspace's `.venv/bin`. A `git` or
a `bwrap` planted there would be a way out. Any folder of the user's may have been a workspace, so
only the system's count.
"""

import os
import shutil
from pathlib import Path

SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/usr/sbin", "/sbin")


def system_path() -> str:
    """PATH, without the folders that a command could have written to."""
    return ":".join(filter(_is_out_of_reach, os.get_exec_path())) or os.defpath


def find_program(name: str) -> str | None:
    for folder in system_path().split(":"):
        program = shutil.which(name, path=folder)
        if program and _is_out_of_reach(os.path.dirname(os.path.realpath(program))):
            return program
    return None


def _is_out_of_reach(folder: str) -> bool:
    if folder in SYSTEM_FOLDERS:
        return True
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        return False
    # The folders above count too, since one of ours could hold a link to anywhere.
    steps = (Path(folder), *Path(folder).parents)
    return not any(step.stat().st_uid == os.getuid() or os.access(step, os.W_OK) for step in steps)
