"""A toolset says which tools are offered, in a fixed order, and which one a call names.

A built-in tool that is not withheld runs even if it was not offered, because models call the names
that they were trained on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from app_server.config.schema import Config
from app_server.errors import ToolError
from app_server.lineage import Lineage
from app_server.model.dialects import Dialect
from app_server.model.items import Message, ToolSpec, WebSearchSpec, message
from app_server.settings import Settings
from app_server.tools.agents import AGENT_TOOLS, SPAWN_AGENT, with_roles
from app_server.tools.apply_patch import APPLY_PATCH
from app_server.tools.base import Tool, ToolContext, ToolKind
from app_server.tools.code_intel import CODE_INTEL
from app_server.tools.files import FILE_TOOLS
from app_server.tools.goals import GOAL_TOOLS, UPDATE_GOAL, wants_goal_tools
from app_server.tools.request_user_input import REQUEST_USER_INPUT
from app_server.tools.shell import EXEC_COMMAND, SHELL, WRITE_STDIN, fit_to_policy
from app_server.tools.update_plan import UPDATE_PLAN
from app_server.tools.view_image import VIEW_IMAGE
from protocol.errors import RpcError

BUILT_IN: tuple[Tool[Any], ...] = (
    SHELL,
    EXEC_COMMAND,
    WRITE_STDIN,
    APPLY_PATCH,
    *FILE_TOOLS,
    CODE_INTEL,
    UPDATE_PLAN,
    VIEW_IMAGE,
    REQUEST_USER_INPUT,
    *GOAL_TOOLS,
    *AGENT_TOOLS,
)
_ALSO_RESERVED = ("web_search", "list_mcp_resources", "read_mcp_resource")
_FEATURES: dict[str, ToolKind] = {
    "shell_tool": "shell",
    "view_image": "view",
    "multi_agent": "agents",
    "goals": "goal",
}


class Toolset(NamedTuple):
    tools: tuple[Tool[Any], ...] = BUILT_IN
    has_mcp_servers: bool = False
    web_search: WebSearchSpec | None = None
    withheld: frozenset[ToolKind] = frozenset()

    def without(self, *kinds: ToolKind) -> Self:
        return self._replace(withheld=self.withheld.union(kinds))

    def for_sub_agent(self, lineage: Lineage, config: Config) -> Self:
        toolset = self.without("question", "goal")
        if lineage.depth >= config.agents.max_depth:
            toolset = toolset.without("agents")
        return toolset.without("edit", "client", "mcp_write") if lineage.read_only else toolset

    def with_client_tools(self, tools: Sequence[Tool[Any]]) -> Self:
        """One with the name of a file or goal tool takes its place, since such names are common."""
        names, yielding = {tool.name for tool in tools}, (*FILE_TOOLS, CODE_INTEL, *GOAL_TOOLS)
        ours = [tool for tool in self.tools if not (tool in yielding and tool.name in names)]
        if not names.isdisjoint(tool.name for tool in AGENT_TOOLS):  # It has sub-agents of its own.
            ours = [tool for tool in ours if tool.kind != "agents"]
        taken = {*_ALSO_RESERVED, *(tool.name for tool in ours)}
        for tool in tools:
            if tool.name in taken or tool.name.startswith("mcp_"):
                raise RpcError(f"dynamic tool name is repeated or reserved: {tool.name}")
            taken.add(tool.name)
        return self._replace(tools=(*ours, *tools))

    def search_spec(self, dialect: Dialect) -> WebSearchSpec | None:
        return self.web_search if dialect.web_search else None

    async def specs(self, context: ToolContext) -> list[ToolSpec]:
        dialect = context.dialect
        left_out = self.withheld if wants_goal_tools(context) else {*self.withheld, "goal"}
        allowed = (tool for tool in self.tools if tool.kind not in left_out)
        specs = [
            _spec(tool, context)
            for tool in allowed
            if tool.offered(dialect) and tool.applies(context)
        ]
        if search := self.search_spec(dialect):
            specs.append(search)
        if self.has_mcp_servers and "mcp" not in self.withheld:
            from app_server.tools.mcp_tools import mcp_specs

            specs += await mcp_specs(context)
        return specs

    async def has_outgrown(self, context: ToolContext) -> bool:
        """Whether the thread now has a goal or an MCP server, and the model no tool for it."""
        offered = {spec.name for spec in context.offered}
        lacks_goal_tool = "goal" not in self.withheld and UPDATE_GOAL.name not in offered
        if lacks_goal_tool and context.turn.thread.has_goal:
            return True
        if self._uses_mcp(context.offered) and "mcp_call" not in offered:
            from app_server.tools.mcp_tools import mcp_specs

            return bool(await mcp_specs(context))
        return False

    def find(self, name: str, offered: Sequence[ToolSpec]) -> Tool[Any]:
        tool = next((tool for tool in self.tools if tool.name == name), None)
        if tool is None and self._uses_mcp(offered):
            from app_server.tools.mcp_tools import find_mcp_tool

            tool = find_mcp_tool(name)
        if tool is None:
            built_in = (each for each in self.tools if each.kind != "client")
            tool = next((x for x in built_in if name.lower() in (x.name, *x.aliases)), None)
        if tool is None:
            names = ", ".join(spec.name for spec in offered if spec.type != "web_search")
            raise ToolError(f"unsupported call: {name}. The tools are: {names}.")
        if tool.kind in self.withheld:
            raise ToolError(f"{name} is turned off in this conversation, and nothing was done.")
        return tool

    async def notices(self, context: ToolContext) -> list[Message]:
        """What the model must be told before its next request."""
        notices = []
        if notes := context.turn.thread.take_notes():
            notices.append(message("user", "\n".join(["<sandbox>", *notes, "</sandbox>"])))
        if self._uses_mcp(context.offered):
            from app_server.tools.mcp_tools import mcp_news

            notices += [message("developer", text) for text in await mcp_news(context)]
        if "buffers" in context.turn.thread.audience.extensions:
            from app_server.tools.editor_notices import buffer_notices

            notices += [message("user", text) for text in await buffer_notices(context)]
        return notices

    def _uses_mcp(self, offered: Sequence[ToolSpec]) -> bool:
        """A conversation's tools outlast a server that was taken out of the config."""
        wanted = self.has_mcp_servers or any(spec.name == "mcp_call" for spec in offered)
        return wanted and "mcp" not in self.withheld


