"""Lets a tool find a path where a command would, which for `/tmp` is the thread's own folder."""

from app_server.sandbox.access import Access
from app_server.tools.base import ToolContext


async def command_view(context: ToolContext) -> Access:
    """Its `locate` and `follow` give real paths."""
    if context.gate.policy().confined:
        await context.turn.thread.server.sandbox.choose()  # Only some back ends move `/tmp`.
    access = context.gate.policy().access()
    access.prepare_temp()
    return access
