"""What the editor sees of each output item while it streams."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, get_args

from pydantic import ValidationError

from app_server.agent.plan_blocks import Piece, PlanSplitter
from app_server.agent.turn import AgentTurn
from app_server.items import Item
from app_server.model.events import Delta, Started
from app_server.model.items import Message, ModelItem, Opaque, Reasoning
from protocol.items import (
    AgentMessageDeltaNotification,
    AgentMessageItem,
    MessagePhase,
    PlanDeltaNotification,
    PlanItem,
    ReasoningItem,
    ReasoningSummaryPartAddedNotification,
    ReasoningSummaryTextDeltaNotification,
    ReasoningTextDeltaNotification,
    WebSearchAction,
    WebSearchItem,
)

_SEARCH_ACTIONS = {"search": "search", "open_page": "openPage", "find_in_page": "findInPage"}


class Streamed:
    """By itself, an output item that the editor is not shown."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._items = ExitStack()
        self.item_ids: list[str] = []

    def add(self, delta: Delta) -> None:
        pass

    def finish(self, item: ModelItem) -> None:
        """Take the item's final form, which has the last word."""

    def close(self) -> None:
        self._items.close()

    def partial_text(self) -> str:
        return ""

    def _open(self, item: Item, refresh: Callable[[], None] = lambda: None) -> Item:
        scope = self._turn.scope
        self.item_ids.append(item.id)
        return self._items.enter_context(scope.thread.items.open(scope.id, item, refresh))

    def _address(self, item_id: str) -> dict[str, Any]:
        return self._turn.address | {"item_id": item_id}


Presenter = Callable[[AgentTurn, Started], Streamed]


def show(turn: AgentTurn, started: Started) -> Streamed:
    if started.kind == "message":
        kind = _PlanningMessage if turn.spec.settings.mode == "plan" else _Message
        return kind(turn, started)
    if started.kind == "reasoning":
        return _Reasoning(turn, started)
    if started.kind == "web_search":
        return _WebSearch(turn, started)
    return Streamed(turn)


class _Message(Streamed):
    def __init__(self, turn: AgentTurn, started: Started) -> None:
        super().__init__(turn)
        self._pieces: list[str] = []
        item_id = turn.history.unique_id(started.key)
        self._item = AgentMessageItem(id=item_id, phase=_phase(started.phase))
        self._to = self._address(item_id)
        self._open(self._item, self._refresh)

    def add(self, delta: Delta) -> None:
        self._say(delta.text)

    def finish(self, item: ModelItem) -> None:
        if isinstance(item, Message):
            self._take_final_text(item.text)
            self._item.phase = _phase(item.phase) or self._item.phase
            self._turn.last_message = self._item

    def partial_text(self) -> str:
        return "".join(self._pieces)

    def _take_final_text(self, text: str) -> None:
        self._pieces = [text]

    def _say(self, text: str) -> None:
        self._pieces.append(text)
        self._turn.scope.emit(AgentMessageDeltaNotification(**self._to, delta=text))

    def _refresh(self) -> None:
        self._item.text = "".join(self._pieces)


class _PlanningMessage(_Message):
    """A message whose `<proposed_plan>` block becomes an item of its own."""

    def __init__(self, turn: AgentTurn, started: Started) -> None:
        super().__init__(turn, started)
        self._splitter = PlanSplitter()
        self._received: list[str] = []
        self._plan: PlanItem | None = None

    def add(self, delta: Delta) -> None:
        self._feed(delta.text)

    def close(self) -> None:
        with self._items:
            self._route(self._splitter.finish())

    def partial_text(self) -> str:
        return "".join(self._received)

    def _take_final_text(self, text: str) -> None:
        self._feed(text[len(self.partial_text()) :])

    def _feed(self, text: str) -> None:
        self._received.append(text)
        self._route(self._splitter.feed(text))

    def _route(self, pieces: list[Piece]) -> None:
        for in_plan, text in pieces:
            if not in_plan:
                self._say(text)
                continue
            self._plan = self._plan or self._open(PlanItem(id=f"{self._item.id}-plan"))
            self._plan.text += text
            self._turn.scope.emit(PlanDeltaNotification(**self._address(self._plan.id), delta=text))


class _Reasoning(Streamed):
    def __init__(self, turn: AgentTurn, started: Started) -> None:
        super().__init__(turn)
        self._summary: dict[int, list[str]] = {}
        self._content: dict[int, list[str]] = {}
        self._item = ReasoningItem(id=turn.history.unique_id(started.key))
        self._to = self._address(self._item.id)
        self._open(self._item, self._refresh)

    def add(self, delta: Delta) -> None:
        emit, index, text = self._turn.scope.emit, delta.index, delta.text
        if delta.kind != "summary":
            self._content.setdefault(index, []).append(text)
            emit(ReasoningTextDeltaNotification(**self._to, delta=text, content_index=index))
            return
        if index not in self._summary:
            emit(ReasoningSummaryPartAddedNotification(**self._to, summary_index=index))
        self._summary.setdefault(index, []).append(text)
        emit(ReasoningSummaryTextDeltaNotification(**self._to, delta=text, summary_index=index))

    def finish(self, item: ModelItem) -> None:
        if isinstance(item, Reasoning):
            self._summary = {n: [text] for n, text in enumerate(item.summary)} or self._summary
            self._content = {n: [text] for n, text in enumerate(item.content)} or self._content

    def _refresh(self) -> None:
        self._item.summary = ["".join(pieces) for _, pieces in sorted(self._summary.items())]
        self._item.content = ["".join(pieces) for _, pieces in sorted(self._content.items())]


class _WebSearch(Streamed):
    def __init__(self, turn: AgentTurn, started: Started) -> None:
        super().__init__(turn)
        item_id = turn.history.unique_id(started.key)
        self._item = self._open(WebSearchItem(id=item_id, action=WebSearchAction()))

    def finish(self, item: ModelItem) -> None:
        raw = item.raw.get("action") if isinstance(item, Opaque) else None
        if not isinstance(raw, dict):
            return
        try:
            kind = _SEARCH_ACTIONS.get(str(raw.get("type")), "other")
            action = self._item.action = WebSearchAction.model_validate(raw | {"type": kind})
        except ValidationError:
            return  # The search is shown without its details; the response goes on.
        self._item.query = action.query or ", ".join(action.queries or ()) or action.url or ""


def _phase(phase: str | None) -> MessagePhase | None:
    return next((known for known in get_args(MessagePhase) if known == phase), None)
