"""Choosing a thread's settings: a request's own beat the thread's, which beat the config's."""

import os
from pathlib import Path
from typing import Any

from app_server.config.limits import refuse_if_not_allowed, within_limits
from app_server.config.load import load_config, load_layers
from app_server.config.permissions import (
    BUILT_IN_PROFILES,
    Permissions,
    default_approval,
    default_permissions,
    permissions_for,
    policy_for_mode,
)
from app_server.config.schema import Config, Features
from app_server.config.worktrees import Place, place_of
from app_server.model.providers import find_provider, lacks_credential
from app_server.services.server import ServerServices
from app_server.settings import Settings
from protocol.errors import RpcError
from protocol.policy import SandboxPolicy, WorkspaceWrite
from protocol.threads import ThreadOverrides
from protocol.turns import TurnOverrides

# The config keys that each setting comes from. A request's `config` overrides a stored setting
# only where it has one of these.
_CONFIG_KEYS = {
    "provider": ["model_provider"],
    "model": ["model"],
    "effort": ["model_reasoning_effort"],
    "summary": ["model_reasoning_summary"],
    "service_tier": ["service_tier"],
    "approval_policy": ["approval_policy"],
    "reviewer": ["approvals_reviewer"],
    "sandbox": ["sandbox_mode", "default_permissions"],
    "permission_profile": ["sandbox_mode", "default_permissions"],
    "path_limits": ["sandbox_mode", "default_permissions"],
}


async def with_thread_overrides(
    server: ServerServices, stored: Settings | None, params: ThreadOverrides
) -> Settings:
    """The settings for a new thread, or for one that is resumed or forked from `stored`."""
    given = _given_cwd(params)
    cwd = _next_cwd(stored.cwd, Path(), given) if stored else _folder(Path(), given or ".")
    layer = params.config or (stored.config if stored else {})
    loaded = load_layers(server, cwd, layer)
    config = loaded.config
    values = _configured(config, cwd)
    named = {key.partition(".")[0] for key in params.config or ()}
    if stored:
        renewed = {k: v for k, v in values.items() if named & {"profile", *_CONFIG_KEYS[k]}}
        values = dict(stored) | _with_options(stored.sandbox, config, named) | renewed
    if "developer_instructions" in named:
        values["developer_instructions"] = config.developer_instructions
    if "features" in named:  # The layer is not stored, but a restriction must outlast it.
        own = next(x for x in loaded.layers if x.kind == "thread").values.get("features", {})
        before = stored.disabled_features if stored else []
        values["disabled_features"] = [
            name for name in Features.model_fields if not own.get(name, name not in before)
        ]
    policy = policy_for_mode(config, params.sandbox) if params.sandbox else None
    values |= {"cwd": cwd, "config": layer, "warnings": ()} | _shared(params, cwd)
    values |= _permissions(values, params.permissions, policy, config, cwd)
    values |= _given(
        provider=params.model_provider,
        base_instructions=params.base_instructions,
        developer_instructions=params.developer_instructions,
    )
    values |= _given(provider=config.requirements and config.requirements.model_provider)
    if stored is None or values["provider"] != stored.provider or not values["model"]:
        # A stored model's name means nothing to another provider.
        model = params.model or (config.model if "model" in named else None)
        chosen = await server.models.choose_model(config, values["provider"], model)
        values["provider"], values["model"] = chosen
    return within_limits(_kept_in_worktree(Settings(**values)), config)


def with_turn_overrides(
    server: ServerServices, settings: Settings, params: TurnOverrides
) -> Settings:
    cwd = _next_cwd(settings.cwd, settings.cwd, _given_cwd(params))
    config = load_config(server, cwd, settings.config)
    values = {"cwd": cwd} | _shared(params, cwd)
    values |= _permissions(dict(settings), params.permissions, params.sandbox_policy, config, cwd)
    values |= _given(effort=params.effort, summary=params.summary)
    if mode := params.collaboration_mode:
        values |= {"mode": mode.mode, "mode_instructions": mode.settings.developer_instructions}
        values |= _given(model=mode.settings.model or None, effort=mode.settings.reasoning_effort)
    changed = _kept_in_worktree(settings.model_copy(update=values))
    refuse_if_not_allowed(settings, changed, config)
    return within_limits(changed, config)


async def with_provider(
    server: ServerServices, settings: Settings, name: str, model: str | None
) -> Settings:
    """The settings of a thread that moves to another provider, which must have what it needs."""
    config = load_config(server, settings.cwd, settings.config)
    provider = find_provider(config, name)
    if lacks_credential(provider, server.home):
        raise RpcError(f"{provider.name} needs a key. Save one, or run `treadle login {name}`.")
    model = model or (settings.model if provider.id == settings.provider else None)
    if not model or provider.local:
        model = await server.models.usual_model(config, provider)
    return within_limits(
        settings.model_copy(update={"provider": provider.id, "model": model}), config
    )


