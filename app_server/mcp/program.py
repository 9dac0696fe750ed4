"""How a stdio server's program is started: on which PATH, in which folder, and with which root."""

import errno
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from app_server.config.mcp import McpLaunch
from app_server.config.schema import Config
from app_server.config.trust import project_root
from app_server.home import Home
from app_server.mcp.environment import program_environment
from app_server.mcp.launchers import guarded
from app_server.processes.child import Launch
from app_server.processes.programs import SYSTEM_FOLDERS
from app_server.settings import Settings
from protocol.policy import WorkspaceWrite


def program_launch(
    settings: McpLaunch, variables: Mapping[str, str], writable: Collection[Path], home: Home
) -> Launch:
    """Raises `OSError` if the program is only in a folder that commands can write."""
    assert settings.command
    assert settings.folder
    command, path = settings.command, variables.get("PATH", os.defpath)
    safe = _safe_path(path, writable)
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


def writable_folders(config: Config, cwd: Path, settings: Settings | None = None) -> set[Path]:
    """Where a thread's commands can write, now or once the user allows them to."""
    named: list[str | Path] = [
        project_root(config, cwd),
        "/tmp",
        os.environ.get("TMPDIR") or "/tmp",
    ]
    named += config.sandbox_workspace_write.writable_roots
    if settings:
        named += settings.workspace_roots
        named += (
            settings.sandbox.writable_roots if isinstance(settings.sandbox, WorkspaceWrite) else ()
        )
    return {cwd / os.path.expanduser(each) for each in named}


def _safe_path(path: str, writable: Collection[Path]) -> str:
    roots = {form for each in writable for form in (each, Path(os.path.realpath(each)))}
    # A command that can write the whole home can edit the shell's profile, and a thread that was
    # merely opened there should still find the user's tools.
    roots = {root for root in roots if not Path.home().is_relative_to(root)}

    def is_safe(entry: str) -> bool:
        forms = Path(entry), Path(os.path.realpath(entry))
        reached = any(form.is_relative_to(root) for form in forms for root in roots)
        return entry in SYSTEM_FOLDERS or (os.path.isabs(entry) and not reached)

    return ":".join(filter(is_safe, path.split(":"))) or os.defpath
