"""The life of an item: stored and announced when it starts, and again when it completes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app_server.audience import Audience
from app_server.ids import now_ms
from app_server.store.log import Log
from app_server.store.timeline import Timeline, fail_if_unfinished
from app_server.tools.base import Item
from protocol.history import ThreadItemEntry
from protocol.items import ItemCompletedNotification, ItemStartedNotification, ThreadItem


class Items:
    """The items of one loaded thread."""

    def __init__(self, thread_id: str, log: Log, audience: Audience) -> None:
        self._thread_id = thread_id
        self._log = log
        self._timeline = Timeline(log)
        self._audience = audience
        self._open: dict[int, tuple[ThreadItemEntry, Callable[[], None]]] = {}

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    @contextmanager
    def open(
        self, turn_id: str, item: Item, settle: Callable[[], None] = lambda: None
    ) -> Iterator[Item]:
        """`settle` brings the item up to date, for those that gather their text elsewhere."""
        entry = ThreadItemEntry(turn_id=turn_id, item=item, started_at_ms=now_ms())
        position = self._timeline.add_item(entry)
        self._open[position] = entry, settle
        self._emit_start(entry)
        try:
            yield item
        finally:
            del self._open[position]
            settle()
            fail_if_unfinished(item)
            entry.completed_at_ms = now_ms()
            try:
                self._timeline.save_item(position, entry)
            finally:
                self._emit_completion(entry)

    def store_now(self, turn_id: str, item: ThreadItem) -> Callable[[], None]:
        """Store a finished item. The function returned shows it, when the turn comes to it."""
        now = now_ms()
        entry = ThreadItemEntry(turn_id=turn_id, item=item, started_at_ms=now, completed_at_ms=now)
        position = self._timeline.add_item(entry)

        def show() -> None:
            self._emit_start(entry)
            self._emit_completion(entry)
            self._log.move_to_end(position)

        return show

    def save_progress(self) -> None:
        """Store the open items as they stand, for a client that reads the thread in mid-turn."""
        for position, (entry, settle) in self._open.items():
            settle()
            self._timeline.save_item(position, entry)

    def _emit_start(self, entry: ThreadItemEntry) -> None:
        self._audience.emit(
            ItemStartedNotification(
                thread_id=self._thread_id,
                turn_id=entry.turn_id,
                item=entry.item,
                started_at_ms=entry.started_at_ms or 0,
            )
        )

    def _emit_completion(self, entry: ThreadItemEntry) -> None:
        self._audience.emit(
            ItemCompletedNotification(
                thread_id=self._thread_id,
                turn_id=entry.turn_id,
                item=entry.item,
                completed_at_ms=entry.completed_at_ms or 0,
            )
        )
