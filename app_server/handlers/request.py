"""What a handler is, and what it is given beside its params."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from app_server.client import Client
from app_server.server import Server

if TYPE_CHECKING:
    from protocol.base import Wire

Params = TypeVar("Params", bound="Wire")


@dataclass(slots=True)
class Request:
    server: Server
    client: Client
    followers: list[Callable[[], None]] = field(default_factory=list)

    def after_reply(self, action: Callable[[], None]) -> None:
        """Run `action` once a successful reply is queued, so that what it emits comes later."""
        self.followers.append(action)

    def broadcast_after_reply(self, notification: "Wire") -> None:
        self.after_reply(lambda: self.server.broadcast(notification))


@dataclass(frozen=True, slots=True)
class Route(Generic[Params]):
    """Ties a method to its handler. mypy checks that the handler takes these params."""

    method: str
    params: type[Params]
    handler: Callable[[Request, Params], Awaitable["Wire"]]
