"""Stacks the layers of config: shared, ours, profile, accepted project, `-c`, thread.

An administrator's layers, if there are any, lie below and above all of those.

The files are read at every call, so an edit is never missed. Parsing and validation are cached by
content, so while nothing changes a call is quick and gives the same `Config` object.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from app_server.config.hooks import HookFile, hook_files, hook_sources
from app_server.config.keys import Table, look_up, merge, nest, parse_override, split_key
from app_server.config.layers import (
    MAC_PROFILES,
    SYSTEM_FOLDER,
    Layer,
    anchor_paths,
    blame,
    flatten,
    parse_layer,
    read_config_file,
    validate,
    version_of,
)
from app_server.config.layers import ConfigError as ConfigError
from app_server.config.refusals import CANNOT_ENFORCE, unenforceable
from app_server.config.schema import Config
from app_server.config.slips import find_slips
from app_server.config.trust import ProjectContent, TrustKeys, project_contents
from app_server.home import Home
from app_server.scope import ServerScope

# A repository never decides where requests and credentials go, or what is trusted.
USER_ONLY_KEYS = frozenset(
    {"model_provider", "model_providers", "oss_provider", "openai_base_url", "chatgpt_issuer"}
    | {"local", "notify", "profile", "profiles", "projects", "project_root_markers"}
)


class LoadedConfig(NamedTuple):
    config: Config
    layers: tuple[Layer, ...]  # Lowest first.
    contents: list[ProjectContent]  # Including what has not been accepted, and so has no layer.
    warnings: list[str]

    @property
    def own(self) -> Layer:
        """Our own file's, which takes the writes."""
        return [layer for layer in self.layers if layer.kind == "user"][-1]


def load_config(
    server: ServerScope, cwd: Path | None, overrides: Mapping[str, Any] | None = None
) -> Config:
    return load_layers(server, cwd, overrides).config


def load_layers(
    server: ServerScope,
    cwd: Path | None,
    overrides: Mapping[str, Any] | None = None,
    *,
    own_file: bytes | None = None,
) -> LoadedConfig:
    """`own_file` stands in for our `config.toml`, so that a write can be checked beforehand."""
    shared, own = config_paths(server.home)
    read = read_config_file if server.home.reads_config else lambda path: b""
    lower: tuple[Layer, ...] = (
        parse_layer("user", shared, read(shared)),
        parse_layer("user", own, read(own) if own_file is None else own_file),
    )
    upper: tuple[Layer, ...] = ()
    if server.overrides:
        upper += (_flags_layer(tuple(server.overrides)),)
    if overrides:
        upper += (_thread_layer(json.dumps(dict(overrides)), cwd),)
    if os.access(SYSTEM_FOLDER, os.F_OK) or os.access(MAC_PROFILES, os.F_OK):
        from app_server.config.managed import managed_layers

        below, above = managed_layers()
        lower, upper = below + lower, upper + above
    lower += _profile_layers(server.home, lower, upper)

    trust = _trust_keys(lower + upper)
    found = project_contents(trust, cwd) if cwd else []
    contents = [each for each in found if (each.folder / ".codex").resolve() != server.home.shared]
    warnings: list[str] = []
    for content in contents:
        lower += _project_layers(content, warnings)
    layers = lower + upper
    config = _with_hooks(layers, hook_files(server.home, trust, cwd))
    return LoadedConfig(config, layers, contents, [*warnings, *_config(layers)[1]])


@lru_cache(maxsize=4)
def config_paths(home: Home) -> tuple[Path, Path]:
    """The shared file, which we only read, and ours, which takes the writes."""
    return home.shared / "config.toml", home.private / "config.toml"


@lru_cache(maxsize=4)
def _flags_layer(flags: tuple[str, ...]) -> Layer:
    values: Table = {}
    for flag in flags:
        try:
            values = merge(values, parse_override(flag))
        except ValueError as error:
            raise ConfigError(str(error), f"-c {flag.partition('=')[0]}") from None
    return Layer("flags", None, version_of(ascii(flags).encode()), anchor_paths(values, Path.cwd()))


