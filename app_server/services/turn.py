"""The services of one turn."""

from functools import cached_property
from typing import TYPE_CHECKING

import anyio

from app_server.gate.recorder import Recorder
from app_server.services.thread import ThreadServices
from app_server.thread_scope import TurnScope

if TYPE_CHECKING:
    from app_server.mcp.offer import McpOffer
    from app_server.workspace.turn_diff import TurnDiff


class TurnServices(TurnScope):
    thread: ThreadServices
    root: "TurnServices"

    def __init__(self, thread: ThreadServices) -> None:
        super().__init__(thread)
        self.recorder = Recorder(self, lambda: thread.checkpoints, lambda: thread.buffers)
        self.owner = self  # The turn that its changes to files belong to.
        self.delegated_tokens = 0  # What the sub-agents that work for this turn have spent.

    @cached_property
    def diff(self) -> "TurnDiff":
        from app_server.workspace.turn_diff import TurnDiff

        return TurnDiff()

    @cached_property
    def editing(self) -> anyio.Lock:
        """Its sub-agents' patches take turns with its own, so that none writes over another."""
        return anyio.Lock(fast_acquire=True)

    @cached_property
    def mcp_offer(self) -> "McpOffer":
        from app_server.mcp.offer import McpOffer

        return McpOffer(self.thread.mcp_servers)
