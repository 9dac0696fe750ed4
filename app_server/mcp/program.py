"""How a stdio server's program is started: on which PATH, in which folder, and with which root."""

import errno
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from app_server.config.mcp import McpLaunch
from app_server.home import Home
from app_server.mcp.environment import program_environment
from app_server.mcp.launchers import guarded
from app_server.processes.child import Launch
from app_server.sandbox.reach import safe_path


def program_launch(
    settings: McpLaunch, variables: Mapping[str, str], writable: Collection[Path], home: Home
) -> Launch:
    """Raises `OSError` if the program is only in a folder that commands can write."""
    assert settings.command
    assert settings.folder
    command, path = settings.command, variables.get("PATH", os.defpath)
    safe = safe_path(path, writable)
    env = program_environment(settings, {**variables, "PATH": safe})
    launch = Launch([command, *settings.args], settings.folder, env)
    program = shutil.which(launch.cwd / command if "/" in command else command, path=env["PATH"])
    if not program and "/" not in command and (refused := shutil.which(command, path=path)):
        reason = "Commands can write its folder, so give its full path as `command` to run it"
        raise OSError(errno.EACCES, reason, refused)
    return launch if settings.cwd else guarded(launch, program and str(program), home)


def root_of(settings: McpLaunch) -> Path | None:
    """The folder that a server is told to work in, unless its settings name one.

    The file system server, and those modelled on it, take their folders as their last arguments,
    and would give those up for a root.
    """
    last = os.path.expanduser(settings.args[-1]) if settings.args else ""
    if settings.cwd or not settings.folder or (last and os.path.isdir(settings.folder / last)):
        return None
    return settings.folder
