"""The keys that take tools away from the model, or leave something out of what it is told."""

from pydantic import Field

from app_server.config.section import Section


class Switch(Section):
    enabled: bool = True


class WebSearchKeys(Section):
    allowed_domains: tuple[str, ...] = ()


class ToolSwitches(Section):
    web_search: bool | WebSearchKeys = True
    view_image: bool = True
    update_plan: Switch = Field(default_factory=Switch)
    experimental_request_user_input: Switch = Field(default_factory=Switch)


class JudgeKeys(Section):
    policy: str = ""  # The user's own rules for the approval judge.


class ToolKeys(Section):
    tools: ToolSwitches = Field(default_factory=ToolSwitches)
    auto_review: JudgeKeys = Field(default_factory=JudgeKeys)
    include_permissions_instructions: bool = True
    include_collaboration_mode_instructions: bool = True
    include_environment_context: bool = True
    include_environment_context_time: bool = True
