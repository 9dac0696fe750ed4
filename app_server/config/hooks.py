"""Where hooks are written down. What they say is read later, and only if there are any.

Each hook needs the user's trust, by its own hash. So a trusted project's hooks are found whether or
not its other content is accepted, and nothing in a project can trust a hook or turn one off.
An administrator's hooks need no trust, and only the administrator can turn them off.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import PrivateAttr

from app_server.config.keys import Table, look_up
from app_server.config.layers import SYSTEM_FOLDER, Layer, flatten
from app_server.config.section import Section
from app_server.config.trust import TrustKeys, trusted_folders
from app_server.home import Home
from app_server.text import read_bytes

if TYPE_CHECKING:
    from protocol.hooks import HookSource

SESSION_PATH = Path("/<session-flags>/config.toml")


class HookFile(NamedTuple):
    source: "HookSource"
    path: Path
    data: bytes
    fault: str = ""  # Why it could not be read.


class HookTable(NamedTuple):
    """The `hooks` table of a layer of config."""

    source: "HookSource"
    path: Path
    values: object


@dataclass(frozen=True, eq=False)
class HookSources:
    """The same object for as long as the config is unchanged, so it serves as a cache key."""

    places: list[HookFile | HookTable]  # Lowest first.
    state: object  # The user's `hooks.state`.


class HookKeys(Section):
    notify: list[str] = []
    _hook_sources: HookSources | None = PrivateAttr(None)

    @property
    def hook_sources(self) -> HookSources | None:
        return self._hook_sources

    @property
    def has_hooks(self) -> bool:
        return bool(self._hook_sources or self.notify)

    def with_hooks(self, sources: HookSources | None) -> Self:
        if sources is None:
            return self
        copy = self.model_copy()
        copy._hook_sources = sources
        return copy


def hook_files(home: Home, trust: TrustKeys, cwd: Path | None) -> tuple[HookFile, ...]:
    files = _read("system", f"{SYSTEM_FOLDER}/hooks.json") + _read(
        "user", f"{home.shared}/hooks.json"
    )
    for folder in trusted_folders(trust, cwd) if cwd else ():
        if os.access(place := f"{folder}/.codex", os.F_OK) and Path(place).resolve() != home.shared:
            files += _read("project", f"{place}/hooks.json")
            files += _read("project", f"{place}/config.toml")
    return files


def hook_sources(layers: tuple[Layer, ...], files: tuple[HookFile, ...]) -> HookSources | None:
    own = tuple(layer for layer in layers if layer.kind != "project")
    values: Table = flatten(own)
    managed = flatten(tuple(layer for layer in own if _source(layer) == "system"))
    tables = [
        HookTable(_source(layer), layer.path or SESSION_PATH, table)
        for layer in own
        if (table := layer.values.get("hooks"))
        and not (isinstance(table, dict) and table.keys() == {"state"})
    ]
    places: list[HookFile | HookTable] = [*files, *tables]
    if _turns_off(values) or managed.get("allow_managed_hooks_only"):
        places = [x for x in places if x.source == "system" and not _turns_off(managed)]
    places.sort(key=lambda place: ["system", "user", "project", "sessionFlags"].index(place.source))
    return HookSources(places, look_up(values, ["hooks", "state"])) if places else None


def _source(layer: Layer) -> "HookSource":
    if layer.kind in ("system", "managed", "required"):
        return "system"
    return "user" if layer.path else "sessionFlags"


def _turns_off(values: Table) -> bool:
    return any(look_up(values, ["features", name]) is False for name in ("hooks", "codex_hooks"))


def _read(source: "HookSource", path: str) -> tuple[HookFile, ...]:
    if not os.access(path, os.F_OK):
        return ()
    try:
        data = read_bytes(path)
    except OSError as error:
        return (HookFile(source, Path(path), b"", f"it cannot be read: {error.strerror}"),)
    # Most of a project's config is about other things. The NULs are those of UTF-16.
    if path.endswith(".toml") and b"hooks" not in data.replace(b"\0", b""):
        return ()
    return (HookFile(source, Path(path), data),)
