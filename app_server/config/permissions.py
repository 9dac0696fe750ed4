"""From config to policies: sandbox modes, permission profiles, and the defaults that trust gives.

What a profile restricts and the sandbox cannot hold is refused by name, never approximated.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict, ValidationError

from app_server.config import filesystem
from app_server.config.filesystem import refusal
from app_server.config.layers import ConfigError, Keys
from app_server.config.sandbox import NetworkKeys
from app_server.config.schema import Config
from app_server.config.section import Section
from app_server.config.trust import project_trust
from app_server.settings import PathLimits, PathRule
from protocol.base import explain
from protocol.policy import (
    ApprovalPolicy,
    DangerFullAccess,
    ReadOnly,
    SandboxMode,
    SandboxPolicy,
    WorkspaceWrite,
)

BUILT_IN_PROFILES: dict[str, tuple[SandboxPolicy, str]] = {
    ":read-only": (ReadOnly(), "Read files. Anything more needs approval."),
    ":workspace": (WorkspaceWrite(), "Also write in the workspace and temporary folders."),
    ":danger-full-access": (DangerFullAccess(), "No sandbox."),
}

# These say how Codex's own proxy is reached, or open Unix sockets, which we keep closed.
_WITHOUT_EFFECT = frozenset(
    {"proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp", "transparent_tcp"}
    | {"unix_sockets", "dangerously_allow_all_unix_sockets", "dangerously_allow_non_loopback_proxy"}
)


class Permissions(NamedTuple):
    """The members are named as in a thread's `Settings`."""

    sandbox: SandboxPolicy
    permission_profile: str | None
    path_limits: PathLimits


class PermissionProfile(Section):
    model_config = ConfigDict(extra="forbid")

    description: str | None = None
    extends: str | None = None
    workspace_roots: dict[str, bool] = {}
    filesystem: dict[str, Any] = {}
    network: dict[str, Any] = {}


def default_approval(config: Config, cwd: Path) -> ApprovalPolicy:
    if config.approval_policy:
        return config.approval_policy
    return "untrusted" if project_trust(config, cwd) == "untrusted" else "on-request"


def default_permissions(config: Config, cwd: Path) -> Permissions:
    """For a thread whose client chose none."""
    if config.sandbox_mode:
        return Permissions(policy_for_mode(config, config.sandbox_mode), None, PathLimits())
    if profile := config.default_permissions:
        return permissions_for(config, profile, cwd)
    if project_trust(config, cwd) != "trusted":
        return permissions_for(config, ":read-only", cwd)
    policy = policy_for_mode(config, "workspace-write")
    return Permissions(policy, ":workspace" if policy == WorkspaceWrite() else None, PathLimits())


def policy_for_mode(config: Config, mode: SandboxMode) -> SandboxPolicy:
    if mode == "workspace-write":
        return WorkspaceWrite(**config.sandbox_workspace_write.model_dump(mode="json"))
    return ReadOnly() if mode == "read-only" else DangerFullAccess()


def permissions_for(config: Config, profile: str, cwd: Path) -> Permissions:
    base, chain = _lineage(config, profile)
    if not chain or base == ":danger-full-access":
        _check_unconfined(chain)
        return Permissions(BUILT_IN_PROFILES[base or profile][0], profile, PathLimits())
    own, named = _filesystem_of(chain, cwd)
    entries = filesystem.INHERITED.get(base, {}) | own
    if entries.get(filesystem.ROOT, "hidden") == "hidden" and filesystem.MINIMAL not in entries:
        reason = "with no `extends`, it must let `:root` or `:minimal` be read"
        raise refusal(["permissions", profile], reason)
    policy, limits = filesystem.to_policy(entries, named)
    network = {"network_access": bool(_network_enabled(_network_tables(chain)))}
    return Permissions(policy.model_copy(update=network), profile, limits)


def restrictions_of(config: Config, profile: str, cwd: Path) -> list[PathRule]:
    """The `deny` and `read` entries that are written in a profile, or in those that it extends."""
    entries, named = _filesystem_of(_lineage(config, profile)[1], cwd)
    limits = filesystem.to_policy({filesystem.ROOT: "read", **entries}, named)[1]
    return limits.restrictions().rules


