"""Sub-agents that work in a worktree: making one with its copy, and clearing the copy away."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread

from app_server.errors import ToolError
from app_server.lineage import Lineage
from app_server.settings import Settings
from app_server.threads.agents.inheritance import own_worktree
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import LoadedThread
from app_server.threads.worktrees import Worktrees
from app_server.worktrees.holdings import read_holdings
from app_server.worktrees.worktree import Worktree
from protocol.errors import RpcError

MOST_NAMED = 10


@asynccontextmanager
async def created_in_worktree(
    loaded: LoadedThreads, parent: LoadedThread, settings: Settings, lineage: Lineage
) -> AsyncIterator[LoadedThread]:
    can_never_write = settings.sandbox.type == "readOnly" and settings.approval_policy == "never"
    if lineage.read_only or can_never_write:
        raise ToolError("A sub-agent that can only read gets no worktree. Start it without one.")
    worktrees = Worktrees(parent.services.server, loaded)
    async with worktrees.new(settings) as new:
        lineage = lineage.model_copy(update={"worktree": new.worktree.place.root})
        ephemeral = parent.services.ephemeral
        async with loaded.created(new.settings, ephemeral=ephemeral, lineage=lineage) as child:
            worktrees.give(new, child)
            yield child


async def clear_away(loaded: LoadedThreads, parent: LoadedThread, lineage: Lineage) -> None:
    """Empty a worktree that holds nothing, or else tell the user what is still in it.

    If its sub-agent goes on, it gets a new copy, with whatever the others have done meanwhile.
    """
    server = parent.services.server
    if not (place := own_worktree(lineage)):
        return
    worktree = Worktree(place, server.keepers)
    try:
        async with worktree.locked():
            if not worktree.is_filled:
                return
            holdings = await to_thread.run_sync(read_holdings, worktree)
        if not holdings.holds_work:
            await Worktrees(server, loaded).discard(worktree)
        elif names := [name for name in holdings.unsaved if name in holdings.changes]:
            more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
            parent.services.warn(
                f"Sub-agent {lineage.nickname}'s changes to {', '.join(names[:MOST_NAMED])}{more} "
                f"have not been merged. They are in {place.root}."
            )
    except RpcError as error:
        parent.services.warn(f"The worktree {place.root} was left as it is: {error}")
