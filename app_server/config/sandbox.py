"""The keys that say what commands may touch and which variables they inherit."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from app_server.config.section import Section


class WorkspaceWriteKeys(Section):
    writable_roots: list[Path] = Field(default_factory=list)
    network_access: bool = False
    exclude_tmpdir_env_var: bool = False
    exclude_slash_tmp: bool = False


class NetworkKeys(Section):
    """The table `features.network_proxy`, and a permission profile's `network`."""

    enabled: bool = True
    domains: dict[str, Literal["allow", "deny"]] = Field(default_factory=dict)
    allow_local_binding: bool = False  # Whether an allowed name may lead to a private address.
    allow_upstream_proxy: bool = True  # Whether connections may go on through the user's proxy.


class EnvironmentPolicy(Section):
    """The steps apply in the order of these fields. Patterns are globs that ignore case."""

    inherit: Literal["all", "core", "none"] = "all"
    ignore_default_excludes: bool = False
    exclude: list[str] = Field(default_factory=list)
    set: dict[str, str] = Field(default_factory=dict)
    include_only: list[str] = Field(default_factory=list)
    # The same as `exclude` and `include_only`, in a form that layers can add to.
    filters: dict[str, Literal["exclude", "include"]] = Field(default_factory=dict)

    def filtering(self, action: Literal["exclude", "include"]) -> list[str]:
        return [pattern for pattern, chosen in self.filters.items() if chosen == action]


class SandboxKeys(Section):
    sandbox_workspace_write: WorkspaceWriteKeys = Field(default_factory=WorkspaceWriteKeys)
    shell_environment_policy: EnvironmentPolicy = Field(default_factory=EnvironmentPolicy)
    allow_login_shell: bool = True
    sandbox_host_ports: list[Annotated[int, Field(ge=1, le=65535)]] = Field(default_factory=list)
    sandbox_fallback: Literal["read-only", "weaker"] = "read-only"
    sandbox_cache_max_bytes: PositiveInt = 10 << 30