def _filesystem_of(
    chain: dict[str, PermissionProfile], cwd: Path
) -> tuple[filesystem.Entries, list[str]]:
    """Their entries, and the workspace roots that they add."""
    entries: filesystem.Entries = {}
    roots: dict[str, bool] = {}
    for name, keys in chain.items():
        key = ["permissions", name, "filesystem"]
        entries.update(filesystem.read_entries(keys.filesystem, key, cwd))
        roots |= keys.workspace_roots
    return entries, [os.path.normpath(cwd / os.path.expanduser(x)) for x, on in roots.items() if on]


class HostKeys(NamedTuple):
    domains: Sequence[tuple[str, str]]  # Patterns, each with "allow" or "deny".
    names_may_be_private: bool
    filtered: bool  # Whether even a policy with the network on goes through the proxy.
    may_chain: bool  # Whether that may pass connections on to the user's own proxy.


def host_keys(config: Config, profile: str | None) -> HostKeys:
    """A thread whose client chose a sandbox and no profile still obeys the default one's hosts."""
    proxy, profile = config.features.network_proxy, profile or config.default_permissions
    tables = [proxy] if isinstance(proxy, NetworkKeys) and proxy.enabled else []
    filtered = proxy is True or bool(tables)
    own = _network_tables(_lineage(config, profile)[1]) if profile in config.permissions else []
    tables += own
    domains: list[tuple[str, str]] = [entry for table in tables for entry in table.domains.items()]
    filtered = filtered or bool(domains)
    if _network_enabled(own) is False:
        domains = [(host, decision) for host, decision in domains if decision == "deny"]
    private = any(table.allow_local_binding for table in tables)
    may_chain = all(table.allow_upstream_proxy for table in tables)
    if config.requirements:
        required = config.requirements.network_proxy
        domains += [entry for entry in required.entries if entry[1] == "deny"]
        private = private if required.allow_local_binding is None else required.allow_local_binding
        filtered |= required.restricts
        may_chain &= required.allow_upstream_proxy
    return HostKeys(domains, private, filtered, may_chain)


def _lineage(config: Config, profile: str) -> tuple[str | None, dict[str, PermissionProfile]]:
    """The built-in profile that it comes from, if any, and the user's from there down to it."""
    chain: dict[str, PermissionProfile] = {}
    name: str | None = profile
    while name is not None and name not in BUILT_IN_PROFILES:
        if name not in config.permissions:
            raise ConfigError(f"there is no permission profile `{name}`")
        if name in chain:
            raise ConfigError(f"the permission profile `{name}` extends itself")
        chain[name] = _checked(PermissionProfile, config.permissions[name], [name])
        name = chain[name].extends
    return name, dict(reversed(chain.items()))


def _network_tables(chain: dict[str, PermissionProfile]) -> list[NetworkKeys]:
    for name, keys in chain.items():
        for key, value in keys.network.items():
            is_known = key in NetworkKeys.model_fields or key in _WITHOUT_EFFECT
            if not is_known and (key, value) != ("mode", "full"):
                reason = "its proxy sees only which host a command connects to"
                raise refusal(["permissions", name, "network", key], reason)
    return [_checked(NetworkKeys, x.network, [name, "network"]) for name, x in chain.items()]


def _network_enabled(tables: list[NetworkKeys]) -> bool | None:
    """What the last of them to mention it says."""
    return next((x.enabled for x in reversed(tables) if "enabled" in x.model_fields_set), None)


def _check_unconfined(chain: dict[str, PermissionProfile]) -> None:
    for name, keys in chain.items():
        if keys.filesystem or keys.network.get("enabled") is False:
            key = ["permissions", name, "filesystem" if keys.filesystem else "network"]
            raise refusal(key, "the profile extends one that has no sandbox")
    _network_tables(chain)


def _checked(kind: type[Keys], table: object, key: list[str]) -> Keys:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise refusal(["permissions", *key], explain(error)) from None
