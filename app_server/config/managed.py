"""An administrator's files in `/etc/codex`: defaults, managed config and requirements.

This is imported only on a machine that has them. A file that cannot be read or understood stops
every request that needs config, since it may have been meant to restrict.
"""

import getpass
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from app_server.config.keys import Table, join_key, look_up, merge
from app_server.config.layers import (
    MAC_PROFILES,
    SYSTEM_FOLDER,
    ConfigError,
    Layer,
    LayerKind,
    blame,
    flatten,
    parse_layer,
    read_config_file,
)
from app_server.config.refusals import CANNOT_ENFORCE
from app_server.config.requirements import Requirements
from app_server.config.schema import Config

# These govern what Treadle does not have or do, or only choose a default.
HARMLESS = frozenset(
    {"allow_appshots", "allow_browser_and_computer_use", "allow_remote_control", "apps"}
    | {"browser_use", "check_for_update_on_startup", "computer_use", "feedback", "in_app_browser"}
    | {"log_dir", "marketplaces", "model_catalog_json", "models", "plugins", "sqlite_home"}
    | {"unsafe_enforce_sqlite_journal_mode", "windows"}
)
# These say how Codex's own proxy is reached, or are about Unix sockets, which we keep closed.
HARMLESS_IN_NETWORK = frozenset(
    {"http_port", "socks_port", "transparent_tcp", "unix_sockets", "allow_unix_sockets"}
    | {"dangerously_allow_all_unix_sockets", "dangerously_allow_non_loopback_proxy"}
)
# Each key that we cannot enforce, and whether a value of it restricts.
REFUSED: dict[str, Callable[[Any], object]] = {
    "application": lambda table: (
        look_up(table, ["network"]) is not None
        and look_up(table, ["network", "enabled"]) is not False
    ),
    "auto_review": lambda table: not isinstance(table, dict) or any(table.values()),
    "chatgpt_base_url": bool,
    "config_server": bool,
    "enforce_residency": bool,
    "otel": lambda table: any(
        look_up(table, [name]) not in (None, "none") for name in ("exporter", "trace_exporter")
    ),
}
_NETWORK_TABLES = (["network_proxy"], ["experimental_network"], ["permissions", "network"])


class Managed(NamedTuple):
    below: tuple[Layer, ...]  # The layers under all of the user's.
    above: tuple[Layer, ...]  # Those over all of the user's and the client's.


def managed_layers() -> Managed:
    _refuse_device_profiles()
    return Managed(
        _layer("system", "config.toml"),
        _layer("managed", "managed_config.toml") + _layer("required", "requirements.toml"),
    )


def with_requirements(config: Config, layers: tuple[Layer, ...], warnings: list[str]) -> Config:
    """The config as the requirements among its `layers` leave it. They come with it."""
    required = _requirements(tuple(x for x in layers if x.kind in ("managed", "required")))
    changes: Table = {
        "model_providers": config.model_providers | required.model_providers,
        "permissions": config.permissions | (required.permissions.model_extra or {}),
    }
    if not (config.sandbox_mode or config.default_permissions):
        changes["default_permissions"] = required.default_permissions
    modes = required.allowed_web_search_modes
    if modes is not None and config.web_search not in (*modes, "disabled"):
        is_narrower = config.web_search == "live" and "cached" in modes
        changes["web_search"] = "cached" if is_narrower else "disabled"
        if "web_search" in config.model_fields_set:
            warnings.append(overruled("allowed_web_search_modes", changes["web_search"]))
    if required.mcp_servers is not None:
        for name, server in config.mcp_servers.items():
            listed = required.mcp_servers.get(name)
            if server.enabled and not (listed and listed.identity.accepts(server)):
                config = config.without_mcp_server(name)
                warnings.append(f"The MCP server `{name}` is off. {not_allowed('mcp_servers')}")
    return config.model_copy(update=changes).requiring(required)


def not_allowed(key: str) -> str:
    return f"Your administrator does not allow it: see `{key}` in {SYSTEM_FOLDER}."


def overruled(key: str, instead: str) -> str:
    return f"A setting is overruled, and `{instead}` is used instead. {not_allowed(key)}"


def _layer(kind: LayerKind, name: str) -> tuple[Layer, ...]:
    path = SYSTEM_FOLDER / name
    layer = parse_layer(kind, path, read_config_file(path))
    if not layer.values:
        return ()
    return (_pinning(layer) if kind == "required" else layer,)


