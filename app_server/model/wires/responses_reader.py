"""Turns the events of one Responses stream into `Started`, `Delta` and `Finished`. No I/O.

Servers leave out events, ids and indices, change ids midway, and repeat themselves. So nothing is
required: an event goes to the open item that fits it best, and each item is built from all that
was said about it, the latest word first. Every item of a complete response is finished once.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from app_server.model.events import Delta, Event, Finished, ReasoningDropped, Started
from app_server.model.faults import ReportedError
from app_server.model.items import ModelItem, Native, Opaque
from app_server.model.parsing import (
    arguments_of,
    known_phase,
    parse_item,
    parse_usage,
    texts,
    without_placeholder,
)
from app_server.model.payloads import Json, count, string, table, tables
from app_server.model.wires.base import StreamReader, Target
from app_server.model.wires.forms import fresh_id

Kind = Literal["message", "reasoning", "web_search", "call", "other"]
Channel = Literal["text", "summary", "reasoning"]

_KINDS: dict[str, Kind] = {
    "message": "message",
    "reasoning": "reasoning",
    "web_search_call": "web_search",
    "function_call": "call",
    "custom_tool_call": "call",
}
# For each kind of delta: the type of its item, and where its text goes. Arguments are not shown.
_DELTAS: dict[str, tuple[str, Channel | None]] = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
    "response.reasoning.delta": ("reasoning", "reasoning"),
    "response.function_call_arguments.delta": ("function_call", None),
    "response.custom_tool_call_input.delta": ("custom_tool_call", None),
}
_ARGUMENTS_DONE = ("response.function_call_arguments.done", "response.custom_tool_call_input.done")
_ENDINGS = ("response.completed", "response.done", "response.incomplete", "response.failed")
_NOT_WHOLE = ("incomplete", "cancelled", "canceled", "expired")
_HELD_BY_THE_ITEM = ("call_id", "arguments", "input", "encrypted_content")


@dataclass(slots=True, eq=False)
class _Slot:
    key: str
    kind: Kind
    position: Any
    raw: Json
    names: set[str]  # Every id and call id that it has gone by.
    pieces: defaultdict[tuple[Channel | None, int], list[str]] = field(
        default_factory=lambda: defaultdict(list)
    )
    done: Json | None = None  # Its last form, while it waits to be finished.
    finished: bool = False

    @property
    def is_closed(self) -> bool:
        return self.finished or self.done is not None

    def streamed(self, channel: Channel | None) -> list[str]:
        indices = sorted(index for kind, index in self.pieces if kind == channel)
        return ["".join(self.pieces[channel, index]) for index in indices]


class ResponseReader(StreamReader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._verbatim = target.dialect.verbatim_items
        self._waiting: list[_Slot] = []
        self._slots: list[_Slot] = []
        self._call_ids: set[str] = set()
        self._out: list[Event] = []
        self._recent: tuple[object, _Slot] | None = None  # Where the last delta went.

    def feed(self, event: Json) -> list[Event]:
        self._out = []
        kind = string(event.get("type"))
        if kind in _DELTAS:
            self._delta(kind, event)
        elif kind == "response.output_item.added":
            self._added(table(event.get("item")), event.get("output_index"))
        elif kind == "response.output_item.done":
            self._done(table(event.get("item")), event.get("output_index"))
        elif kind in _ARGUMENTS_DONE:
            self._arguments_done(event)
        elif kind in _ENDINGS:
            self._end(kind, table(event.get("response")) or event)
        elif kind in ("error", "response.error") or event.get("error"):
            raise ReportedError(event)
        return self._out

    def feed_whole(self, response: Json) -> list[Event]:
        if "output" not in response:
            raise ReportedError(response)
        return self.feed({"type": "response.completed", "response": response})

    def close(self, marked: bool) -> list[Event]:
        return self.feed({"type": "response.completed"}) if marked and self._slots else []

    def _delta(self, kind: str, event: Json) -> None:
        text = event.get("delta")
        if not text or not isinstance(text, str):
            return
        item_type, channel = _DELTAS[kind]
        address = (kind, event.get("item_id"), event.get("output_index"))
        if self._recent and self._recent[0] == address:
            slot = self._recent[1]
        else:
            about = {"type": item_type, "id": address[1]}
            slot = self._find(about, address[2]) or self._open(about, address[2])
            self._recent = (address, slot)
        index = 0
        if item_type == "reasoning":
            index = count(event.get("summary_index") or event.get("content_index"))
            index = min(index, len(slot.pieces))  # Parts are a list, so they cannot skip far ahead.
        slot.pieces[channel, index].append(text)
        if channel:
            self._out.append(Delta(slot.key, channel, text, index))

    def _added(self, item: Json, position: Any) -> None:
        slot = self._find(item, position)
        if slot and slot.position == position and slot.names >= _names(item) > set():
            _update(slot, item)  # Announced twice, or after its first delta.
        elif item:
            self._open(item, position)

    def _arguments_done(self, event: Json) -> None:
        about = {"type": "function_call", "id": event.get("item_id")}
        if slot := self._find(about, event.get("output_index")):
            _update(slot, {"name": event.get("name")})
            if arguments := arguments_of(event):
                slot.pieces[None, 0] = [arguments]

    def _done(self, item: Json, position: Any) -> None:
        if not item or any(slot.is_closed and _repeats(slot, item) for slot in self._slots):
            return
        slot = self._find(item, position) or self._open(item, position)
        bare = not (item.get("encrypted_content") or item.get("content"))
        if self._waiting or (slot.kind == "reasoning" and bare):
            # Azure may give sealed reasoning only at the end. What follows keeps its place.
            _update(slot, item)
            slot.done, self._recent = item, None
            self._waiting.append(slot)
        else:
            self._finish(slot, item)

    def _end(self, kind: str, response: Json) -> None:
        self.usage = parse_usage(response.get("usage"))
        status = response.get("status")
        if kind == "response.failed" or status == "failed":
            raise ReportedError(response)
        output, slots = tables(response.get("output")), self._slots
        if kind == "response.incomplete" or status in _NOT_WHOLE:
            reason = string(table(response.get("incomplete_details")).get("reason"))
            self.stop_early(reason or string(status) or "unknown")
            # Its words are worth keeping, but half a call must not run.
            output, slots = [item for item in output if _kind(item) == "message"], []
        pairs = self._pair(output)
        final = {slot: item for item, slot in pairs}
        for waiting in self._waiting if slots else ():
            self._finish(waiting, final.get(waiting) or waiting.done or {})
        for item, slot in pairs:
            if slot is None and (_kind(item) != "message" or any(texts(item.get("content")))):
                slot = self._open(item, None)
            if slot and not slot.finished:
                self._finish(slot, item)
        for slot in slots:
            if not slot.finished:
                self._finish(slot, {})
        # Reasoning of earlier turns is dropped by design. Any other reason means a loss.
        reasons = {string(x.get("reason")) for x in tables(response.get("input_transformations"))}
        self._out += map(ReasoningDropped, sorted(reasons - {"turn_boundary", ""}))
        self.complete = True

    def _pair(self, output: list[Json]) -> list[tuple[Json, _Slot | None]]:
        """Each item of the final list with its streamed self: by name if possible, or by order."""
        free = list(self._slots)
        paired: dict[int, _Slot] = {}
        for by_name in (True, False):
            for place, item in enumerate(output):
                alike = [slot for slot in free if slot.kind == _kind(item)]
                if by_name:
                    name = string(item.get("call_id") or item.get("id"))
                    alike = [slot for slot in alike if name in slot.names]
                if alike and place not in paired:
                    paired[place] = alike[0]
                    free.remove(alike[0])
        return [(item, paired.get(place)) for place, item in enumerate(output)]

    def _find(self, item: Json, position: Any) -> _Slot | None:
        """The open item that this is about: by call id, id or position, or else the newest."""
        names, call_id = _names(item), item.get("call_id")
        best, best_fit = None, (0, False)
        for slot in self._slots:
            if slot.is_closed or slot.kind != _kind(item):
                continue
            fit = (len(names & slot.names), position is not None and position == slot.position)
            elsewhere = None not in (position, slot.position) and position != slot.position
            another_call = call_id and slot.raw.get("call_id") not in (None, call_id)
            if fit >= best_fit and not another_call and (fit[0] or not elsewhere):
                best, best_fit = slot, fit
        return best

    def _open(self, item: Json, position: Any) -> _Slot:
        key, kind = string(item.get("id")), _kind(item)
        if not key or any(slot.key == key for slot in self._slots):
            key = fresh_id("rs" if kind == "reasoning" else "item")
        slot = _Slot(key, kind, position, {}, set())
        _update(slot, item)
        slot.raw.pop("encrypted_content", None)  # An early copy may be partial.
        self._slots.append(slot)
        self._recent = None
        self._out.append(Started(key, kind, known_phase(item.get("phase"))))
        return slot

    def _finish(self, slot: _Slot, item: Json) -> None:
        _update(slot, item)
        slot.finished, self._recent = True, None
        built = self._build(slot, item)
        if native := self._native(slot, item):
            built = built.model_copy(update={"native": native})
        self._out.append(Finished(slot.key, built))

    def _native(self, slot: _Slot, item: Json) -> Native | None:
        """After an item that cannot go back as it came, ids would tie the rest to what is gone."""
        unsealed = slot.kind == "reasoning" and not slot.raw.get("encrypted_content")
        emptied = slot.kind == "message" and not any(texts(item.get("content")))
        self._verbatim &= "type" in item and not (unsealed or emptied)
        if not self._verbatim or slot.kind == "other":
            return None
        return self.target.native({k: v for k, v in item.items() if k not in _HELD_BY_THE_ITEM})

    def _build(self, slot: _Slot, item: Json) -> ModelItem:
        raw = dict(slot.raw)
        if slot.kind == "message":
            text = "".join(self._final_parts(slot, "text", ["".join(texts(raw.get("content")))]))
            raw |= {"type": "message", "role": "assistant", "content": text}
        elif slot.kind == "reasoning":
            raw["id"] = string(raw.get("id")) or slot.key
            raw["summary"] = self._final_parts(slot, "summary", texts(raw.get("summary")))
            raw["content"] = self._final_parts(slot, "reasoning", texts(raw.get("content")))
        elif slot.kind == "call":
            call_id = string(raw.get("call_id")) or string(raw.get("id"))
            if not call_id or call_id in self._call_ids:
                call_id = fresh_id("call")
            self._call_ids.add(call_id)
            final, streamed = arguments_of(item), "".join(slot.streamed(None))
            arguments = (
                (streamed if final == "{}" else "") or final or streamed or arguments_of(raw)
            )
            if raw.get("type") == "function_call":
                arguments = without_placeholder(arguments)
            name = string(raw.get("name")) or "unnamed"
            raw |= {"call_id": call_id, "name": name, "arguments": arguments}
        else:
            # What we never asked for is kept, but sent to nobody: its maker may well refuse it.
            expected = "action" in raw if slot.kind == "web_search" else "encrypted_content" in raw
            return Opaque(provider=self.target.provider if expected else "", raw=item or raw)
        return parse_item(raw, self.target.provider)

    def _final_parts(self, slot: _Slot, channel: Channel, final: list[str]) -> list[str]:
        """The parts of a channel. Any of their text that was not streamed is sent now."""
        if not any(final):
            return slot.streamed(channel)
        for index, text in enumerate(final):
            sent = "".join(slot.pieces.get((channel, index), ()))
            if text != sent and text.startswith(sent):
                self._out.append(Delta(slot.key, channel, text[len(sent) :], index))
        return final


def _kind(item: Json) -> Kind:
    return _KINDS.get(string(item.get("type")) or "message", "other")


def _names(item: Json) -> set[str]:
    return {string(item.get("id")), string(item.get("call_id"))} - {""}


def _update(slot: _Slot, item: Json) -> None:
    slot.raw.update((name, value) for name, value in item.items() if value)
    slot.names |= _names(item)


def _repeats(slot: _Slot, item: Json) -> bool:
    return bool(_names(item)) and all(slot.raw.get(k) == v for k, v in item.items() if v)
