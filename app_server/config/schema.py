"""The keys of `config.toml` that we use. Others are ignored, but for those in `refusals`."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from app_server.config.agents import AgentKeys, NewerAgentKeys
from app_server.config.editor import EditorKeys
from app_server.config.hooks import HookKeys
from app_server.config.logins import LoginKeys
from app_server.config.mcp import McpKeys
from app_server.config.providers import ProviderKeys
from app_server.config.sandbox import NetworkKeys, SandboxKeys
from app_server.config.section import OR_PLACEHOLDER, PathText, Section
from app_server.config.tools import ToolKeys
from app_server.config.trust import TrustKeys
from app_server.config.worktrees import WorktreeKeys
from protocol.policy import ApprovalPolicy, ApprovalsReviewer, ReasoningSummary, SandboxMode

if TYPE_CHECKING:
    from app_server.config.requirements import Requirements


class SkillSwitch(Section):
    name: str | None = None
    path: Annotated[PathText | None, OR_PLACEHOLDER] = None  # Its folder, or its SKILL.md.
    enabled: bool = True

    @cached_property
    def real_file(self) -> str | None:
        if not self.path:
            return None
        folder = os.path.expanduser(self.path).removesuffix("/SKILL.md")
        return os.path.realpath(f"{folder}/SKILL.md")


class SkillSettings(Section):
    config: list[SkillSwitch] = []
    include_instructions: bool = True  # Whether the model is told which skills there are.


class GoalKeys(Section):
    max_goal_token_budget: PositiveInt | None = None


class Features(Section):
    """The members of `[features]` that take tools away."""

    shell_tool: bool = True
    view_image: bool = True
    multi_agent: bool = True
    goals: bool = True

    def disabled(self) -> list[str]:
        return [name for name in Features.model_fields if not getattr(self, name)]


class FeatureKeys(Features):
    network_proxy: bool | NetworkKeys = False
    multi_agent_v2: bool | NewerAgentKeys = False
    guardian_approval: bool = True
    fast_mode: bool = True
    ultrafast_mode: bool = True
    skip_host_skill_discovery: bool = False


class Config(
    ProviderKeys,
    SandboxKeys,
    McpKeys,
    EditorKeys,
    HookKeys,
    TrustKeys,
    WorktreeKeys,
    ToolKeys,
    LoginKeys,
):
    model: str | None = None
    model_provider: str | None = None
    model_reasoning_effort: str | None = None
    model_reasoning_summary: ReasoningSummary | None = None
    service_tier: str | None = None
    model_context_window: Annotated[PositiveInt | None, OR_PLACEHOLDER] = None
    model_auto_compact_token_limit: Annotated[PositiveInt | None, OR_PLACEHOLDER] = None
    model_instructions_file: Path | None = None
    developer_instructions: str | None = None
    compact_prompt: str | None = None
    review_model: str | None = None
    web_search: Literal["disabled", "cached", "live"] = "cached"
    approval_policy: ApprovalPolicy | None = None
    approvals_reviewer: ApprovalsReviewer = "user"
    sandbox_mode: SandboxMode | None = None
    default_permissions: str | None = None
    # Checked when a profile is chosen, so that one we cannot enforce harms nothing until then.
    permissions: dict[str, dict[str, Any]] = {}
    project_doc_max_bytes: NonNegativeInt = 32 * 1024
    project_doc_fallback_filenames: list[PathText] = []
    skills: SkillSettings = Field(default_factory=SkillSettings)
    features: FeatureKeys = Field(default_factory=FeatureKeys)
    goals: GoalKeys = Field(default_factory=GoalKeys)
    agents: AgentKeys = Field(default_factory=AgentKeys)
    thread_unload_delay_secs: float = 60
    _requirements: Any = None  # It is private so that no layer of config can set it.

    @property
    def most_sub_agents(self) -> int:
        """How many can be open at once."""
        most, newer = self.agents.max_concurrent_threads_per_session, self.features.multi_agent_v2
        threads = None if isinstance(newer, bool) else newer.max_concurrent_threads_per_session
        return min(most, threads - 1) if threads else most

    @property
    def requirements(self) -> "Requirements | None":
        """An administrator's, on a machine that has any."""
        required: Requirements | None = self._requirements
        return required

    def requiring(self, requirements: "Requirements") -> Self:
        copy = self.model_copy()
        copy._requirements = requirements
        return copy

    @field_validator("project_doc_fallback_filenames", mode="before")
    @classmethod
    def _without_blanks(cls, names: object) -> object:
        return [name for name in names if name != ""] if isinstance(names, list) else names

    @field_validator("web_search", mode="before")
    @classmethod
    def _indexed_is_cached(cls, mode: object) -> object:
        """The Responses API has no setting between cached and live, so take the narrower."""
        return "cached" if mode == "indexed" else mode