@lru_cache(maxsize=64)
def _thread_layer(overrides: str, cwd: Path | None) -> Layer:
    values: Table = {}
    for key, value in json.loads(overrides).items():
        try:
            values = merge(values, nest(split_key(key), value))
        except (ValueError, RecursionError) as error:
            raise ConfigError(str(error), "the thread's config") from None
    version = version_of(ascii((overrides, cwd)).encode())
    return Layer("thread", None, version, anchor_paths(values, cwd or Path.cwd()))


def _profile_layers(
    home: Home, files: tuple[Layer, ...], upper: tuple[Layer, ...]
) -> tuple[Layer, ...]:
    """A profile is a `[profiles.NAME]` table, a file `NAME.config.toml` in the home, or both."""
    name = flatten(files + upper).get("profile")
    if name is None:
        return ()
    if not isinstance(name, str) or not re.fullmatch(r"[\w .-]+", name):
        raise blame(files + upper, ["profile"], "must be the name of a profile")
    layers = [
        replace(
            file, kind="profile", profile=name, values=anchor_paths(merge({}, table), home.shared)
        )
        for file in files
        if isinstance(table := look_up(file.values, ["profiles", name]), dict)
    ]
    path = home.shared / f"{name}.config.toml"
    if os.path.exists(path):
        layers.append(replace(parse_layer("profile", path, read_config_file(path)), profile=name))
    if not layers:
        raise blame(files + upper, ["profile"], f"found neither [profiles.{name}] nor {path}")
    return tuple(layers)


def _project_layers(content: ProjectContent, warnings: list[str]) -> tuple[Layer, ...]:
    path = content.folder / ".codex/config.toml"
    if not content.accepted:
        warnings.append(content.how_to_accept)
    if not content.accepted or path not in content.files:
        return ()
    layer = parse_layer("project", path, content.files[path])
    if ignored := sorted(USER_ONLY_KEYS & layer.values.keys()):
        warnings.append(f"{path}: a project cannot set {', '.join(ignored)}; ignored.")
    values = {key: value for key, value in layer.values.items() if key not in USER_ONLY_KEYS}
    # The hash does not cover this file, so it could become a link to a secret after acceptance.
    instructions = values.get("model_instructions_file")
    if isinstance(instructions, str) and not _is_plainly_inside(instructions, content.folder):
        problem = f"must be a file inside {content.folder}, and not a link"
        raise blame([layer], ["model_instructions_file"], problem)
    return (replace(layer, values=values),)


def _is_plainly_inside(path: str, folder: Path) -> bool:
    return "\0" not in path and os.path.realpath(path) == path and Path(path).is_relative_to(folder)


@lru_cache(maxsize=64)
def _trust_keys(layers: tuple[Layer, ...]) -> TrustKeys:
    return validate(TrustKeys, layers)


@lru_cache(maxsize=64)
def _with_hooks(layers: tuple[Layer, ...], files: tuple[HookFile, ...]) -> Config:
    return _config(layers)[0].with_hooks(hook_sources(layers, files))


@lru_cache(maxsize=64)
def _config(layers: tuple[Layer, ...]) -> tuple[Config, list[str]]:
    """Also returns warnings of what was set and is not in force."""
    config, values = validate(Config, layers), flatten(layers)
    if key := unenforceable(values):
        raise blame(layers, key, CANNOT_ENFORCE)
    # The profile that is in use is a layer of its own.
    slips = find_slips(config, {**values, "profiles": {}})
    warnings = [blame(layers, *slip).message for slip in slips]
    # These two keys make the same choice, so the higher layer's counts. Within one, the mode does.
    choices = (x.values for x in reversed(layers))
    choice = next((x for x in choices if "sandbox_mode" in x or "default_permissions" in x), {})
    if choice and "sandbox_mode" not in choice:
        config = config.model_copy(update={"sandbox_mode": None})
    for name, server in config.mcp_servers.items():
        if server.enabled and server.environment_id != "local":
            warnings.append(f"The MCP server `{name}` is off: its `environment_id` is not `local`.")
            config = config.without_mcp_server(name)
    if layers[-1].kind in ("managed", "required"):
        from app_server.config.managed import with_requirements

        config = with_requirements(config, layers, warnings)
    return config, warnings
