"""A conversation with a model: its history, the input that waits to join it, and its usage.

A thread has one conversation for life. A child, such as a code review, has a history of its own,
and its tokens count in its parent's total.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Literal, NamedTuple

import anyio

from app_server.agent.history import History, Record
from app_server.agent.usage import UsageMeter
from app_server.model.events import Usage
from app_server.model.items import message
from app_server.store.database import Database
from app_server.store.log import Log
from protocol.base import dump

ABORTED = "aborted: the turn was stopped before this call finished, so it may be partly done"


class Held(NamedTuple):
    """A message of the user's that is not stored yet, since a hook may refuse it."""

    text: str
    # Stores it and returns its `shows`. Given False, it stores only what the user sees.
    store: Callable[[bool], list[Callable[[], None]]]
    report: Callable[[Literal["admitted", "refused"]], None]


class Inbox:
    """What was said since the last request. It joins the history where it cannot split a call."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._unshown: list[Callable[[], None]] = []
        self.held: list[Held] = []
        self._request: anyio.CancelScope | None = None

    @property
    def needs_answer(self) -> bool:
        return bool(self._unshown or self.held)

    def store(self, records: Iterable[Record]) -> None:
        """Keep records for the next request, whenever that is made."""
        with self._log.database.together():
            for record in records:
                self._log.append("queued", dump(record))

    def expect_answer(self, shows: list[Callable[[], None]]) -> None:
        """The user has spoken, so a response that has not seen it is dropped.

        Each of `shows` tells clients of one of their items, at the moment when the model gets it.
        """
        self._unshown += shows
        if self._request:
            self._request.cancel()

    def settle_held(self, *, admitted: bool) -> None:
        """Store the oldest held message, or forget it."""
        if admitted:
            self._unshown += self.held[0].store(True)
        self.held.pop(0).report("admitted" if admitted else "refused")

    def show_all(self) -> None:
        """For a turn that asks the model no more. What is still held is shown, but never sent."""
        while self.held:
            self._unshown += self.held.pop(0).store(False)
        self.show()

    def show(self) -> None:
        while self._unshown:
            self._unshown.pop(0)()

    @contextmanager
    def until_the_user_speaks(self) -> Iterator[None]:
        """`expect_answer` cancels this block."""
        try:
            with anyio.CancelScope() as self._request:
                yield
        finally:
            self._request = None


class Conversation:
    def __init__(self, log: Log, parent: "Conversation | None" = None) -> None:
        self.log = log
        self.inbox = Inbox(log)
        self.usage: UsageMeter = parent.usage if parent else UsageMeter(log)
        self.is_child = parent is not None
        self._history: History | None = None

    @property
    def history(self) -> History:
        assert self._history, "`open_history` comes first"
        return self._history

    async def open_history(self, provider: str) -> None:
        """Replay the log as `provider` can read it, unless that is already in memory."""
        if self._history is None or self._history.provider != provider:
            self._history = await History.load(self.log, provider)
        self._history.answer_open_calls(ABORTED)

    def forget_history(self) -> None:
        """The log has lost entries, so it must be replayed."""
        self._history = None

    @contextmanager
    def child(self) -> Iterator["Conversation"]:
        """One that is kept in memory, for the length of the block."""
        with closing(Database(None)) as memory:
            yield Conversation(Log(memory, 0), parent=self)

    def tell(self, text: str) -> None:
        """Leave the model a note, which needs no answer."""
        self.inbox.store([Record(item=message("user", text))])

    async def take_in_inbox(self) -> None:
        await self.log.database.caught_up()
        self.inbox.show()
        self.history.deliver()

    def measure(self, usage: Usage) -> None:
        """Take a count of the tokens in the history as it now stands."""
        self.history.measure(usage.input + usage.output)
        if not self.is_child:
            self.usage.measure(usage)
