"""The scopes of a loaded thread and of one of its turns: what any layer may know of either."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import anyio

from app_server.audience import Audience, Reply
from app_server.ids import new_id
from app_server.items import Item, Items
from app_server.lineage import Lineage
from app_server.scope import Scope
from app_server.store.database import StoreError
from app_server.store.log import Log
from protocol.base import Wire
from protocol.turns import WarningNotification

MOST_NOTES = 20
STORE_SECONDS, STORED_BYTES_A_SECOND = 0.25, 100_000


class ThreadScope(Scope):
    """Lives while a thread is loaded."""

    def __init__(
        self,
        thread_id: str,
        log: Log,
        audience: Audience,
        at_work: Callable[[], AbstractContextManager[object]],
    ) -> None:
        super().__init__()
        self.id = thread_id
        self.audience = audience
        self.items = Items(thread_id, log, audience)
        self.ephemeral = log.database.path is None
        # Work that outlasts its turn runs in this block, which keeps the thread in this server.
        self.at_work = at_work
        self.lineage: Lineage | None = None  # Set for a sub-agent.
        self.warned: set[str] = set()
        self._notes: dict[str, None] = {}

    @property
    def session_id(self) -> str:
        """The id of the user's own thread: this one, or the one that a sub-agent descends from."""
        return self.lineage.root_id if self.lineage else self.id

    def warn(self, message: str) -> None:
        self.audience.emit(WarningNotification(thread_id=self.id, message=message))

    def note(self, text: str) -> None:
        """For the model, which gets it with the next result of a command, or before a request."""
        if len(self._notes) < MOST_NOTES:
            self._notes[text] = None

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, {}
        return list(notes)

    def alert(self, message: str) -> None:
        """For both the user and the model."""
        self.warn(message)
        self.note(message)

    def warn_once(self, message: str) -> None:
        """For what stays true from turn to turn."""
        if message not in self.warned:
            self.warned.add(message)
            self.warn(message)


class TurnScope(Scope):
    """Lives while a turn runs. An interrupt cancels it."""

    def __init__(self, thread: ThreadScope) -> None:
        super().__init__()
        self.id = new_id()
        self.thread = thread
        # Its tasks are cancelled however it ends. This says that the user stopped it.
        self.interrupted = False
        self._is_storing_soon = False
        self._stored_bytes = 0
        # The user's turn, for which a sub-agent's works. Any other turn is its own root.
        self.root = self

    def interrupt(self) -> None:
        self.interrupted = True
        self.cancel()

    def item(self, item: Item) -> AbstractContextManager[Item]:
        """Start `item`, and complete it on leaving, as it then stands, however the block ends.

        A status that is still "inProgress" becomes "failed". A task of the thread's scope may hold
        the block open past the end of the turn.
        """
        return self.thread.items.open(self.id, item)

    def store_progress_soon(self) -> None:
        """For each piece of streamed text."""
        if not self._is_storing_soon:
            self._is_storing_soon = True
            self.spawn(self._store_progress)

    async def _store_progress(self) -> None:
        # Each time rewrites all the text so far, so a long one is stored more rarely.
        await anyio.sleep(max(STORE_SECONDS, self._stored_bytes / STORED_BYTES_A_SECOND))
        self._is_storing_soon = False
        with suppress(StoreError):  # The item's completion will report it.
            self._stored_bytes = self.thread.items.store_progress()

    def emit(self, notification: Wire) -> None:
        self.thread.audience.emit(notification)

    async def drain(self) -> None:
        await self.thread.audience.drain()

    async def ask(self, params: Wire, reply: type[Reply]) -> Reply:
        """See `Audience.ask`. It also updates the thread's status while the question is open."""
        return await self.thread.audience.ask(params, reply)
