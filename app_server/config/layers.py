"""One source of settings, and how a stack of them becomes a typed value.

Every error names the source at fault, and the line if it is a file. None quotes a value, which
might be a key.
"""

import hashlib
import os
import re
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from app_server.config.keys import Table, join_key, line_of, look_up, merge
from app_server.config.section import Section
from app_server.text import decode, read_bytes
from protocol.errors import RpcError

Keys = TypeVar("Keys", bound=Section)
LayerKind = Literal[
    "system", "user", "profile", "project", "flags", "thread", "managed", "required"
]

# Where an administrator puts settings for all of a machine's users.
SYSTEM_FOLDER, MAC_PROFILES = Path("/etc/codex"), Path("/Library/Managed Preferences")

# Keys whose value is a path, or a list of paths, relative to the file that sets it.
PATH_KEYS = (["model_instructions_file"], ["sandbox_workspace_write", "writable_roots"])


class ConfigError(RpcError):
    """Raised through a handler, it is the client's error reply."""

    def __init__(self, problem: str, source: Path | str = "", line: int | None = None) -> None:
        place = f"{source}:{line}" if line else str(source)
        super().__init__(f"{place}: {problem}" if place else problem)
        self.path = source if isinstance(source, Path) else None
        self.line = line


@dataclass(frozen=True)
class Layer:
    """Layers with the same source and version are equal, so a stack of them is a cache key."""

    kind: LayerKind
    path: Path | None
    version: str
    values: Table = field(compare=False)
    text: str = field(default="", compare=False)
    profile: str | None = None

    def error(self, key: Sequence[str], problem: str) -> ConfigError:
        if self.path is None:
            return ConfigError(problem, "-c" if self.kind == "flags" else "the thread's config")
        nested = ["profiles", self.profile, *key] if self.profile else key
        return ConfigError(
            problem, self.path, line_of(self.text, nested) or line_of(self.text, key)
        )


def version_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def read_config_file(path: Path) -> bytes:
    """A missing file is an empty one."""
    try:
        return read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}", path) from None


@lru_cache(maxsize=64)
def parse_layer(kind: LayerKind, path: Path, data: bytes) -> Layer:
    text = decode(data) if data else ""
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise ConfigError("invalid TOML: nested too deeply", path) from None
    except ValueError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip("\n").count("\n") + 1
        hint = _lookalike_hint(text.split("\n")[line - 1])
        raise ConfigError(f"invalid TOML: {error}{hint}", path, line) from None
    return Layer(kind, path, version_of(data), anchor_paths(values, path.parent), text)


def _lookalike_hint(line: str) -> str:
    """Text pasted from a web page brings spaces and quotes that only look like TOML's."""
    found = re.search(r"[\xa0\u2002-\u200b\u2018-\u201f\u202f\u3000\ufeff]", line)
    return f"; the line has a {unicodedata.name(found[0]).lower()}" if found else ""


def anchor_paths(values: Table, folder: Path) -> Table:
    def anchor(path: object) -> object:
        if isinstance(path, list):
            return [anchor(each) for each in path]
        if isinstance(path, str):
            return os.path.normpath(folder / os.path.expanduser(path))
        return path

    for *tables, name in PATH_KEYS:
        table = look_up(values, tables)
        if isinstance(table, dict) and name in table:
            table[name] = anchor(table[name])
    return values


@lru_cache(maxsize=64)
def flatten(layers: tuple[Layer, ...]) -> Table:
    """The merged values, lowest layer first. The result is shared, so it must not be changed."""
    try:
        values: Table = reduce(merge, (layer.values for layer in layers), {})
    except RecursionError:
        raise ConfigError("the config's tables are nested too deeply") from None
    if values.get("approval_policy") == "on-failure":  # An older name, which clients do not know.
        values["approval_policy"] = "on-request"
    return values


def validate(kind: type[Keys], layers: tuple[Layer, ...]) -> Keys:
    try:
        return kind.model_validate(flatten(layers))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    # A location also names union members, list positions and missing keys, which no layer sets.
    key = [str(part) for part in fault["loc"]]
    while key and look_up(flatten(layers), key) is None:
        key.pop()
    if fault["type"] == "missing":
        problem = f"`{fault['loc'][-1]}` is missing"
    else:
        problem = fault["msg"].removeprefix("Value error, ")
    raise blame(layers, key, problem)


def blame(layers: Sequence[Layer], key: Sequence[str], problem: str) -> ConfigError:
    """An error that points at the highest layer that sets `key`."""
    layer = origin(layers, key) if key else None
    return layer.error(key, f"`{join_key(key)}`: {problem}") if layer else ConfigError(problem)


def origin(layers: Sequence[Layer], key: Sequence[str]) -> Layer | None:
    return next((each for each in reversed(layers) if look_up(each.values, key) is not None), None)
