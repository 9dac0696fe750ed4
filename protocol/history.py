"""Reading one thread's turns and items, whole or by page. None of it loads the thread."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire
from protocol.items import ThreadItem
from protocol.threads import AboutThread, SortDirection, Thread, TurnsPage, TurnsPageRequest


class ThreadReadParams(AboutThread):
    include_turns: bool = False


class ThreadReadResponse(Wire):
    thread: Thread


class ThreadTurnsListParams(AboutThread, TurnsPageRequest):
    """Newest first and as summaries, unless asked otherwise."""

    cursor: str | None = None


class ThreadTurnsListResponse(TurnsPage):
    pass


class ItemAnchor(Wire):
    """Start just past this item of `turnId`."""

    type: Literal["item"] = "item"
    item_id: str


class ThreadItemsListParams(AboutThread):
    """Oldest first, unless asked otherwise."""

    turn_id: str | None = None
    cursor: str | ItemAnchor | None = None
    limit: Annotated[int, Field(ge=0)] | None = None
    sort_direction: SortDirection | None = None


class ThreadItemEntry(Wire):
    turn_id: str
    item: ThreadItem
    started_at_ms: int | None = None
    completed_at_ms: int | None = None


class ThreadItemsListResponse(Wire):
    data: list[ThreadItemEntry]
    next_cursor: str | None = None
    backwards_cursor: str | None = None
