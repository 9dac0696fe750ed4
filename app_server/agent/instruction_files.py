"""Finds the AGENTS.md files that apply to a folder, from the most general to the most specific.

A repository's links are not the user's: one is followed only to what is plainly instructions.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.config.schema import Config
from app_server.config.trust import project_folders, project_trust
from app_server.home import Home
from app_server.text import read_text

NAMES = ("AGENTS.override.md", "AGENTS.md")
MARKDOWN = (".md", ".mdc", ".markdown")


class Instructions(NamedTuple):
    text: str  # Empty if there are none. Each file comes under a line that names it.
    sources: list[str]
    warnings: list[str]


def find_instructions(
    home: Home, config: Config, cwd: Path, mask: Callable[[str], str] = str
) -> Instructions:
    """`mask` is applied to a file before it is cut short."""
    warnings: list[str] = []
    found: dict[str, str] = {}
    if personal := _first_file(str(home.shared), NAMES, warnings):
        found.update([personal])

    folders = project_folders(config, cwd)
    names = (*NAMES, *config.project_doc_fallback_filenames)
    room = config.project_doc_max_bytes
    for folder in folders if room else ():
        file = _first_file(folder, names, warnings, (config, folders[0], cwd))
        if file is None or file[0] in found:
            continue
        path, data = file[0], mask(file[1]).encode()
        if len(data) > room:
            warnings.append(
                f"{path} was {'cut short' if room else 'left out'}: the project's instructions "
                f"exceed project_doc_max_bytes ({config.project_doc_max_bytes})."
            )
        if room:
            found[path] = data[:room].decode(errors="ignore")
        room = max(0, room - len(data))

    text = "\n\n".join(f"Instructions from {path}:\n\n{text}" for path, text in found.items())
    return Instructions(text, list(found), warnings)


def check_link(path: str, root: str, *, trusted: bool) -> None:
    """Raise OSError if this file of the project at `root` may be a link to a secret.

    It may lead to Markdown inside the project. In a trusted project it may also lead out, to a file
    of the same name, which is how people share instructions between repositories.
    """
    target = Path(os.path.realpath(path))
    same_name = target.name == os.path.basename(path)
    if target.is_relative_to(root):
        if not (same_name or target.suffix.lower() in MARKDOWN):
            raise OSError(0, f"It is a link to {target}, which is not Markdown")
    elif not (trusted and same_name):
        raise OSError(0, f"It is a link to {target}, outside the project")


def _first_file(
    folder: str,
    names: Sequence[str],
    warnings: list[str],
    project: tuple[Config, str, Path] | None = None,
) -> tuple[str, str] | None:
    """The path and text of the first of these files that can be read and is not blank."""
    for name in names:
        path = os.path.join(folder, name)
        if not os.access(path, os.F_OK):
            continue
        try:
            if project and ("/" in name or os.path.islink(path)):
                config, root, cwd = project
                check_link(path, root, trusted=project_trust(config, cwd) == "trusted")
            if text := read_text(path).strip():
                return path, text
        except OSError as error:
            warnings.append(f"{path} was left out. {error.strerror}.")
    return None
