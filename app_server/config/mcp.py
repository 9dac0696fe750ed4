"""The `[mcp_servers.NAME]` tables.

A table that names no way to reach its server is valid here. It fails that server alone, when it
starts, so that one unfinished entry never stops a thread.
"""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat

from app_server.config.section import OR_PLACEHOLDER, Section

ApprovalMode = Literal["auto", "writes", "prompt", "approve"]


class McpToolSettings(Section):
    approval_mode: ApprovalMode | None = None


class NamedVariable(Section):
    name: str


class OAuthClient(Section):
    """A client that was registered by hand, for an issuer that takes no registrations."""

    client_id: str | None = None
    client_secret: str | None = None


class McpAddress(Section):
    """How a server is reached."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    env_vars: list[str | NamedVariable] = []
    cwd: Path | None = None

    url: str | None = None
    bearer_token_env_var: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    scopes: list[str] | None = None
    oauth_resource: str | None = None
    oauth: OAuthClient = Field(default_factory=OAuthClient)

    startup_timeout_sec: Annotated[PositiveFloat | None, OR_PLACEHOLDER] = None
    startup_timeout_ms: Annotated[PositiveFloat, OR_PLACEHOLDER] = 30_000

    @property
    def startup_timeout(self) -> float:
        return self.startup_timeout_sec or self.startup_timeout_ms / 1000


class McpLaunch(McpAddress):
    """A server as one thread reaches it. Threads that agree on all of this share a connection."""

    folder: Path | None = None  # For a program, where it works: its `cwd`, or else the thread's.


class McpServerSettings(McpAddress):
    enabled: bool = True
    required: bool = False
    environment_id: str = "local"  # One that is meant for another machine must not run on this.
    omit_tools_from: frozenset[str] = frozenset()
    tool_timeout_sec: Annotated[PositiveFloat, OR_PLACEHOLDER] = 300
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    supports_parallel_tool_calls: bool = False
    default_tools_approval_mode: ApprovalMode = "auto"
    tools: dict[str, McpToolSettings] = {}

    def launch(self, cwd: Path) -> McpLaunch:
        """A program runs in the thread's folder, or relative to it; a URL is the same anywhere."""
        fields = {name: getattr(self, name) for name in McpAddress.model_fields}
        folder = cwd / os.path.expanduser(self.cwd or ".") if self.command else None
        fields["cwd"] = self.cwd and folder
        return McpLaunch(**fields, folder=folder)

    def allows(self, tool: str) -> bool:
        listed = self.enabled_tools is None or tool in self.enabled_tools
        # We choose between these two ways to offer a tool, so only omitting both takes it away.
        is_offered = not self.omit_tools_from >= {"direct", "deferred"}
        return listed and is_offered and tool not in self.disabled_tools

    def approval_mode(self, tool: str) -> ApprovalMode:
        own = self.tools.get(tool)
        return (own and own.approval_mode) or self.default_tools_approval_mode


class McpKeys(Section):
    mcp_servers: dict[str, McpServerSettings] = {}
    mcp_oauth_callback_port: Annotated[int, Field(ge=0, le=65535)] = 0

    def without_mcp_server(self, name: str) -> Self:
        off = self.mcp_servers[name].model_copy(update={"enabled": False})
        return self.model_copy(update={"mcp_servers": self.mcp_servers | {name: off}})
