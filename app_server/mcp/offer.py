"""What the model is told of MCP tools in one turn: which to fix in its head, and any news."""

from collections.abc import Callable, Sequence

from app_server.config.schema import Config
from app_server.mcp import catalogue
from app_server.mcp.catalogue import Listing
from app_server.mcp.leases import ServerLease, ThreadServers
from app_server.model.items import ModelItem, ToolSpec
from app_server.settings import Settings


class McpOffer:
    def __init__(self, servers: ThreadServers) -> None:
        self._servers = servers
        self._started = False
        self._told: list[Listing] | None = None  # What the model is known to have been told.

    @property
    def may_have_resources(self) -> bool:
        sessions = (lease.server.session for lease in self._servers)
        return any(each is None or "resources" in each.capabilities for each in sessions)

    async def listings(self, config: Config, settings: Settings) -> list[Listing]:
        """Raises `ToolError` if a required server has failed."""
        if not self._started:  # Config is read once a turn, so a later reload is not overwritten.
            self._started = True
            self._servers.follow(config, settings)
        await self._servers.wait_for_tools()
        return [lease.listing for lease in self._servers]

    def specs(self, listings: list[Listing], window: int) -> Sequence[ToolSpec]:
        self._told = None
        return catalogue.offered(listings, catalogue.budget_for(window))

    def news(
        self,
        listings: list[Listing],
        window: int,
        offered: Sequence[ToolSpec],
        transcript: Callable[[], Sequence[ModelItem]],
    ) -> str | None:
        if self._told == listings:
            return None
        self._told = listings
        return catalogue.news(
            listings,
            catalogue.known(offered, transcript()),
            catalogue.budget_for(window),
            complete=not any(map(_has_yet_to_list, self._servers)),
        )


def _has_yet_to_list(lease: ServerLease) -> bool:
    return lease.server.session is None and lease.server.state == "starting"
