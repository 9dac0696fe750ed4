"""What the agent may do, and when it must ask."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocol.base import AbsolutePath, Wire


class GranularRules(Wire):
    """Which kinds of request may be put to the user. The rest are refused."""

    model_config = ConfigDict(alias_generator=None)

    sandbox_approval: bool
    rules: bool
    mcp_elicitations: bool
    request_permissions: bool = False
    skill_approval: bool = False


class GranularApproval(Wire):
    granular: GranularRules


ApprovalPolicy = Literal["untrusted", "on-request", "never"] | GranularApproval
ApprovalsReviewer = Literal["user", "auto_review", "guardian_subagent"]
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]


class ReadOnly(Wire):
    type: Literal["readOnly"] = "readOnly"
    network_access: bool = False


class WorkspaceWrite(Wire):
    type: Literal["workspaceWrite"] = "workspaceWrite"
    writable_roots: list[AbsolutePath] = []
    network_access: bool = False
    exclude_tmpdir_env_var: bool = False
    exclude_slash_tmp: bool = False


class DangerFullAccess(Wire):
    type: Literal["dangerFullAccess"] = "dangerFullAccess"


class ExternalSandbox(Wire):
    """The client vouches that the server itself is confined."""

    type: Literal["externalSandbox"] = "externalSandbox"
    network_access: Literal["restricted", "enabled"] = "restricted"


SandboxPolicy = Annotated[
    ReadOnly | WorkspaceWrite | DangerFullAccess | ExternalSandbox, Field(discriminator="type")
]


class ActivePermissionProfile(Wire):
    id: str
    extends: str | None = None


ReasoningSummary = Literal["auto", "concise", "detailed", "none"]
ModeKind = Literal["default", "plan"]


class ModeSettings(Wire):
    model_config = ConfigDict(alias_generator=None)

    model: str
    reasoning_effort: str | None = None
    developer_instructions: str | None = None


class CollaborationMode(Wire):
    mode: ModeKind
    settings: ModeSettings
