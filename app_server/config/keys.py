"""Dotted keys and the nested tables that they address. No I/O."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

Table = dict[str, Any]

_PART = r"""\s*(?:"(?:[^"\\]|\\.)*"\s*|'[^']*'\s*|[^."'=\s][^."'=]*)"""
_KEY = re.compile(rf"{_PART}(?:\.{_PART})*")


def split_key(key: str) -> list[str]:
    """Split at dots, except inside quotes: `projects."/a.b".x` has three parts."""
    if not _KEY.fullmatch(key):
        raise ValueError(f"`{key}` is not a dotted key")
    parts = [part.strip() for part in re.findall(_PART, key)]
    return [tomllib.loads(f"key = {part}")["key"] if part[0] in "\"'" else part for part in parts]


def join_key(parts: Sequence[str]) -> str:
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part, re.ASCII) else json.dumps(part, ensure_ascii=False)
        for part in parts
    )


def parse_override(text: str) -> Table:
    """The table for one `-c key=value`. A value that is not TOML is a string."""
    key = _KEY.match(text)
    if not key or text[key.end() : key.end() + 1] != "=":
        raise ValueError("expected key=value")
    raw = text[key.end() + 1 :].strip()
    try:
        (value,) = tomllib.loads(f"value = {raw}").values()
    except (ValueError, RecursionError):
        value = raw[1:-1] if len(raw) > 1 and raw[0] == raw[-1] and raw[0] in "\"'" else raw
    return nest(split_key(key[0]), value)


def nest(parts: Sequence[str], value: Any) -> Table:
    for part in reversed(parts[1:]):
        value = {part: value}
    return {parts[0]: value}


def merge(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> Table:
    """Tables merge key by key, other values replace, and a null in `upper` says nothing."""
    merged = dict(lower)
    for key, value in upper.items():
        if isinstance(value, Mapping):
            below = merged.get(key)
            merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
        elif value is not None:
            merged[key] = value
    return merged


def look_up(table: Any, parts: Sequence[str]) -> Any:
    for part in parts:
        table = table.get(part) if isinstance(table, Mapping) else None
    return table


def line_of(text: str, parts: Sequence[str]) -> int | None:
    """The first line of a TOML text that sets this key, or else the nearest table around it."""
    table: list[str] = []
    best_depth, best_line = 0, None
    for number, line in enumerate(text.split("\n"), 1):
        header = re.match(r"\s*\[\[?(.+?)\]\]?\s*(#|$)", line)
        try:
            if header:
                found = table = split_key(header[1])
            else:
                found = table + split_key(line[: line.index("=")])
        except ValueError:
            continue
        depth = min(len(found), len(parts))
        if depth > best_depth and found[:depth] == list(parts[:depth]):
            best_depth, best_line = depth, number
    return best_line
