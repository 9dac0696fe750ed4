"""The services of one turn."""

from functools import cached_property
from typing import TYPE_CHECKING

from app_server.gate.recorder import Recorder
from app_server.services.thread import ThreadServices
from app_server.thread_scope import TurnScope

if TYPE_CHECKING:
    from app_server.mcp.offer import McpOffer
    from app_server.workspace.turn_diff import TurnDiff


class TurnServices(TurnScope):
    thread: ThreadServices

    def __init__(self, thread: ThreadServices) -> None:
        super().__init__(thread)
        self.recorder = Recorder(self, lambda: thread.checkpoints, lambda: thread.buffers)

    @cached_property
    def diff(self) -> "TurnDiff":
        from app_server.workspace.turn_diff import TurnDiff

        return TurnDiff()

    @cached_property
    def mcp_offer(self) -> "McpOffer":
        from app_server.mcp.offer import McpOffer

        return McpOffer(self.thread.mcp_servers)
