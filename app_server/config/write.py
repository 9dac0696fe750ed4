"""Edits our own `config.toml`, keeping its comments and layout.

A write is checked before it is made, replaces the file in one step, and holds a lock, so that two
servers on one home never lose each other's edits.
"""

import copy
import fcntl
import json
import os
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from app_server.config.keys import Table, look_up, merge, nest, split_key
from app_server.config.layers import ConfigError, parse_layer, read_config_file, version_of
from app_server.config.load import LoadedConfig, config_paths, load_layers
from app_server.config.masking import unmask
from app_server.scope import ServerScope
from app_server.text import MAX_BYTES
from protocol.config import ConfigEdit
from protocol.errors import RpcError


def write_error(code: str, message: str) -> RpcError:
    return RpcError(message, data={"config_write_error_code": code})


def edit_config(
    server: ServerScope, edit: Callable[[Table], Table], expected_version: str | None = None
) -> LoadedConfig:
    """Blocks, so call it in a thread. Returns the config as it is afterwards."""
    path = config_paths(server.home)[1]
    try:
        with _locked(server.home.folder()):
            before = read_config_file(path)
            if expected_version not in (None, version_of(before)):
                message = f"{path} has changed since it was read. Read it again and retry."
                raise write_error("configVersionConflict", message)
            text = parse_layer("user", path, before).text
            values = tomllib.loads(text)
            text = rewrite(text, unmask(edit(values), values))
            after = (text.replace("\n", "\r\n") if b"\r\n" in before else text).encode()
            if len(after) > MAX_BYTES:
                raise ConfigError("would be larger than 1 MiB", path)
            loaded = load_layers(server, None, own_file=after)
            _replace(path.resolve(), after)
            return loaded
    except (ConfigError, ValueError, RecursionError) as error:
        raise write_error("configValidationError", f"Nothing was written: {error}") from None
    except OSError as error:
        raise RpcError(f"Cannot write {path}: {error.strerror}") from None


def apply_edit(values: Table, edit: ConfigEdit) -> Table:
    key = split_key(edit.key_path)
    if edit.value is None or edit.merge_strategy == "replace":
        values = copy.deepcopy(values)
        if isinstance(table := look_up(values, key[:-1]), dict):
            table.pop(key[-1], None)
    return values if edit.value is None else merge(values, nest(key, edit.value))


def rewrite(text: str, values: Table) -> str:
    """`text`, changed as little as it takes to mean `values`.

    A `[table]` that tomlkit adds among dotted keys can capture the keys after it. So the result is
    read back, and where that has happened, new tables are written inline.
    """
    for inline in (False, True):
        with suppress(TOMLKitError, tomllib.TOMLDecodeError):
            document = tomlkit.parse(text)
            _update(document, [], tomllib.loads(text), values, inline=inline)
            result = tomlkit.dumps(document)
            if _meaning(tomllib.loads(result)) == _meaning(values):
                return result
    raise ValueError("this edit cannot be made in the file's present layout; make it by hand")


def _update(document: Any, path: list[str], old: Table, new: Table, *, inline: bool) -> None:
    """Key by key, so that the comments on what stays stay too."""

    def table() -> Any:
        """Anew each time: tomlkit's view of a table in several pieces goes stale on a change."""
        return reduce(getitem, path, document)

    for key, value in new.items():
        if key in old and _meaning(old[key]) == _meaning(value):
            continue
        if isinstance(old.get(key), dict) and isinstance(value, dict) and value:
            _update(document, [*path, key], old[key], value, inline=inline)
        else:
            table()[key] = _inline(value) if inline else value
    for key in sorted(old.keys() - new.keys()):
        del table()[key]


def _inline(value: Any) -> Any:
    """`value`, with every table in it an inline one."""
    holder = tomlkit.array()
    holder.append(value)
    return holder[0]


def _meaning(value: object) -> str:
    """Unlike `==`, this tells 1 from true, and finds NaN equal to itself."""
    return json.dumps(value, sort_keys=True, default=str)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with open(folder / "config.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _replace(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".config-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
