"""The lists that clients build menus from. A feature that we lack has an empty one."""

from pathlib import Path
from typing import Any

from app_server.config.limits import check_permissions
from app_server.config.load import ConfigError, load_config
from app_server.config.permissions import BUILT_IN_PROFILES, permissions_for
from app_server.config.schema import Config
from app_server.handlers.config import folder_of
from app_server.handlers.request import Request, Route
from protocol import capabilities as wire
from protocol.errors import RpcError


async def permission_profile_list(
    request: Request, params: wire.PermissionProfileListParams
) -> wire.PermissionProfileListResponse:
    cwd = folder_of(params.cwd or ".")
    config = load_config(request.server, cwd)
    names = list(BUILT_IN_PROFILES | config.permissions)
    if params.cursor is not None and params.cursor not in names:
        raise RpcError(f"invalid cursor: {params.cursor}")
    start = names.index(params.cursor) if params.cursor else 0
    end = start + (params.limit or len(names))
    return wire.PermissionProfileListResponse(
        data=[_summary(config, name, cwd) for name in names[start:end]],
        next_cursor=names[end] if end < len(names) else None,
    )


async def collaboration_mode_list(
    request: Request, params: wire.CollaborationModeListParams
) -> wire.CollaborationModeListResponse:
    return wire.CollaborationModeListResponse(
        data=[
            wire.CollaborationModeMask(name="Plan", mode="plan"),
            wire.CollaborationModeMask(name="Default", mode="default"),
        ]
    )


async def app_list(request: Request, params: wire.AppsListParams) -> wire.AppsListResponse:
    return wire.AppsListResponse()


async def app_installed(
    request: Request, params: wire.AppsInstalledParams
) -> wire.AppsInstalledResponse:
    return wire.AppsInstalledResponse()


async def plugin_list(request: Request, params: wire.PluginListParams) -> wire.PluginListResponse:
    return wire.PluginListResponse()


async def plugin_installed(
    request: Request, params: wire.PluginInstalledParams
) -> wire.PluginInstalledResponse:
    return wire.PluginInstalledResponse()


async def experimental_feature_list(
    request: Request, params: wire.ExperimentalFeatureListParams
) -> wire.ExperimentalFeatureListResponse:
    return wire.ExperimentalFeatureListResponse()


def _summary(config: Config, name: str, cwd: Path) -> wire.PermissionProfileSummary:
    if name in BUILT_IN_PROFILES:
        description = BUILT_IN_PROFILES[name][1]
    else:
        description = str(config.permissions[name].get("description", ""))
    try:
        check_permissions(config, permissions_for(config, name, cwd))
    except ConfigError as error:
        return wire.PermissionProfileSummary(id=name, description=error.message, allowed=False)
    return wire.PermissionProfileSummary(id=name, description=description or None, allowed=True)


ROUTES: list[Route[Any]] = [
    Route("app/list", wire.AppsListParams, app_list),
    Route("app/installed", wire.AppsInstalledParams, app_installed),
    Route("plugin/list", wire.PluginListParams, plugin_list),
    Route("plugin/installed", wire.PluginInstalledParams, plugin_installed),
    Route("permissionProfile/list", wire.PermissionProfileListParams, permission_profile_list),
    Route("collaborationMode/list", wire.CollaborationModeListParams, collaboration_mode_list),
    Route(
        "experimentalFeature/list", wire.ExperimentalFeatureListParams, experimental_feature_list
    ),
]
