"""The `[agents]` table: limits on sub-agents, and roles that it declares."""

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from app_server.config.section import PathText, Section


class DeclaredRole(Section):
    description: str | None = None
    config_file: PathText | None = None
    nickname_candidates: list[str] = []


class NewerAgentKeys(Section):
    """`[features.multi_agent_v2]`, where Codex has the same limit for its newer tools."""

    max_concurrent_threads_per_session: PositiveInt | None = None  # It counts the parent too.


class AgentKeys(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, DeclaredRole] = Field(init=False)  # Each `[agents.NAME]`.

    enabled: bool = True
    max_concurrent_threads_per_session: PositiveInt = 6
    max_depth: NonNegativeInt = 1
    max_tokens_per_turn: PositiveInt = 5_000_000
    default_subagent_model: str | None = None
    default_subagent_reasoning_effort: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_unknown_keys(cls, table: object) -> object:
        """As everywhere in config, they are ignored. Only a table can be a role."""
        if not isinstance(table, dict):
            return table
        limit = "max_concurrent_threads_per_session"  # Codex also takes its earlier name.
        table = {limit: table["max_threads"]} | table if "max_threads" in table else table
        return {k: v for k, v in table.items() if k in cls.model_fields or isinstance(v, dict)}

    @property
    def declared_roles(self) -> dict[str, DeclaredRole]:
        return self.__pydantic_extra__