def within(place: Place, settings: Settings, leaving: Place | None = None) -> Settings:
    """Each folder of the checkout, or of a worktree that it is `leaving`, becomes this one's."""

    def moved(path: str | Path) -> str:
        if ".git" in Path(path).parts:  # The worktree's own is a pointer, which must stay true.
            return str(path)
        if leaving and Path(path).is_relative_to(leaving.root):
            return str(place.root / Path(path).relative_to(leaving.root))
        return str(place.counterpart(path) or path)

    sandbox = settings.sandbox
    if isinstance(sandbox, WorkspaceWrite):
        sandbox = sandbox.model_copy(
            update={"writable_roots": [*map(moved, sandbox.writable_roots)]}
        )
    roots, cwd = list(map(moved, settings.workspace_roots)), Path(moved(settings.cwd))
    return settings.model_copy(update={"cwd": cwd, "workspace_roots": roots, "sandbox": sandbox})


def _kept_in_worktree(settings: Settings) -> Settings:
    return within(place, settings) if (place := place_of(settings.cwd)) else settings


def _next_cwd(cwd: Path, base: Path, given: str | None) -> Path:
    """Many clients name the project's folder with every request, which must not end a worktree."""
    if not given:
        return cwd
    if (place := place_of(cwd)) is None:
        return _folder(base, given)
    if (inside := place.counterpart(base / given)) is None:
        raise RpcError(f"invalid cwd: the thread works in a worktree of {place.shown}, not {given}")
    return cwd if inside == cwd else _folder(inside, ".")


def _configured(config: Config, cwd: Path) -> dict[str, Any]:
    return default_permissions(config, cwd)._asdict() | {
        "provider": config.model_provider,
        "model": config.model,
        "effort": config.model_reasoning_effort,
        "summary": config.model_reasoning_summary,
        "service_tier": config.service_tier,
        "approval_policy": default_approval(config, cwd),
        "reviewer": config.approvals_reviewer,
    }


def _with_options(sandbox: SandboxPolicy, config: Config, named: set[str]) -> dict[str, Any]:
    """`sandbox_workspace_write` changes a thread that is in that mode, and never chooses it."""
    if "sandbox_workspace_write" not in named or sandbox.type != "workspaceWrite":
        return {}
    return {"sandbox": policy_for_mode(config, "workspace-write"), "permission_profile": None}


def _shared(params: ThreadOverrides | TurnOverrides, cwd: Path) -> dict[str, Any]:
    """The overrides that threads and turns have in common."""
    values = _given(
        model=params.model or None,
        service_tier=params.service_tier,
        approval_policy=params.approval_policy,
        reviewer=params.approvals_reviewer,
    )
    roots = params.runtime_workspace_roots
    if params.environments and params.environments[0].runtime_workspace_roots is not None:
        roots = params.environments[0].runtime_workspace_roots
    if roots is not None:
        place, real = place_of(cwd), Path(os.path.realpath(cwd))
        own = [(place and place.counterpart(root)) or os.path.realpath(root) for root in roots]
        values["workspace_roots"] = [root for root in roots if Path(root) != cwd]
        values["cwd_is_root"] = any(map(real.is_relative_to, own))
    if params.environments is not None:
        values["has_environment"] = bool(params.environments)
    return values


def _permissions(
    before: dict[str, Any],
    profile: str | None,
    policy: SandboxPolicy | None,
    config: Config,
    cwd: Path,
) -> dict[str, Any]:
    """What changes in the settings `before` if a request names a profile or a sandbox policy."""
    if profile and policy:
        raise RpcError("`permissions` cannot be combined with a sandbox")
    if profile:
        return permissions_for(config, profile, cwd)._asdict()
    # Many clients send back at each turn the policy that they were shown, which chooses nothing.
    is_custom = before["permission_profile"] not in (None, *BUILT_IN_PROFILES)
    if policy is None or (is_custom and policy == before["sandbox"]):
        return {}
    return Permissions(policy, None, before["path_limits"].restrictions())._asdict()


def _given_cwd(params: ThreadOverrides | TurnOverrides) -> str | None:
    environments = params.environments or []
    for environment in environments:
        if environment.environment_id != "local":
            name = environment.environment_id[:100]
            raise RpcError(f"unknown environment `{name}`: Treadle has only `local`")
    return environments[0].cwd if environments else params.cwd


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _folder(base: Path, given: str) -> Path:
    path = os.path.abspath(base / given)
    if not os.path.isdir(path):
        raise RpcError(f"invalid cwd: {path} is not a folder")
    return Path(path)
