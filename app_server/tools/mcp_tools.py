"""The MCP part of a toolset: the servers' own tools, and ours for reaching them."""

from dataclasses import replace
from typing import Any

from app_server.mcp.catalogue import PREFIX, Listing
from app_server.model.items import ToolSpec
from app_server.tools.base import Tool, ToolContext
from app_server.tools.mcp_call import CALL, SEARCH, direct_tool
from app_server.tools.mcp_resources import LIST, READ

_OURS: tuple[Tool[Any], ...] = (CALL, SEARCH, LIST, READ)


async def mcp_specs(context: ToolContext) -> list[ToolSpec]:
    if not (listings := await _listings(context)):
        return []
    offer, dialect = context.turn.mcp_offer, context.dialect
    ours = _OURS if offer.may_have_resources else (CALL, SEARCH)
    return [*(tool.spec(dialect) for tool in ours), *offer.specs(listings, dialect.window)]


async def mcp_news(context: ToolContext) -> list[str]:
    listings, turn = await _listings(context), context.turn
    news = turn.mcp_offer.news(
        listings, context.dialect.window, context.offered, context.transcript
    )
    return [news] if news else []


def find_mcp_tool(name: str) -> Tool[Any] | None:
    """Any `mcp__` name is taken, since its server may not have listed its tools yet."""
    if name.startswith(PREFIX):
        return direct_tool(name)
    return next((tool for tool in _OURS if tool.name == name), None)


async def _listings(context: ToolContext) -> list[Listing]:
    listings = await context.turn.mcp_offer.listings(context.config, context.settings)
    if "mcp_write" not in context.withheld:
        return listings
    return [replace(x, entries=[tool for tool in x.entries if tool.read_only]) for x in listings]
