"""A thread's settings: what config, the client's overrides and earlier turns have chosen."""

from pathlib import Path
from typing import Annotated, Any, Literal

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

PathMode = Literal["write", "read", "hidden"]


class PathRule(Wire):
    base: str | None  # An absolute folder, or None for each of the workspace's roots.
    path: str  # Relative to it. For a hidden one, it may be a glob.
    mode: PathMode


class PathLimits(Wire):
    """What a permission profile says of files that a sandbox policy has no words for."""

    writes_workspace: bool = True
    rules: list[PathRule] = []

    @property
    def denies(self) -> bool:
        """Whether it names something to hide. `:minimal` hides `/`, but only as a start."""
        return any(x.mode == "hidden" and (x.base, x.path) != ("/", ".") for x in self.rules)

    def restrictions(self) -> "PathLimits":
        """What still holds when a client puts a plain sandbox policy in the profile's place."""
        return PathLimits(rules=[rule for rule in self.rules if rule.mode != "write"])


def is_glob(path: str) -> bool:
    return any(character in path for character in "*?[{")


class Settings(Wire):
    """Stored with the thread, so that resume and fork keep it."""

    model_config = ConfigDict(frozen=True)

    cwd: Path
    workspace_roots: list[str] = []  # Besides `cwd`.
    cwd_is_root: bool = True  # False once a client has listed the roots and left `cwd` out.
    provider: str
    model: str
    effort: str | None = None
    summary: ReasoningSummary | None = None
    service_tier: str | None = None
    approval_policy: ApprovalPolicy
    reviewer: ApprovalsReviewer = "user"
    sandbox: SandboxPolicy
    permission_profile: str | None = None
    path_limits: PathLimits = Field(default_factory=PathLimits)
    mode: ModeKind = "default"
    mode_instructions: str | None = None
    base_instructions: str | None = None
    developer_instructions: str | None = None
    dynamic_tools: list[DynamicToolSpec] = []
    has_environment: bool = True  # False after `environments: []`: no tool reaches this machine.
    disabled_features: list[str] = []  # Those that the thread's own config layer turned off.
    # The thread's own config layer. It is never stored, because it may hold keys.
    config: Annotated[dict[str, Any], Field(exclude=True)] = {}
    # Which of the settings that were asked for have been overruled. The next turn tells the user.
    warnings: Annotated[tuple[str, ...], Field(exclude=True)] = ()

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([*[str(self.cwd)] * self.cwd_is_root, *self.workspace_roots]))
