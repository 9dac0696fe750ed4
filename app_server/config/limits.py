"""Holds a thread's settings to what config and an administrator's requirements allow.

A setting that is not allowed gives way to one that is, with a warning, so that a thread still
opens. A request to change an open thread to such a setting is refused instead.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from app_server.config.layers import ConfigError
from app_server.config.permissions import (
    BUILT_IN_PROFILES,
    Permissions,
    permissions_for,
    restrictions_of,
)
from app_server.config.schema import Config
from app_server.settings import PathRule, Settings
from protocol.policy import ApprovalPolicy, ReadOnly, SandboxPolicy, WorkspaceWrite

if TYPE_CHECKING:
    from app_server.config.requirements import Requirements

_MODES = {
    "readOnly": "read-only",
    "workspaceWrite": "workspace-write",
    "dangerFullAccess": "danger-full-access",
    "externalSandbox": "external-sandbox",
}


def within_limits(settings: Settings, config: Config) -> Settings:
    """The same object, if nothing has to give way."""
    features, changes = config.features, dict[str, Any]()
    is_fast, is_ultrafast = (
        settings.service_tier in ("fast", "priority"),
        settings.service_tier == "ultrafast",
    )
    if (is_fast and not features.fast_mode) or (is_ultrafast and not features.ultrafast_mode):
        changes["service_tier"] = None
    if settings.reviewer != "user" and not features.guardian_approval:
        changes["reviewer"] = "user"
    if lacking := _lacking_restrictions(settings, config):
        rules = [*settings.path_limits.rules, *lacking]
        changes["path_limits"] = settings.path_limits.model_copy(update={"rules": rules})
    settings = settings.model_copy(update=changes) if changes else settings
    return _as_required(settings, config, config.requirements) if config.requirements else settings


def _lacking_restrictions(settings: Settings, config: Config) -> list[PathRule]:
    """Its profile may have gained some. With no profile, a thread still obeys the default one's."""
    profile, held = settings.permission_profile or config.default_permissions, settings.path_limits
    is_confined = isinstance(settings.sandbox, ReadOnly | WorkspaceWrite)
    if not (is_confined and profile and profile in config.permissions):
        return []
    wanted = restrictions_of(config, profile, settings.cwd)
    # A `read` entry could open a part of what an earlier profile has hidden.
    hides_more = any(rule.mode == "hidden" and rule not in wanted for rule in held.rules)
    return [x for x in wanted if x not in held.rules and (x.mode == "hidden" or not hides_more)]


def refuse_if_not_allowed(before: Settings, after: Settings, config: Config) -> None:
    if required := config.requirements:
        earlier = _objections(before, required)
        for name, key in _objections(after, required).items():
            if name not in earlier or getattr(before, name) != getattr(after, name):
                raise _refusal(f"That {name.replace('_', ' ')}", key)


def check_permissions(config: Config, permissions: Permissions) -> None:
    required, (policy, profile, _) = config.requirements, permissions
    if required and (key := _objection_to_sandbox(policy, profile, required)):
        raise _refusal("That sandbox", key)


def allowed_approval(config: Config, wanted: ApprovalPolicy) -> ApprovalPolicy:
    allowed = config.requirements and config.requirements.allowed_approval_policies
    return allowed[0] if allowed and wanted not in allowed else wanted


def allowed_permissions(config: Config, wanted: Permissions, cwd: Path) -> Permissions:
    """These if they are allowed, or else the administrator's default, or else the narrowest."""
    if (required := config.requirements) is None:
        return wanted
    if (name := wanted.permission_profile) and name in (required.permissions.model_extra or {}):
        # A stored thread may have it from before the administrator defined or changed it.
        wanted = _no_wider(permissions_for(config, name, cwd), wanted)
    if not (key := _objection_to_sandbox(wanted.sandbox, wanted.permission_profile, required)):
        return wanted
    listed = (name for name, on in (required.allowed_permission_profiles or {}).items() if on)
    for name in filter(None, [required.default_permissions, ":read-only", ":workspace", *listed]):
        other = _no_wider(permissions_for(config, name, cwd), wanted)
        if not _objection_to_sandbox(other.sandbox, name, required):
            return other
    raise _refusal("Every sandbox", key)


def _no_wider(other: Permissions, wanted: Permissions) -> Permissions:
    """What was to be read-only, such as a review, stays so, and what it denied stays denied."""
    policy, profile, limits = other
    if isinstance(wanted.sandbox, ReadOnly) and not isinstance(policy, ReadOnly):
        policy = ReadOnly()
    denied = (x for x in wanted.path_limits.rules if x.mode == "hidden" and x not in limits.rules)
    rules = [*limits.rules, *denied]
    return Permissions(policy, profile, limits.model_copy(update={"rules": rules}))


def _as_required(settings: Settings, config: Config, required: "Requirements") -> Settings:
    from app_server.config.managed import overruled

    objections = _objections(settings, required)
    if "provider" in objections:
        raise _refusal(f"The provider `{settings.provider}`", objections["provider"])
    wanted = Permissions(settings.sandbox, settings.permission_profile, settings.path_limits)
    changes = allowed_permissions(config, wanted, settings.cwd)._asdict()
    changes["approval_policy"] = allowed_approval(config, settings.approval_policy)
    if "reviewer" in objections and required.allowed_approvals_reviewers:
        changes["reviewer"] = required.allowed_approvals_reviewers[0]
    shown = changes | {"sandbox": changes["permission_profile"]}
    warnings = [
        overruled(key, shown[name] if isinstance(shown[name], str) else "granular")
        for name, key in objections.items()
    ]
    return settings.model_copy(update=changes | {"warnings": (*settings.warnings, *warnings)})


def _objections(settings: Settings, required: "Requirements") -> dict[str, str]:
    """For each setting that is not allowed, the requirement that says so."""
    found = {}
    policies, reviewers = required.allowed_approval_policies, required.allowed_approvals_reviewers
    if policies and settings.approval_policy not in policies:
        found["approval_policy"] = "allowed_approval_policies"
    # The judge has two names.
    if reviewers and (settings.reviewer == "user") not in [x == "user" for x in reviewers]:
        found["reviewer"] = "allowed_approvals_reviewers"
    if key := _objection_to_sandbox(settings.sandbox, settings.permission_profile, required):
        found["sandbox"] = key
    if required.model_provider not in (None, settings.provider):
        found["provider"] = "model_provider"
    return found


def _objection_to_sandbox(
    policy: SandboxPolicy, profile: str | None, required: "Requirements"
) -> str | None:
    mode = _MODES[policy.type]
    if required.needs_sandbox and mode not in ("read-only", "workspace-write"):
        return "network_proxy" if required.network_proxy.restricts else "deny_read"
    if isinstance(policy, WorkspaceWrite) and Path("/") in map(Path, policy.writable_roots):
        mode = "danger-full-access"
    if required.allowed_sandbox_modes and mode not in (
        "read-only",
        *required.allowed_sandbox_modes,
    ):
        return "allowed_sandbox_modes"
    same = (name for name, (built_in, _) in BUILT_IN_PROFILES.items() if built_in == policy)
    profiles = required.allowed_permission_profiles
    if profiles is not None and not profiles.get(profile or next(same, "")):
        return "allowed_permission_profiles"
    return None


def _refusal(subject: str, key: str) -> ConfigError:
    from app_server.config.managed import not_allowed

    return ConfigError(f"{subject} is refused. {not_allowed(key)}")
