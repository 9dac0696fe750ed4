"""What a handler is given beside its params."""

from collections.abc import Callable
from dataclasses import dataclass, field

from app_server.rpc.client import Client
from app_server.scope import ServerScope


@dataclass(slots=True)
class Call:
    server: ServerScope
    client: Client
    followers: list[Callable[[], None]] = field(default_factory=list)

    def after_reply(self, action: Callable[[], None]) -> None:
        """Run `action` once a successful reply is queued, so that what it emits comes later."""
        self.followers.append(action)
