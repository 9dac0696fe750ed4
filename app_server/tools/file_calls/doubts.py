"""Changes that a small model seldom means. Each is refused the first time, with what to do."""

import json
import os
import tomllib
import warnings
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path, PurePath

from app_server.workspace.patch.nearest import excerpt


def _compile(text: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        compile(text, "", "exec", dont_inherit=True)


_PARSERS: dict[str, Callable[[str], object]] = {
    ".py": _compile,
    ".json": json.loads,
    ".toml": tomllib.loads,
}
LONGEST_PARSED = 200_000
MOST_COMPARED = 10_000  # Pairs of lines.


def invented_path(name: str, cwd: Path) -> str:
    """Models write `/a.txt` or `/path/to/a.txt` when they mean a file of the project."""
    path = PurePath(name)
    if not path.is_absolute() or path.is_relative_to(cwd) or os.path.lexists(path):
        return ""
    if len(path.parts) > 2 and os.path.isdir(path.parent):
        return ""
    return f"{name} is outside the project. Use a relative path, such as {path.name}."


def lost_lines(name: str, before: str, after: str) -> str:
    """For `write`, which models call with only the part that they mean to add."""
    kept = {line.strip() for line in after.splitlines()}
    lines = [line for line in before.splitlines() if line.strip()]
    lost = [line for line in lines if line.strip() not in kept]
    if len(lost) * len(kept) <= MOST_COMPARED:  # A line that is only altered is not lost.
        lost = [line for line in lost if not get_close_matches(line.strip(), kept, 1, 0.75)]
    only_removes = kept <= {"", *(line.strip() for line in lines)}
    if only_removes or 2 * len(lost) <= len(lines):
        return ""
    return (
        f"write replaces all of {name}, so these lines would be lost:\n{excerpt(lost)}\n"
        "To add to the file, call edit with an empty old_string. Or write it with all its lines."
    )


def broken_syntax(name: str, before: str | None, after: str) -> str:
    """Only if the file was sound, since it may be of a dialect that these parsers do not know."""
    parse = _PARSERS.get(PurePath(name).suffix)
    if parse is None or len(after) > LONGEST_PARSED:
        return ""
    fault = _fault(parse, after)
    if not fault or (before and _fault(parse, before)):
        return ""
    return f"That would leave {name} with a syntax error: {fault}\nCorrect the new text."


def _fault(parse: Callable[[str], object], text: str) -> str:
    try:
        parse(text)
    except SyntaxError as error:
        line = text.split("\n")[(error.lineno or 1) - 1 :][:1]
        return f"{error.msg}, in line {error.lineno}:\n{excerpt(line)}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""
