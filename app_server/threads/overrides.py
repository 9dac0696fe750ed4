"""Choosing a thread's settings: a request's own beat the thread's, which beat the config's."""

import os
from pathlib import Path
from typing import Any

from app_server.config.load import load_config, load_layers
from app_server.config.permissions import default_policies, policy_for_mode, policy_for_profile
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
        own = loaded.layers[-1].values.get("features", {})
        before = stored.disabled_features if stored else []
        values["disabled_features"] = [
            name for name in Features.model_fields if not own.get(name, name not in before)
        ]
    policy = policy_for_mode(config, params.sandbox) if params.sandbox else None
    values |= {"cwd": cwd, "config": layer} | _shared(params, policy, config, cwd)
    values |= _given(
        provider=params.model_provider,
        base_instructions=params.base_instructions,
        developer_instructions=params.developer_instructions,
    )
    if stored is None or values["provider"] != stored.provider or not values["model"]:
        # A stored model's name means nothing to another provider.
        model = params.model or (config.model if "model" in named else None)
        chosen = await server.models.choose_model(config, values["provider"], model)
        values["provider"], values["model"] = chosen
    return _kept_in_worktree(Settings(**values))


def with_turn_overrides(
    server: ServerServices, settings: Settings, params: TurnOverrides
) -> Settings:
    cwd = _next_cwd(settings.cwd, settings.cwd, _given_cwd(params))
    config = load_config(server, cwd, settings.config)
    values = {"cwd": cwd} | _shared(params, params.sandbox_policy, config, cwd)
    values |= _given(effort=params.effort, summary=params.summary)
    if mode := params.collaboration_mode:
        values |= {"mode": mode.mode, "mode_instructions": mode.settings.developer_instructions}
        values |= _given(model=mode.settings.model or None, effort=mode.settings.reasoning_effort)
    return _kept_in_worktree(settings.model_copy(update=values))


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
    return settings.model_copy(update={"provider": provider.id, "model": model})


def within(place: Place, settings: Settings, leaving: Place | None = None) -> Settings:
    """Each folder of the checkout, or of a worktree that it is `leaving`, becomes this one's."""

    def moved(path: str | Path) -> str:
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
    approval_policy, sandbox, profile = default_policies(config, cwd)
    return {
        "provider": config.model_provider,
        "model": config.model,
        "effort": config.model_reasoning_effort,
        "summary": config.model_reasoning_summary,
        "service_tier": config.service_tier,
        "approval_policy": approval_policy,
        "reviewer": config.approvals_reviewer,
        "sandbox": sandbox,
        "permission_profile": profile,
    }


def _with_options(sandbox: SandboxPolicy, config: Config, named: set[str]) -> dict[str, Any]:
    """`sandbox_workspace_write` changes a thread that is in that mode, and never chooses it."""
    if "sandbox_workspace_write" not in named or sandbox.type != "workspaceWrite":
        return {}
    return {"sandbox": policy_for_mode(config, "workspace-write"), "permission_profile": None}


def _shared(
    params: ThreadOverrides | TurnOverrides, policy: SandboxPolicy | None, config: Config, cwd: Path
) -> dict[str, Any]:
    """The overrides that threads and turns have in common."""
    values = _given(
        model=params.model or None,
        service_tier=params.service_tier,
        approval_policy=params.approval_policy,
        reviewer=params.approvals_reviewer,
        workspace_roots=params.runtime_workspace_roots,
    )
    if params.environments is not None:
        values["has_environment"] = bool(params.environments)
    if params.permissions:
        if policy:
            raise RpcError("`permissions` cannot be combined with a sandbox")
        policy = policy_for_profile(config, params.permissions, cwd)
    if policy:
        values |= {"sandbox": policy, "permission_profile": params.permissions}
    return values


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
