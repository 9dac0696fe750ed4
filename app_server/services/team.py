"""What the tools and the loop may ask of a thread's sub-agents. `threads/agents/` provides it.

A method that cannot do what it is asked raises `ToolError`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from app_server.config.worktrees import Place
from app_server.settings import Settings
from protocol.items import AgentState


class Order(NamedTuple):
    """What the model asks of a new sub-agent."""

    message: str
    role: str | None
    model: str | None
    effort: str | None
    fork_context: bool
    worktree: bool


class Spawned(NamedTuple):
    id: str
    nickname: str
    settings: Settings


class Team(Protocol):
    def identify(self, target: str) -> str:
        """The id of the sub-agent with this nickname. Anything else is taken for an id."""

    def awaited(self) -> list[str]:
        """The ids of those at work, or whose result the model has not been given."""

    async def spawn(self, order: Order, call_id: str) -> Spawned: ...

    async def send(self, agent_id: str, message: str, call_id: str, *, interrupt: bool) -> str:
        """Returns the id of the turn that takes the message."""

    async def wait(self, agent_ids: Sequence[str], seconds: float) -> dict[str, AgentState]:
        """Until one of them is not at work, the user speaks, or the time is up."""

    async def close(self, agent_id: str) -> AgentState:
        """Returns the state that it was in."""

    async def resume(self, agent_id: str) -> AgentState: ...

    async def worktree_of(self, agent_id: str) -> Place:
        """Of a sub-agent that is not at work in it."""

    async def report(self, *, wait: bool) -> None:
        """Leave the model a note of each that has ended unseen, after waiting for all if so."""
