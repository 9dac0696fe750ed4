"""One connected client: what it asked for in the handshake, and the services that are its own."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from app_server.ids import now_ms
from app_server.rpc.connection import Connection, OnReply
from app_server.rpc.queues import Queues
from app_server.rpc.transport import Transport
from app_server.scope import Scope
from app_server.services.server import ServerServices
from protocol.methods import method_of

if TYPE_CHECKING:
    from app_server.agent.skill_lists import SkillLists
    from app_server.terminals.enclosure import Enclosure
    from app_server.terminals.standalone import StandaloneCommands
    from app_server.workspace.search import PendingSearches
    from app_server.workspace.watch import Watches
    from protocol.base import Wire


class Client(Scope):
    """Lives as long as the connection."""

    def __init__(self, server: ServerServices, transport: Transport) -> None:
        super().__init__()
        self._server = server
        self.connection = Connection(transport)
        self.queues = Queues()
        self.initialized = False
        self.experimental = False
        self.extensions: frozenset[str] = frozenset()
        self.muted: frozenset[str] = frozenset()
        self.on_disconnect: set[Callable[[Client], None]] = set()

    def emit(self, notification: "Wire") -> None:
        name, method = method_of(type(notification))
        if method.enriched_for and method.enriched_for not in self.extensions:
            notification = notification.model_copy(update={"treadle": None})
        known = method.extension is None or method.extension in self.extensions
        if known and name not in self.muted and (self.experimental or not method.experimental):
            self.connection.notify(name, notification.to_json(), b'"emittedAtMs":%d' % now_ms())

    async def drain(self) -> None:
        await self.connection.outbox.drain()

    def request(self, params: "Wire", on_reply: OnReply) -> int:
        return self.connection.request(method_of(type(params))[0], params.to_json(), on_reply)

    @cached_property
    def commands(self) -> "StandaloneCommands":
        from app_server.terminals.standalone import StandaloneCommands

        return StandaloneCommands()

    @cached_property
    def enclosure(self) -> "Enclosure":
        from app_server.terminals.enclosure import Enclosure
        from protocol.turns import WarningNotification

        def warn(message: str) -> None:
            self.emit(WarningNotification(thread_id=None, message=message))

        return Enclosure(self, self._server.sandbox, self._server.guards, warn)

    @cached_property
    def watches(self) -> "Watches":
        from app_server.workspace.watch import Watches

        return Watches(self, self)

    @cached_property
    def searches(self) -> "PendingSearches":
        from app_server.workspace.search import PendingSearches

        return PendingSearches()

    @cached_property
    def skill_lists(self) -> "SkillLists":
        from app_server.agent.skill_lists import SkillLists

        return SkillLists(self._server, self, self)
