"""From config to policies: sandbox modes, permission profiles, and the defaults that trust gives.

A profile that says more than a sandbox policy can hold is refused by name, never approximated.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from app_server.config.keys import join_key
from app_server.config.layers import ConfigError
from app_server.config.sandbox import NetworkKeys
from app_server.config.schema import Config
from app_server.config.trust import project_trust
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


def default_policies(config: Config, cwd: Path) -> tuple[ApprovalPolicy, SandboxPolicy, str | None]:
    """For a thread whose client chose none. The last member is the profile's id, if one is used."""
    trust = project_trust(config, cwd)
    approval = config.approval_policy or ("untrusted" if trust == "untrusted" else "on-request")
    if config.sandbox_mode:
        return approval, policy_for_mode(config, config.sandbox_mode), None
    if profile := config.default_permissions:
        return approval, policy_for_profile(config, profile, cwd), profile
    if trust != "trusted":
        return approval, ReadOnly(), ":read-only"
    policy = policy_for_mode(config, "workspace-write")
    return approval, policy, ":workspace" if policy == WorkspaceWrite() else None


def policy_for_mode(config: Config, mode: SandboxMode) -> SandboxPolicy:
    if mode == "workspace-write":
        return WorkspaceWrite(**config.sandbox_workspace_write.model_dump(mode="json"))
    return ReadOnly() if mode == "read-only" else DangerFullAccess()


def policy_for_profile(config: Config, profile: str, cwd: Path) -> SandboxPolicy:
    base, chain = _lineage(config, profile)
    policy = BUILT_IN_PROFILES[base][0]
    for name in chain:
        for key, value in config.permissions[name].items():
            if key not in ("extends", "description"):
                policy = _extend(policy, [name, key], value, cwd)
    return policy


class HostKeys(NamedTuple):
    domains: Sequence[tuple[str, str]]  # Patterns, each with "allow" or "deny".
    names_may_be_private: bool
    filtered: bool  # Whether even a policy with the network on goes through the proxy.


def host_keys(config: Config, profile: str | None) -> HostKeys:
    """A thread whose client chose a sandbox and no profile still obeys the default one's hosts."""
    proxy, profile = config.features.network_proxy, profile or config.default_permissions
    tables = [proxy] if isinstance(proxy, NetworkKeys) and proxy.enabled else []
    filtered = proxy is True or bool(tables)
    for name in _lineage(config, profile)[1] if profile in config.permissions else ():
        try:
            tables.append(NetworkKeys.model_validate(config.permissions[name].get("network", {})))
        except ValidationError as error:
            raise _refusal([name, "network"], explain(error)) from None
    domains = [entry for table in tables for entry in table.domains.items()]
    return HostKeys(domains, any(x.allow_local_binding for x in tables), filtered or bool(domains))


def _lineage(config: Config, profile: str) -> tuple[str, list[str]]:
    """The built-in profile that it comes from, and the user's from there down to it."""
    chain: list[str] = []
    while profile not in BUILT_IN_PROFILES:
        if profile not in config.permissions:
            raise ConfigError(f"there is no permission profile `{profile}`")
        if profile in chain:
            raise ConfigError(f"the permission profile `{profile}` extends itself")
        chain.append(profile)
        parent = config.permissions[profile].get("extends")
        if not isinstance(parent, str):
            raise _refusal([profile], "with no `extends` it limits what can be read")
        profile = parent
    return profile, chain[::-1]


def _extend(policy: SandboxPolicy, key: list[str], table: Any, cwd: Path) -> SandboxPolicy:
    if not isinstance(table, dict):
        raise _refusal(key, "it is not a table")
    for entry, value in table.items():
        match key[1], entry, value, policy:
            case "network", "enabled", bool(), ReadOnly() | WorkspaceWrite():
                policy = policy.model_copy(update={"network_access": value})
            case "network", "domains", dict(), _ if all(
                x in ("allow", "deny") for x in value.values()
            ):
                pass  # The proxy enforces these two.
            case ("network", "allow_local_binding", bool(), _) | ("network", "mode", "full", _):
                pass
            case ("workspace_roots", _, True, WorkspaceWrite() as base) | (
                "filesystem",
                _,
                "write",
                WorkspaceWrite() as base,
            ) if not entry.startswith(":") and "*" not in entry:
                root = os.path.normpath(cwd / os.path.expanduser(entry))
                policy = base.model_copy(update={"writable_roots": [*base.writable_roots, root]})
            case _:
                raise _refusal(
                    [*key, entry],
                    "a profile can only add writable folders, set the network and list hosts",
                )
    return policy


def _refusal(key: list[str], reason: str) -> ConfigError:
    return ConfigError(f"Treadle cannot enforce `{join_key(['permissions', *key])}`: {reason}")
