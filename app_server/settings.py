"""A thread's settings: what config, the client's overrides and earlier turns have chosen."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from protocol.base import Wire
from protocol.client_tools import DynamicToolSpec
from protocol.policy import (
    ApprovalPolicy,
    ApprovalsReviewer,
    ModeKind,
    ReasoningSummary,
    SandboxPolicy,
)


class Settings(Wire):
    """Stored with the thread, so that resume and fork keep it."""

    model_config = ConfigDict(frozen=True)

    cwd: Path
    workspace_roots: list[str] = []
    provider: str
    model: str
    effort: str | None = None
    summary: ReasoningSummary | None = None
    service_tier: str | None = None
    approval_policy: ApprovalPolicy
    reviewer: ApprovalsReviewer = "user"
    sandbox: SandboxPolicy
    permission_profile: str | None = None
    mode: ModeKind = "default"
    mode_instructions: str | None = None
    base_instructions: str | None = None
    developer_instructions: str | None = None
    dynamic_tools: list[DynamicToolSpec] = []
    has_environment: bool = True  # False after `environments: []`: no tool reaches this machine.
    disabled_features: list[str] = []  # Those that the thread's own config layer turned off.
    # The thread's own config layer. It is never stored, because it may hold keys.
    config: Annotated[dict[str, Any], Field(exclude=True)] = {}
