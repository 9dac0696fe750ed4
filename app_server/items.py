"""The life of an item: stored and announced when it starts, and again when it completes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from app_server.audience import Audience
from app_server.ids import now_ms
from app_server.store.log import Log
from app_server.store.timeline import Timeline, fail_if_unfinished
from protocol.asides import Aside, TurnAsideNotification
from protocol.history import ThreadItemEntry
from protocol.items import ItemCompletedNotification, ItemStartedNotification, ThreadItem

Item = TypeVar("Item", bound=ThreadItem)


class Items:
    """The items of one loaded thread."""

    def __init__(self, thread_id: str, log: Log, audience: Audience) -> None:
        self._thread_id = thread_id
        self._log = log
        self._timeline = Timeline(log)
        self._audience = audience
        self._open: dict[int, tuple[ThreadItemEntry, Callable[[], None]]] = {}

    @contextmanager
    def open(
        self, turn_id: str, item: Item, refresh: Callable[[], None] = lambda: None
    ) -> Iterator[Item]:
        """`refresh` brings the item up to date, for one whose text is gathered elsewhere."""
        entry = ThreadItemEntry(turn_id=turn_id, item=item, started_at_ms=now_ms())
        position = self._timeline.add_item(entry)
        self._open[position] = entry, refresh
        self._emit_start(entry)
        try:
            yield item
        finally:
            del self._open[position]
            refresh()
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

    def add_aside(self, turn_id: str, aside: Aside) -> None:
        told = TurnAsideNotification(thread_id=self._thread_id, turn_id=turn_id, aside=aside)
        self._timeline.add_aside(told)
        self._audience.emit(told)

    def store_progress(self) -> int:
        """Store the text that is being streamed, in case of a crash. Returns its size in bytes."""
        return sum(
            self._timeline.save_progress(position, entry)
            for position, entry in self.in_progress().items()
            if entry.item.type in ("agentMessage", "plan", "reasoning")
        )

    def in_progress(self) -> dict[int, ThreadItemEntry]:
        """The open items as they now stand, by position. The log may be behind."""
        for _, refresh in self._open.values():
            refresh()
        return {position: entry for position, (entry, _) in self._open.items()}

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
