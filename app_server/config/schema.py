"""The keys of `config.toml` that we use. Others are ignored."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from app_server.config.section import Section
from protocol.policy import ApprovalPolicy, ApprovalsReviewer, ReasoningSummary, SandboxMode


class Config(Section):
    model: str | None = None
    model_provider: str | None = None
    model_reasoning_effort: str | None = None
    model_reasoning_summary: ReasoningSummary | None = None
    service_tier: str | None = None
    model_context_window: PositiveInt | None = None
    model_auto_compact_token_limit: PositiveInt | None = None
    model_instructions_file: Path | None = None
    developer_instructions: str | None = None
    compact_prompt: str | None = None
    review_model: str | None = None
    web_search: Literal["disabled", "cached", "live"] = "cached"
    approval_policy: ApprovalPolicy | None = None
    approvals_reviewer: ApprovalsReviewer = "user"
    sandbox_mode: SandboxMode | None = None
    thread_unload_delay_secs: float = 60
