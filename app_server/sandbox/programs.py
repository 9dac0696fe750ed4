"""Finding a program that the server itself runs, outside any sandbox.

PATH often holds a folder that commands can write, such as the workspace's `.venv/bin`. A `git` or a
`bwrap` planted there would be a way out, so such folders are passed over.
"""

import os

from app_server.sandbox.access import Access, is_within

SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin")


def find_program(name: str, access: Access) -> str | None:
    """The workspace counts as writable even if it is not now, since it may have been."""
    workspace = os.path.realpath(access.cwd)

    def is_out_of_reach(folder: str) -> bool:
        in_reach = access.mode(folder) == "write" or is_within(folder, workspace)
        return folder in SYSTEM_FOLDERS or not in_reach

    for folder in os.get_exec_path():
        program = os.path.join(folder, name)
        if os.access(program, os.X_OK) and os.path.isabs(program) and os.path.isfile(program):
            places = os.path.realpath(folder), os.path.dirname(os.path.realpath(program))
            if all(map(is_out_of_reach, places)):
                return program
    return None
