"""The editor's view of a log: turns and their items, whole or by page."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app_server.store.log import END, Entry, Kind, Log
from protocol.asides import PlacedAside, TurnAsideNotification, TurnAsides
from protocol.errors import RpcError
from protocol.history import ThreadItemEntry
from protocol.items import AgentMessageItem, ThreadItem, UserMessageItem
from protocol.threads import SortDirection
from protocol.turns import ItemsView, Turn


class Page(NamedTuple):
    entries: Sequence[Entry]
    next_cursor: str | None
    backwards_cursor: str | None


class Timeline:
    def __init__(
        self,
        log: Log,
        *,
        live: bool = True,
        in_progress: Mapping[int, ThreadItemEntry] | None = None,
        with_asides: bool = False,
    ) -> None:
        """Unless the thread is `live` in some process, a turn with no end was cut by a crash.

        `in_progress` has, by position, the items that are newer in memory than in the log.
        """
        self._in_progress = in_progress or {}
        self._log = log
        self._live = live
        self._with_asides = with_asides

    def add_turn(self, turn: Turn) -> int:
        return self._log.append("turn", turn.to_json(), turn.id)

    def save_turn(self, position: int, turn: Turn) -> None:
        self._log.rewrite(position, turn.to_json())

    def add_item(self, entry: ThreadItemEntry) -> int:
        return self._log.append("item", entry.to_json(), entry.turn_id, text_of(entry.item))

    def save_item(self, position: int, entry: ThreadItemEntry) -> None:
        self._log.rewrite(position, entry.to_json(), text_of(entry.item))

    def save_progress(self, position: int, entry: ThreadItemEntry) -> int:
        """Of an open item, which is not searched yet. Returns how many bytes that took."""
        self._log.rewrite(position, data := entry.to_json())
        return len(data)

    def add_aside(self, aside: TurnAsideNotification) -> None:
        self._log.append("aside", aside.to_json(), aside.turn_id)

    def cut_answer(self) -> str:
        """What the model had said so far, if the log ends in a message that never completed."""
        entry, turn = self._log.latest("item"), self._log.latest("turn")
        if entry and turn and entry.turn == turn.turn:
            stored = self._log.parse(entry, ThreadItemEntry)
            if stored.completed_at_ms is None and isinstance(stored.item, AgentMessageItem):
                return stored.item.text
        return ""

    def end_cut_turn(self) -> bool:
        """Mark the last turn interrupted if it never ended, and say whether it was so."""
        entry = self._log.latest("turn")
        if entry is None or (turn := self._log.parse(entry, Turn)).status != "inProgress":
            return False
        turn.status = "interrupted"
        self.save_turn(entry.position, turn)
        return True

    def position_of(self, turn_id: str) -> int:
        for entry in self._log.read("turn", turn=turn_id):
            return entry.position
        raise RpcError(f"turn not found: {turn_id}")

    def position_after(self, turn_id: str) -> int:
        """Where the turn after this one starts."""
        following = self._log.read("turn", after=self.position_of(turn_id), limit=1)
        return following[0].position if following else self._log.end()

    def cursor_past(self, turn_id: str, item_id: str, direction: SortDirection) -> str:
        for entry in self._log.read("item", turn=turn_id):
            if self.item(entry).item.id == item_id:
                return str(entry.position + (1 if direction == "asc" else -1))
        raise RpcError(f"item not found: {item_id}")

    def last_cursor(self, kind: Kind) -> str | None:
        entry = self._log.latest(kind)
        return str(entry.position) if entry else None

    def page(
        self,
        kind: Kind,
        cursor: str | None,
        direction: SortDirection,
        limit: int,
        turn_id: str | None = None,
    ) -> Page:
        """A cursor is the position of its page's first entry."""
        after, before = 0, END
        if cursor is not None:
            if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
                raise RpcError(f"invalid cursor: {cursor}")
            after, before = (int(cursor) - 1, END) if direction == "asc" else (0, int(cursor) + 1)
        backwards = direction == "desc"
        entries = self._log.read(
            kind, after=after, before=before, turn=turn_id, backwards=backwards, limit=limit + 1
        )
        cursors = [str(entry.position) for entry in entries]
        following = cursors[limit] if len(entries) > limit else None
        return Page(entries[:limit], following, cursors[0] if cursors else None)

    def turns(self) -> list[Turn]:
        return [self.turn(entry, "full") for entry in self._log.read("turn")]

    def turn(self, entry: Entry, view: ItemsView) -> Turn:
        turn = self._log.parse(entry, Turn)
        if turn.status == "inProgress" and not self._live:
            turn.status = "interrupted"
        turn.items_view = view
        if view == "full":
            self._fill(turn)
        elif view == "summary":
            turn.items = self._summary(turn.id)
        return turn

    def item(self, entry: Entry) -> ThreadItemEntry:
        if entry.position in self._in_progress:
            return self._in_progress[entry.position]
        stored = self._log.parse(entry, ThreadItemEntry)
        if stored.completed_at_ms is None and not (self._live and self._still_open(entry)):
            fail_if_unfinished(stored.item)
        return stored

    def _fill(self, turn: Turn) -> None:
        turn.items, asides = [], []
        for entry in self._log.read("item", "aside", turn=turn.id):
            if entry.kind == "item":
                turn.items.append(self.item(entry).item)
            elif self._with_asides:
                aside = self._log.parse(entry, TurnAsideNotification).aside
                asides.append(PlacedAside(items_before=len(turn.items), aside=aside))
        turn.treadle = TurnAsides(asides=asides) if asides else None

    def _still_open(self, entry: Entry) -> bool:
        """An item from before the present writer opened the thread died with its process."""
        opened = self._log.latest("opened")
        return opened is None or opened.position < entry.position

    def _summary(self, turn_id: str) -> list[ThreadItem]:
        """The message that started the turn, and the agent's last."""
        # A compaction or the start of a review may come before the message.
        first = (self.item(each).item for each in self._log.read("item", turn=turn_id, limit=2))
        latest = (self.item(each).item for each in self._log.newest_first("item", turn_id))
        question = next((item for item in first if isinstance(item, UserMessageItem)), None)
        answer = next((item for item in latest if isinstance(item, AgentMessageItem)), None)
        return [item for item in (question, answer) if item]


def fail_if_unfinished(item: ThreadItem) -> None:
    if getattr(item, "status", None) == "inProgress":
        item.status = "failed"  # type: ignore[union-attr]


def text_of(item: ThreadItem) -> str | None:
    """What a search looks through, and a preview is cut from."""
    if isinstance(item, UserMessageItem):
        return "\n".join(part.text for part in item.content if part.type == "text") or None
    return (item.text or None) if isinstance(item, AgentMessageItem) else None
