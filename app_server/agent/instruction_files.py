"""Finds the AGENTS.md files that apply to a folder, from the most general to the most specific.

A repository's links are not the user's: one is followed only to what is plainly instructions.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.config.schema import Config
from app_server.config.trust import project_folders, project_trust
from app_server.home import Home
from app_server.text import read_text

NAMES = ("AGENTS.override.md", "AGENTS.md")
# Claude Code's files, for a folder that has none of ours and none that the config names.
CLAUDE_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md")
MARKDOWN = (".md", ".mdc", ".markdown")
MAX_IMPORTED_FILES = 50

_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s\0]+\.(?:md|mdc|markdown))\b", re.IGNORECASE)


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

    room = config.project_doc_max_bytes
    for path, content in _project_files(config, cwd, warnings) if room else ():
        if path in found:
            continue
        data = mask(content).encode()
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


def _project_files(config: Config, cwd: Path, warnings: list[str]) -> Iterator[tuple[str, str]]:
    folders = project_folders(config, cwd)
    names = list(dict.fromkeys([*NAMES, *config.project_doc_fallback_filenames, *CLAUDE_NAMES]))
    for folder in folders:
        if file := _first_file(folder, names, warnings, (config, folders[0], cwd)):
            is_claudes = os.path.basename(file[0]) == "CLAUDE.md"
            yield from _with_imports(file, folders[0], warnings) if is_claudes else [file]


def _with_imports(file: tuple[str, str], root: str, warnings: list[str]) -> list[tuple[str, str]]:
    """A CLAUDE.md takes in other files with `@path`. Only the project's own Markdown is read."""
    files, seen = [file], {os.path.realpath(file[0])}
    for path, text in files:
        for name in _IMPORT.findall(_CODE.sub("", text)):
            target = os.path.realpath(os.path.join(os.path.dirname(path), name))
            if target in seen or not os.access(target, os.F_OK):
                continue
            seen.add(target)
            try:
                if not Path(target).is_relative_to(root) or not target.lower().endswith(MARKDOWN):
                    raise OSError(0, "It is not Markdown inside the project")
                if len(files) > MAX_IMPORTED_FILES:
                    raise OSError(0, f"No more than {MAX_IMPORTED_FILES} files are imported")
                files.append((target, read_text(target).strip()))
            except OSError as error:
                warnings.append(f"{name}, which {path} imports, was left out. {error.strerror}.")
    return files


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