def _spec(tool: Tool[Any], context: ToolContext) -> ToolSpec:
    """A client's description of its tool, or the user's of a role, may quote a secret."""
    spec = tool.spec(context.dialect)
    if tool is SHELL:
        return fit_to_policy(spec, context)
    if tool is SPAWN_AGENT:
        spec = with_roles(spec, context)
    elif tool.kind != "client":
        return spec
    described = spec.model_dump(include={"description", "parameters"})
    return spec.model_copy(update=context.turn.thread.secrets.masks.in_json(described))


def features_off(settings: Settings, config: Config) -> set[str]:
    return {*settings.disabled_features, *config.features.disabled()}


def _web_search(config: Config, provider: str) -> WebSearchSpec | None:
    keys, entry = config.tools.web_search, config.model_providers.get(provider)
    # `tools.web_search = false` is the older switch, which the newer one outranks.
    if config.web_search == "disabled" or not (keys or "web_search" in config.model_fields_set):
        return None
    may_be_live = not (entry and entry.capabilities) or entry.capabilities.external_web_access
    domains = () if isinstance(keys, bool) else keys.allowed_domains
    return WebSearchSpec(live=config.web_search == "live" and may_be_live, allowed_domains=domains)


def toolset_for(settings: Settings, config: Config) -> Toolset:
    toolset = Toolset(
        has_mcp_servers=bool(config.mcp_servers),
        web_search=_web_search(config, settings.provider),
    )
    if settings.dynamic_tools:
        from app_server.tools.dynamic import dynamic_tools

        toolset = toolset.with_client_tools(dynamic_tools(settings.dynamic_tools))
    if not settings.has_environment:
        toolset = toolset.without("shell", "edit", "view", "agents")
    switches: dict[ToolKind, bool] = {
        "agents": config.agents.enabled and config.agents.max_depth > 0,
        "view": config.tools.view_image,
        "plan": config.tools.update_plan.enabled,
        "question": config.tools.experimental_request_user_input.enabled,
    }
    toolset = toolset.without(*(kind for kind, is_on in switches.items() if not is_on))
    off = features_off(settings, config)
    return toolset.without(*(kind for feature, kind in _FEATURES.items() if feature in off))
