"""The YAML at the top of a skill, as people write it. Pure.

Other agents read it line by line, so much of it is not strictly YAML. What does not parse as a
whole is read one key at a time, and a value that still does not parse is taken as plain text.
"""

import re
from textwrap import dedent
from typing import Any

MAX_YAML_CHARS = 16_384
MAX_KEYS = 100
MAX_DEPTH = 3

_BLOCK = re.compile(
    r"\A\s*(?:<!--(?:(?!-->).)*-->\s*)*-{3,}[ \t]*\n(.*?)^(?:-{3,}|\.\.\.)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_KEY = re.compile(r"""^["']?([\w.-]+)["']?[ \t]*:(?!//)[ \t]*""", re.MULTILINE)
_COMMENT = re.compile(r"^#.*", re.MULTILINE)
# Prose, in which YAML would trip on ": " and cut at " #". A folded block has no such syntax.
_PROSE = re.compile(r"^description:[ \t]+(?=[^\s\"'|>])", re.MULTILINE)
_BLOCK_MARK = re.compile(r"\A[|>][+-]?\d?\s")
_ALWAYS_TEXT = ("name", "description")


def split_front_matter(text: str) -> tuple[dict[str, Any] | None, str]:
    """Its keys, or None if the text has no front matter, and the rest of the text."""
    block = _BLOCK.match(text)
    return (read_table(block[1]), text[block.end() :]) if block else (None, text)


def read_table(text: str, depth: int = 0) -> dict[str, Any]:
    """Values are strings, lists and tables. The keys at the top are in lower case."""
    text = dedent(text.expandtabs(2).replace("\u00a0", " "))
    whole = _parsed(_PROSE.sub("description: >-\n ", text))
    if isinstance(whole, dict):
        table = {key.lower(): value for key, value in whole.items()}
        if all(isinstance(table.get(key, ""), str) for key in _ALWAYS_TEXT):
            return table
    _, *parts = _KEY.split(_COMMENT.sub("", text), MAX_KEYS)
    table = {}
    for key, written in zip(parts[::2], parts[1::2], strict=True):
        # The first one counts: a later one may be a line of an example in the description.
        table.setdefault(key.lower(), _value(key.lower(), written, depth))
    return table


def _value(key: str, written: str, depth: int) -> Any:
    is_prose = key == "description" and not written.lstrip().startswith(tuple("\"'|>"))
    entry = None if is_prose else _parsed(f"key: {written}")
    value = entry.get("key") if isinstance(entry, dict) else None
    if isinstance(value, str) or (value is not None and key not in _ALWAYS_TEXT):
        return value
    if written.startswith("\n") and key not in _ALWAYS_TEXT and depth < MAX_DEPTH:
        return read_table(written, depth + 1)
    text = _BLOCK_MARK.sub("", written).strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text


def _parsed(text: str) -> Any:
    """None if it is not YAML, or so long that parsing it would keep the user waiting."""
    import yaml

    try:
        # The base loader builds only strings, lists and maps, so `name: no` stays a name.
        return yaml.load(text, yaml.BaseLoader) if len(text) <= MAX_YAML_CHARS else None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return None
