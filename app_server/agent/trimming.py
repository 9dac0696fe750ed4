"""Cutting a history down while keeping it valid. Pure."""

from collections.abc import Sequence
from typing import TypeVar, cast, get_args

from app_server.agent.history import ContextTopic, Record, estimate, failure_of
from app_server.model.items import (
    Call,
    CallOutput,
    Image,
    Message,
    ModelItem,
    Opaque,
    Output,
    Part,
    Reasoning,
    Text,
)
from protocol.base import dump

KEPT_SHARE = 0.6
LARGE_TOKENS = 2000  # No window that an agent can work in is filled by less.

Item = TypeVar("Item", bound=ModelItem)


def shrunk(records: Sequence[Record]) -> list[Record]:
    """About `KEPT_SHARE` of the records, by size, with each call and its output kept or cut whole.

    First to go is whatever is too large by itself, then calls, then messages, each oldest first.
    Context and an earlier summary go last.
    """
    groups: dict[object, list[int]] = {}
    sizes = list(map(_tokens, records))
    for index, record in enumerate(records):
        if not isinstance(record.item, Reasoning):  # It is only valid beside what it led to.
            groups.setdefault(getattr(record.item, "call_id", index), []).append(index)
    target = sum(sizes) * KEPT_SHARE

    def size(group: list[int]) -> int:
        return sum(sizes[index] for index in group)

    def worth(group: list[int]) -> int:
        first = records[group[0]]
        if first.topic and not first.turn:
            return 3
        return 0 if size(group) > target else 1 if isinstance(first.item, Call) else 2

    kept = sorted(groups.values(), key=worth)
    left, cut = sum(map(size, kept)), 0
    while left > target:
        left -= size(kept[cut])
        cut += 1
    indices = sorted(index for group in kept[cut:] for index in group)
    return without_reasoning([records[index] for index in indices])


def earlier_work(records: Sequence[Record], turn_id: str) -> list[Record]:
    """All but the context and what the user said in this turn."""
    kept = (*get_args(ContextTopic), "configuration")
    return [record for record in records if record.topic not in kept and record.turn != turn_id]


def is_large(records: Sequence[Record]) -> bool:
    return sum(map(_tokens, records)) >= LARGE_TOKENS


def plain(item: Item) -> Item:
    """Without its provider's own members, which tie it to the reasoning that came with it."""
    if isinstance(item, Output) and item.native:
        return cast(Item, item.model_copy(update={"native": None}))
    return item


def without_reasoning(records: Sequence[Record]) -> list[Record]:
    kept = (record for record in records if not isinstance(record.item, Reasoning))
    return [record.model_copy(update={"item": plain(record.item)}) for record in kept]


def without_extras(records: Sequence[Record]) -> list[Record]:
    """Only text and calls, which every provider takes."""
    kept = []
    for record in without_reasoning(records):
        item = record.item
        if isinstance(item, Message | CallOutput):
            item = item.model_copy(update={"content": list(map(_as_text, item.content))})
        if not isinstance(item, Opaque):
            kept.append(record.model_copy(update={"item": item}))
    return kept


def made_valid(records: Sequence[Record]) -> list[Record]:
    """Records from elsewhere, with one output for each call and no reasoning left dangling."""
    valid: list[Record] = []
    unanswered: dict[str, Call] = {}

    def drop_reasoning() -> None:
        while valid and isinstance(valid[-1].item, Reasoning):
            valid.pop()

    def close() -> None:
        drop_reasoning()
        valid.extend(Record(item=failure_of(call, "aborted")) for call in unanswered.values())
        unanswered.clear()

    for record in records:
        item = record.item
        if isinstance(item, Call):
            if item.call_id in unanswered:
                continue
            unanswered[item.call_id] = item
        elif isinstance(item, CallOutput):
            if unanswered.pop(item.call_id, None) is None:
                continue
            drop_reasoning()
        elif is_blank(item):
            drop_reasoning()
        elif isinstance(item, Message) and item.role != "assistant":
            close()
        valid.append(record)
    close()
    return valid


def is_blank(item: ModelItem) -> bool:
    """An answer with no words is never sent, so reasoning that led to it would be sent alone."""
    return isinstance(item, Message) and item.role == "assistant" and not item.text.strip()


def _tokens(record: Record) -> int:
    return estimate([record], len(dump(record)))


def _as_text(part: Part) -> Part:
    return (
        Text(text="[An image that the model could not take.]") if isinstance(part, Image) else part
    )