@lru_cache(maxsize=4)
def _pinning(file: Layer) -> Layer:
    """The requirements' file as a layer, whose values are the config keys that it fixes."""
    required = _validated(file, _understood(file))
    methods = set(required.allowed_login_methods or ())
    features: Table = dict(required.features)
    if features.get("network_proxy"):  # As a table, it leaves the user's own denials in force.
        features["network_proxy"] = {"enabled": True}
    pinned = {
        "features": features or None,
        # Its other keys name the folder where the administrator keeps the scripts.
        "hooks": {k: v for k, v in required.hooks.items() if not k.endswith("managed_dir")} or None,
        "allow_managed_hooks_only": required.allow_managed_hooks_only,
        "allow_login_shell": required.allow_login_shell,
        "model_provider": required.model_provider,
        "cli_auth_credentials_store": required.cli_auth_credentials_store,
        "forced_login_method": methods.pop() if len(methods) == 1 else None,
        # An empty list allows no workspace, which must not read as no limit.
        "forced_chatgpt_workspace_id": None
        if required.allowed_chatgpt_workspaces is None
        else required.allowed_chatgpt_workspaces or ["none"],
    }
    return replace(file, values=merge({}, pinned))


@lru_cache(maxsize=4)
def _requirements(layers: tuple[Layer, ...]) -> Requirements:
    """What `requirements.toml` leaves open, the policies in `managed_config.toml` limit."""
    values: Table = {}
    for layer in layers:
        assert layer.path
        if layer.kind == "required":
            values |= _understood(parse_layer("required", layer.path, layer.text.encode()))
        else:
            values |= _implied_by(flatten((layer,)))
    required = _validated(layers[-1], values)
    changes: Table = {}
    if own := next((x for x in required.remote_sandbox_config if x.is_for_this_host()), None):
        changes["allowed_sandbox_modes"] = own.allowed_sandbox_modes
    if any(rule.decision == "prompt-user" for rule in required.rules.prefix_rules):
        changes["allowed_approvals_reviewers"] = ["user"]
    return required.model_copy(update=changes)


def _implied_by(managed: Table) -> Table:
    implied: Table = {}
    if policy := managed.get("approval_policy"):
        implied["allowed_approval_policies"] = [policy]
    if mode := managed.get("sandbox_mode"):
        implied["allowed_sandbox_modes"] = list(dict.fromkeys(["read-only", mode]))
    if reviewer := managed.get("approvals_reviewer"):
        implied["allowed_approvals_reviewers"] = list(dict.fromkeys([reviewer, "user"]))
    return implied


def _understood(file: Layer) -> Table:
    """The file's values, without the harmless ones, and with the network's under one name."""
    for name, restricts in REFUSED.items():
        if name in file.values and restricts(file.values[name]):
            raise blame([file], [name], CANNOT_ENFORCE)
    values = merge({}, {k: v for k, v in file.values.items() if k not in {*HARMLESS, *REFUSED}})
    written = [key for key in _NETWORK_TABLES if look_up(values, key) is not None]
    if len(written) > 1:
        raise blame([file], written[1], f"says the same as `{join_key(written[0])}`: keep one")
    for key in written:
        table = look_up(values, key[:-1]).pop(key[-1])
        if not isinstance(table, dict):
            raise blame([file], key, "must be a table")
        values["network_proxy"] = {k: v for k, v in table.items() if k not in HARMLESS_IN_NETWORK}
    return values


def _validated(file: Layer, values: Table) -> Requirements:
    try:
        return Requirements.model_validate(values)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    key = [str(part) for part in fault["loc"]]
    problem = CANNOT_ENFORCE if fault["type"] == "extra_forbidden" else fault["msg"]
    raise file.error(key, f"`{join_key(key)}`: {problem}")


def _refuse_device_profiles() -> None:
    """On macOS the same settings can come in a profile, which we do not read."""
    if MAC_PROFILES.is_dir():
        for folder in (MAC_PROFILES, Path(MAC_PROFILES, getpass.getuser())):
            if b"_toml_base64" in read_config_file(path := folder / "com.openai.codex.plist"):
                raise ConfigError(CANNOT_ENFORCE, path)
