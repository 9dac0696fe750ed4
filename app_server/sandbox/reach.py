"""What commands could have written, and so what a program outside the sandbox must not rely on."""

import os
from collections.abc import Collection
from pathlib import Path

from app_server.config.schema import Config
from app_server.config.trust import home_project, project_root
from app_server.processes.programs import SYSTEM_FOLDERS
from app_server.settings import Settings
from protocol.policy import WorkspaceWrite


def writable_folders(config: Config, cwd: Path, settings: Settings | None = None) -> set[Path]:
    """Where a thread's commands can write, now or once the user allows them to."""
    named: list[str | Path] = [
        project_root(config, cwd),
        home_project(config, cwd),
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


def exposed_roots(writable: Collection[Path]) -> set[Path]:
    """Each as it is named and as it really is."""
    roots = {form for each in writable for form in (each, Path(os.path.realpath(each)))}
    # A command that can write the whole home can edit the shell's profile, and a thread that was
    # merely opened there should still find the user's tools.
    return {root for root in roots if not Path.home().is_relative_to(root)}


def is_reached(path: str | Path, roots: Collection[Path]) -> bool:
    forms = Path(path), Path(os.path.realpath(path))
    return any(form.is_relative_to(root) for form in forms for root in roots)


def safe_path(path: str, writable: Collection[Path]) -> str:
    roots = exposed_roots(writable)

    def is_safe(entry: str) -> bool:
        return entry in SYSTEM_FOLDERS or (os.path.isabs(entry) and not is_reached(entry, roots))

    return ":".join(filter(is_safe, path.split(":"))) or os.defpath
