"""Roles for sub-agents: the built-in ones, files in `$CODEX_HOME/agents`, and `[agents.NAME]`.

A role chooses a model and instructions, and may take rights away. It can add none.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from app_server.config.agents import DeclaredRole
from app_server.config.keys import Table, join_key
from app_server.config.layers import (
    ConfigError,
    Layer,
    origin,
    parse_layer,
    read_config_file,
    validate,
)
from app_server.config.load import LoadedConfig
from app_server.config.schema import Config
from app_server.home import Home

# The keys that become part of the sub-agent's own config layer.
_TUNING = (
    "model_context_window",
    "model_auto_compact_token_limit",
    "compact_prompt",
    "project_doc_max_bytes",
)
# The keys that become its settings. A sandbox or approval policy counts only if it is narrower.
_CHOICES = ("model", "model_provider", "model_reasoning_effort", "model_reasoning_summary")
_LIMITS = ("sandbox_mode", "approval_policy", "features", "web_search", "mcp_servers")
_ALLOWED = {"developer_instructions", "service_tier", *_TUNING, *_CHOICES, *_LIMITS}


class RoleFile(DeclaredRole):
    name: str | None = None


class Role(NamedTuple):
    name: str
    description: str = ""
    nicknames: tuple[str, ...] = ()
    layer: Layer | None = None  # Its file.
    read_only: bool = False

    @property
    def keys(self) -> Config:
        return validate(Config, (self.layer,) if self.layer else ())


BUILT_IN = (
    Role("default"),
    Role("worker"),  # Models that were trained with Codex ask for it.
    Role("explorer", "reads and reports, cannot write", read_only=True),
)


class Roles(NamedTuple):
    by_name: dict[str, Role]
    faults: list[str]  # Why others were left out.


def find_roles(home: Home, loaded: LoadedConfig) -> Roles:
    """A declared role takes the place of a file's, and either that of a built-in one."""
    roles = Roles({role.name: role for role in BUILT_IN}, [])
    for name, path, declared in _sources(home, loaded):
        try:
            role = _read(name, path, declared, home)
        except ConfigError as error:
            roles.by_name.pop(name or (path.stem if path else ""), None)
            roles.faults.append(f"A role for sub-agents was left out. {error}")
        else:
            # Choosing another model for the explorer must not let it write.
            is_explorer = role.name == "explorer" and role.keys.sandbox_mode is None
            roles.by_name[role.name] = role._replace(read_only=role.read_only or is_explorer)
    return roles


def config_layer(role: Role, parent: Config) -> tuple[dict[str, Any], list[str]]:
    """The role's own dotted keys, and the MCP servers that it names but its parent lacks."""
    values: Table = role.layer.values if role.layer else {}
    layer = {key: values[key] for key in _TUNING if key in values}
    reach = ("disabled", "cached", "live").index
    if "web_search" in values and reach(role.keys.web_search) < reach(parent.web_search):
        layer["web_search"] = role.keys.web_search
    servers = values.get("mcp_servers", {})
    for name in servers.keys() & parent.mcp_servers.keys():
        if servers[name].get("enabled") is False:
            layer[join_key(["mcp_servers", name, "enabled"])] = False
        elif role.layer:
            problem = f"a role can only turn the MCP server {name} off, with `enabled = false`"
            raise role.layer.error(["mcp_servers", name], problem)
    wanted = (name for name, server in servers.items() if server.get("enabled") is not False)
    return layer, [name for name in wanted if name not in parent.mcp_servers]


def _sources(home: Home, loaded: LoadedConfig) -> Iterator[tuple[str, Path | None, DeclaredRole]]:
    declared: list[tuple[str, Path | None, DeclaredRole]] = []
    for name, role in loaded.config.agents.declared_roles.items():
        layer = origin(loaded.layers, ["agents", name, "config_file"])
        folder = layer.path.parent if layer and layer.path else home.shared
        path = folder / os.path.expanduser(role.config_file) if role.config_file else None
        declared.append((name, path, role))
    folder, named = home.shared / "agents", {path for _, path, _ in declared}
    with suppress(OSError):
        for path in sorted(folder / name for name in os.listdir(folder) if name.endswith(".toml")):
            if path not in named:
                yield "", path, DeclaredRole()
    for name, path, role in declared:
        beside = folder / f"{name}.toml"
        yield name, path or (beside if beside.is_file() else None), role


def _read(name: str, path: Path | None, declared: DeclaredRole, home: Home) -> Role:
    if path is None:
        return Role(name, declared.description or "", tuple(declared.nickname_candidates))
    if not path.is_file():
        raise ConfigError("there is no such file", path)
    layer = parse_layer("user", path, read_config_file(path))
    own = validate(RoleFile, (layer,))
    for key in sorted((layer.values.keys() & Config.model_fields.keys()) - _ALLOWED):
        raise layer.error([key], f"a role cannot set `{key}`")
    # Anywhere else a command or a `git pull` could have written it.
    if "model_provider" in layer.values and not Path(os.path.abspath(path)).is_relative_to(
        home.shared
    ):
        raise layer.error(["model_provider"], f"only a role in {home.shared} can choose a provider")
    role = Role(
        name or own.name or path.stem,
        own.description or declared.description or "",
        tuple(own.nickname_candidates or declared.nickname_candidates),
        layer,
    )
    return role._replace(read_only=role.keys.sandbox_mode == "read-only")
