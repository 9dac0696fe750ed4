"""The model's view of a log.

Records are only appended, so every request extends the one before, in
this process or in any that replays the log. Only a new head or a reset starts another prefix.
The log is written first and memory second, so a failed write leaves the two alike.
"""

from collections.abc import Sequence
from typing import Literal, Self

import anyio
from pydantic import Field

from app_server.agent.usage import StoredUsage
from app_server.ids import new_id
from app_server.model.items import (
    Call,
    CallOutput,
    Configuration,
    Frozen,
    Image,
    ModelItem,
    Part,
    Text,
    ToolSpec,
)
from app_server.model.render_cache import RenderCache
from app_server.store.log import END, Entry, Log
from protocol.base import dump

BYTES_PER_TOKEN = 3  # Low for prose and about right for code: compacting early is the lesser evil.
TOKENS_PER_IMAGE = 1500
_REPLAY_BATCH = 200


# A part of the context. Its latest message replaces the earlier ones.
ContextTopic = Literal["base", "permissions", "developer", "mode", "instructions", "environment"]
Topic = Literal[
    ContextTopic,
    # From the user or their client.
    "request",
    "attachment",
    # From the server.
    "notice",
    "goal",
    "interruption",
    "configuration",
    # Written by a compaction.
    "summary",
    "earlier request",
    "plan",
    "carry on",
]


class Record(Frozen):
    item: ModelItem
    topic: Topic | None = None  # None for the work itself: answers, calls and their outputs.
    turn: str | None = None  # For a request, the turn that it belongs to.


class Head(Frozen):
    """What comes before the input in every request."""

    provider: str
    model: str
    instructions: str
    tools: list[ToolSpec]
    cache_key: str  # The first thread's id: a fork keeps it, and so finds the same cache.
    withheld: list[str] = []  # The kinds of tool that were left out of `tools`.
    # As it was at the start, for models to which a change is appended as an item.
    configuration: Configuration = Field(default_factory=Configuration)


class Reset(Frozen):
    """Records that replace all before them."""

    records: list[Record]
    # Set if only this provider can read them. For any other, the earlier records still stand.
    provider: str | None = None


class History:
    def __init__(self, log: Log, provider: str | None) -> None:
        self.log = log
        self.provider = provider
        self.head: Head | None = None
        self.sent = 0  # How many of the records the latest request held.
        self.render_cache = RenderCache()
        self._ids: set[str] = set()  # They outlast a reset, as the editor's items do.
        self._clear()

    @classmethod
    async def load(cls, log: Log, provider: str | None) -> Self:
        """Replay the log from the last reset that `provider` can read."""
        await log.database.caught_up()
        history = cls(log, provider)
        if head := log.latest("head"):
            history.head = log.parse(head, Head)
        after = 0
        for entry in log.newest_first("reset"):
            reset = log.parse(entry, Reset)
            if reset.provider in (None, provider):
                history._add(reset.records, len(entry.data))
                after = entry.position
                break
        # Counts made after another provider's reset are of a shorter history than this one.
        counted_until = next((each.position for each in log.read("reset", after=after)), END)
        while entries := log.read("model", "delivered", "usage", after=after, limit=_REPLAY_BATCH):
            for entry in entries:
                if entry.kind == "model":
                    history._add_entries([entry])
                elif entry.kind == "delivered":
                    history._add_entries(history._queued(entry.position))
                elif entry.position < counted_until:
                    usage = log.parse(entry, StoredUsage)
                    if usage.measures_history:
                        history.measure(usage.last.total_tokens)
            after = entries[-1].position
            await anyio.lowlevel.checkpoint()
        return history

    def append(self, records: Sequence[Record]) -> None:
        data = [dump(record) for record in records]
        if data:
            with self.log.database.together():
                for each in data:
                    self.log.append("model", each)
            self._add(records, sum(map(len, data)))

    def deliver(self) -> None:
        """Take in what was queued."""
        if queued := self._queued():
            self.log.append("delivered", b"{}")
            self._add_entries(queued)

    def set_head(self, head: Head) -> int:
        """Returns the head's position in the log."""
        position = self.log.append("head", dump(head))
        self.head = head
        return position

    def reset(self, reset: Reset) -> int:
        """Returns the reset's position in the log."""
        data = dump(reset)
        position = self.log.append("reset", data)
        self._clear()
        self._add(reset.records, len(data))
        return position

    def answer_open_calls(self, text: str) -> None:
        """Providers refuse a history in which a call has no output."""
        self.append([Record(item=failure_of(call, text)) for call in self._open_calls.values()])

    def items(self) -> list[ModelItem]:
        return [record.item for record in self.records]

    @property
    def has_work(self) -> bool:
        """Whether a summary could replace anything: it keeps context and one turn's requests."""
        turns = {record.turn for record in self.records if record.topic == "request"}
        return len(turns) > 1 or any(record.topic is None for record in self.records)

    def unique_id(self, wanted: str) -> str:
        """Some servers number ids from zero in each response, and clients key items by id."""
        chosen = wanted if wanted and wanted not in self._ids else new_id()
        self._ids.add(chosen)
        return chosen

    def measure(self, tokens: int) -> None:
        """Take the provider's count for the head and all the records so far."""
        self._measured, self._estimated = tokens, 0

    def tokens(self) -> int:
        """The size of the next request: the last count, and an estimate for what came since."""
        base = self._measured or (len(dump(self.head)) // BYTES_PER_TOKEN if self.head else 0)
        return base + self._estimated

    def queued_tokens(self) -> int:
        entries = self._queued()
        records = [self.log.parse(entry, Record) for entry in entries]
        return estimate(records, sum(len(entry.data) for entry in entries))

    def _clear(self) -> None:
        self.records: list[Record] = []
        self.topics: dict[Topic, Record] = {}
        self._open_calls: dict[str, Call] = {}
        self.measure(0)

    def _queued(self, before: int = END) -> list[Entry]:
        delivered = self.log.latest("delivered", before)
        return self.log.read("queued", after=delivered.position if delivered else 0, before=before)

    def _add_entries(self, entries: list[Entry]) -> None:
        records = [self.log.parse(entry, Record) for entry in entries]
        self._add(records, sum(len(entry.data) for entry in entries))

    def _add(self, records: Sequence[Record], size: int) -> None:
        self.records += records
        self._estimated += estimate(records, size)
        for record in records:
            item = record.item
            if record.topic:
                self.topics[record.topic] = record
            if isinstance(item, Call):
                self._open_calls[item.call_id] = item
                self._ids.add(item.call_id)
            elif isinstance(item, CallOutput):
                self._open_calls.pop(item.call_id, None)
            elif item_id := getattr(item, "id", None):
                self._ids.add(item_id)


def failure_of(call: Call, text: str) -> CallOutput:
    content: list[Part] = [Text(text=text)]
    return CallOutput(call_id=call.call_id, content=content, custom=call.custom, failed=True)


def estimate(records: Sequence[Record], size: int) -> int:
    """The tokens in records whose JSON has `size` bytes. An image's bytes say nothing of them."""
    images = [
        part
        for record in records
        for part in getattr(record.item, "content", ())
        if isinstance(part, Image)
    ]
    text_size = size - sum(len(image.url) for image in images)
    return text_size // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE
