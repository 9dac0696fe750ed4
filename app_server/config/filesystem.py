"""A permission profile's `filesystem` table, as a sandbox policy and the rules that refine it."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from app_server.config.keys import join_key
from app_server.config.layers import ConfigError
from app_server.settings import PathLimits, PathMode, PathRule, is_glob
from protocol.policy import ReadOnly, WorkspaceWrite


class Place(NamedTuple):
    base: str  # An absolute folder, or a name such as `:workspace_roots`.
    path: str = "."


ROOT, MINIMAL, WORKSPACE = Place("/"), Place(":minimal"), Place(":workspace_roots")
SLASH_TMP, TMPDIR = Place(":slash_tmp"), Place(":tmpdir")
NAMED = {place.base: place for place in (MINIMAL, WORKSPACE, SLASH_TMP, TMPDIR)} | {
    ":root": ROOT,
    ":project_roots": WORKSPACE,
}
MODES: dict[str, PathMode] = {"write": "write", "read": "read", "deny": "hidden", "none": "hidden"}

Entries = dict[Place, PathMode]

INHERITED: dict[str | None, Entries] = {
    ":read-only": {ROOT: "read"},
    ":workspace": {ROOT: "read", WORKSPACE: "write", SLASH_TMP: "write", TMPDIR: "write"},
}


def read_entries(
    table: Mapping[str, object], key: Sequence[str], cwd: Path
) -> Iterator[tuple[Place, PathMode]]:
    """`key` is the table's own, for errors. A table in it holds paths below its name."""
    for name, value in table.items():
        if name == "glob_scan_max_depth":  # We look at every depth, which can only deny more.
            continue
        if name.startswith(":") and name not in NAMED:
            raise refusal([*key, name], f"the special paths are {', '.join(NAMED)}")
        outer = NAMED.get(name) or place_of(name, cwd)
        for below, word in value.items() if isinstance(value, dict) else [(".", value)]:
            path = os.path.normpath(f"{outer.path}/{below}").removesuffix("/**")
            place = Place(outer.base, "." if path == "**" else path)
            mode = MODES.get(str(word))
            if problem := _problem(place, mode):
                raise refusal([*key, name, *[below] * isinstance(value, dict)], problem)
            assert mode
            yield place, mode


def place_of(written: str, cwd: Path) -> Place:
    """A relative glob applies in each workspace root."""
    if is_glob(written) and not written.startswith(("/", "~")):
        return Place(WORKSPACE.base, written)
    base, _, rest = written.partition("/")
    if base.startswith("~"):
        return Place(os.path.expanduser(base), os.path.normpath(rest))
    return Place("/", os.path.normpath(cwd / written).lstrip("/") or ".")


def to_policy(
    entries: Entries, more_roots: Sequence[str]
) -> tuple[ReadOnly | WorkspaceWrite, PathLimits]:
    """The workspace's entries also hold in `more_roots`, which are the profile's own."""
    writable, rules = [], []
    if ROOT not in entries:
        rules.append(PathRule(base="/", path=".", mode="hidden"))
    for place, mode in entries.items():
        if place == MINIMAL or (place, mode) == (ROOT, "read"):
            continue
        if place in (SLASH_TMP, TMPDIR) and mode == "write":
            continue  # A thread has private ones instead.
        for base in _folders(place.base, more_roots):
            if base is None and (place, mode) == (WORKSPACE, "write"):
                rules.append(PathRule(base=None, path=".", mode="read"))  # Under any policy.
            elif base and mode == "write" and (place.base != WORKSPACE.base or place == WORKSPACE):
                writable.append(os.path.normpath(f"{base.rstrip('/')}/{place.path}"))
            else:
                rules.append(PathRule(base=base, path=place.path, mode=mode))
    limits = PathLimits(writes_workspace=entries.get(WORKSPACE) == "write", rules=rules)
    if not (writable or limits.writes_workspace or any(x.mode == "write" for x in rules)):
        return ReadOnly(), limits
    policy = WorkspaceWrite(
        writable_roots=writable,
        exclude_slash_tmp=entries.get(SLASH_TMP) != "write",
        exclude_tmpdir_env_var=entries.get(TMPDIR) != "write",
    )
    return policy, limits


def refusal(key: Sequence[str], reason: str) -> ConfigError:
    return ConfigError(f"Treadle cannot enforce `{join_key(key)}`: {reason}")


def _problem(place: Place, mode: PathMode | None) -> str | None:
    if mode is None:
        return 'it must be "read", "write" or "deny"'
    if "\0" in place.path or place.path.split("/")[0] == "..":
        return "it must be a path inside the folder that it is listed under"
    if place.base == MINIMAL.base and (place, mode) != (MINIMAL, "read"):
        return "the system's own folders can only be read"
    if is_glob(place.path) and mode != "hidden":
        return "a glob can only deny"
    if place.base == "/" and place.path.startswith("**"):
        return "the whole disk would have to be searched before each command"
    return None


def _folders(base: str, more_roots: Sequence[str]) -> list[str | None]:
    """None stands for the thread's workspace roots, which can change from turn to turn."""
    if base == WORKSPACE.base:
        return [None, *more_roots]
    if base == TMPDIR.base:
        return [tempfile.gettempdir()]
    return ["/tmp" if base == SLASH_TMP.base else base]
