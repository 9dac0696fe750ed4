"""Lists of what the server offers, from which clients build their menus."""

from typing import Annotated, Any

from pydantic import Field

from protocol.base import Wire
from protocol.policy import ModeKind


class PageRequest(Wire):
    cursor: str | None = None
    limit: Annotated[int, Field(ge=0)] | None = None


class PermissionProfileSummary(Wire):
    """A configured profile that Treadle cannot enforce is listed, but not `allowed`."""

    id: str
    description: str | None = None
    allowed: bool


class PermissionProfileListParams(PageRequest):
    cwd: str | None = None


class PermissionProfileListResponse(Wire):
    data: list[PermissionProfileSummary]
    next_cursor: str | None = None


class CollaborationModeMask(Wire):
    """A null member leaves the thread's setting as it is."""

    name: str
    mode: ModeKind
    model: str | None = None
    reasoning_effort: Annotated[str | None, Field(alias="reasoning_effort")] = None


class CollaborationModeListParams(Wire):
    pass


class CollaborationModeListResponse(Wire):
    data: list[CollaborationModeMask]


class AppsListParams(Wire):
    pass


class AppsListResponse(Wire):
    """Always empty, as are the next three: Treadle has no apps or plugins."""

    data: list[Any] = []
    next_cursor: str | None = None


class AppsInstalledParams(Wire):
    pass


class AppsInstalledResponse(Wire):
    apps: list[Any] = []


class PluginInstalledParams(Wire):
    pass


class PluginInstalledResponse(Wire):
    marketplaces: list[Any] = []
    marketplace_load_errors: list[Any] = []


class PluginListParams(Wire):
    pass


class PluginListResponse(PluginInstalledResponse):
    featured_plugin_ids: list[str] = []


class ExperimentalFeatureListParams(Wire):
    pass


class ExperimentalFeatureListResponse(Wire):
    """Always empty: Treadle has no feature flags."""

    data: list[Any] = []
    next_cursor: str | None = None
