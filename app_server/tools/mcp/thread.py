"""All that a thread's toolbox needs of MCP."""

from pathlib import Path

from app_server.config.schema import Config
from app_server.model.items import ToolSpec
from app_server.scope import ThreadScope
from app_server.tools.base import Tool, TurnContext
from app_server.tools.mcp import catalogue
from app_server.tools.mcp.calls import CALL, SEARCH
from app_server.tools.mcp.catalogue import Listing
from app_server.tools.mcp.held import Held, HeldServers
from app_server.tools.mcp.resources import LIST, READ

TOO_LATE = (
    "This thread began without MCP servers. It will be offered their tools after its next "
    "compaction; a new thread has them at once."
)


class ThreadMcp:
    def __init__(self, thread: ThreadScope) -> None:
        self._servers = thread.get(HeldServers)
        self._turn_id = ""
        self._checked: list[Listing] | None = None  # What the model is known to have been told.
        self._warned = False

    def start(self, config: Config, cwd: Path) -> None:
        """Begin to start the configured servers. It may be called again at any time."""
        self._servers.follow(config, cwd)

    async def specs(self, turn: TurnContext) -> list[ToolSpec]:
        """The tools to fix for the thread. Raises `ToolError` if a required server has failed."""
        listings = await self._listings(turn)
        self._checked = None
        if not listings:
            return []
        dialect = turn.endpoint.dialect
        own = [CALL, SEARCH, LIST, READ]
        if not any(map(_may_have_resources, self._servers)):
            own = [CALL, SEARCH]
        offered = catalogue.offered(listings, catalogue.budget_for(dialect.window))
        return [*(tool.spec(dialect) for tool in own), *offered]

    async def notices(self, turn: TurnContext) -> list[str]:
        """Developer messages to append before the next request."""
        listings = await self._listings(turn)
        if self._checked == listings:
            return []
        self._checked = listings
        if all(spec.name != CALL.name for spec in turn.tool_specs):
            if listings and not self._warned:
                self._warned = True
                turn.warn(TOO_LATE)
            return []
        news = catalogue.news(
            listings,
            catalogue.known(turn.tool_specs, turn.transcript()),
            catalogue.budget_for(turn.endpoint.dialect.window),
            complete=not any(map(_has_yet_to_list, self._servers)),
        )
        return [news] if news else []

    def find(self, name: str) -> Tool | None:
        """Any `mcp__` name is taken, since its server may not have listed its tools yet."""
        if name.startswith(catalogue.PREFIX):
            return CALL
        return next((tool for tool in (CALL, SEARCH, LIST, READ) if tool.name == name), None)

    async def _listings(self, turn: TurnContext) -> list[Listing]:
        if self._turn_id != turn.id:  # Only once, or it would undo a reload during the turn.
            self._turn_id = turn.id
            self.start(turn.config, turn.settings.cwd)
            self._checked = None
        await self._servers.settle()
        return [held.listing for held in self._servers]


def _may_have_resources(held: Held) -> bool:
    return held.server.session is None or "resources" in held.server.session.capabilities


def _has_yet_to_list(held: Held) -> bool:
    return held.server.session is None and held.server.state == "starting"
