"""Turns one stream of Anthropic's Messages API into `Started`, `Delta` and `Finished`. No I/O.

Only the stop reason says whether an answer stands, so text and calls are finished at the end. Were
text stored before a retry, the next thinking block would follow words that it never saw.
"""

from dataclasses import dataclass, field
from typing import Literal

from app_server.model.events import Delta, Event, Finished, Paused, Started, Usage
from app_server.model.faults import ReportedError
from app_server.model.items import Call, ModelItem, Reasoning, message
from app_server.model.parsing import arguments_of, without_placeholder
from app_server.model.payloads import Json, count, string, table, tables
from app_server.model.wires.base import StreamReader, Target
from app_server.model.wires.forms import fresh_id

Kind = Literal["message", "reasoning", "call"]

_KINDS: dict[str, Kind] = {
    "text": "message",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "call",
}
# For each kind of delta: the type of its block, and the member that holds its text.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}
_WHOLE = ("", "end_turn", "tool_use", "stop_sequence", "pause_turn")


@dataclass(slots=True)
class _Block:
    key: str
    kind: Kind
    opening: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)  # By the member that they add to.
    finished: bool = False

    def joined(self, member: str) -> str:
        return "".join(self.pieces.get(member, ()))


class AnthropicReader(StreamReader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._blocks: list[_Block] = []
        self._by_index: dict[str, _Block] = {}
        self._counts: Json = {}
        self._ending: Json = {}  # The stop reason and its details.
        self._call_ids = {""}

    def feed(self, event: Json) -> list[Event]:
        index = str(event.get("index"))
        match event.get("type"):
            case "content_block_delta":
                return self._delta(index, table(event.get("delta")))
            case "content_block_start":
                return self._open(index, table(event.get("content_block")))
            case "content_block_stop":
                return self._stop(index)
            case "message_start":
                self._count(table(event.get("message")))
            case "message_delta":
                self._count(event)
                self._ending |= {k: v for k, v in table(event.get("delta")).items() if v}
            case "message_stop":
                return self._end()
            case kind if kind == "error" or event.get("error"):
                raise ReportedError(event)
        return []

    def feed_whole(self, response: Json) -> list[Event]:
        if "content" not in response:
            raise ReportedError(response)
        self._count(response)
        self._ending = response
        blocks = enumerate(tables(response["content"]))
        return [event for n, block in blocks for event in self._open(str(n), block)] + self._end()

    def close(self, marked: bool) -> list[Event]:
        return self._end() if self._ending.get("stop_reason") else []

    def _open(self, index: str, opening: Json) -> list[Event]:
        kind = _KINDS.get(string(opening.get("type")))
        if kind is None:  # Such blocks come from tools of the provider's, and we offer none.
            self._by_index.pop(index, None)
            return []
        block = _Block(fresh_id("rs" if kind == "reasoning" else "item"), kind, opening)
        self._blocks.append(block)
        self._by_index[index] = block
        events: list[Event] = [Started(block.key, kind)]
        for member in ("text", "thinking", "signature"):
            events += self._add(block, member, string(opening.get(member)))
        return events

    def _delta(self, index: str, delta: Json) -> list[Event]:
        block_type, member = _DELTAS.get(string(delta.get("type")), ("", ""))
        if not block_type:
            return []
        text, block = string(delta.get(member)), self._by_index.get(index)
        if block and block.opening["type"] == block_type:
            return self._add(block, member, text)
        if member in ("text", "thinking") and text:  # Its block was never announced.
            return self._open(index, {"type": block_type, member: text})
        return []

    def _add(self, block: _Block, member: str, text: str) -> list[Event]:
        if not text or block.finished:
            return []
        block.pieces.setdefault(member, []).append(text)
        match block.kind, member:
            case "message", "text":
                return [Delta(block.key, "text", text)]
            case "reasoning", "thinking":
                return [Delta(block.key, "summary", text)]
        return []

    def _stop(self, index: str) -> list[Event]:
        """Thinking is finished at once, unless that would put it before an earlier block."""
        first_open = next((block for block in self._blocks if not block.finished), None)
        if first_open and first_open is self._by_index.get(index):
            return [self._finish(first_open)] if first_open.kind == "reasoning" else []
        return []

    def _end(self) -> list[Event]:
        self.complete = True
        reason = string(self._ending.get("stop_reason"))
        if reason not in _WHOLE:
            details = string(table(self._ending.get("stop_details")).get("explanation"))
            self.stop_early(reason, details)
            return []
        events: list[Event] = [self._finish(block) for block in self._blocks if not block.finished]
        return [*events, Paused()] if reason == "pause_turn" else events

    def _finish(self, block: _Block) -> Finished:
        block.finished = True
        return Finished(block.key, self._build(block))

    def _build(self, block: _Block) -> ModelItem:
        opening = block.opening
        if block.kind == "message":
            return message("assistant", block.joined("text"))
        if block.kind == "call":
            call_id = string(opening.get("id"))
            self._call_ids.add(call_id := block.key if call_id in self._call_ids else call_id)
            arguments = without_placeholder(block.joined("partial_json")) or arguments_of(opening)
            name = string(opening.get("name")) or "unnamed"
            return Call(call_id=call_id, name=name, arguments=arguments or "{}")
        sealed = {"signature": block.joined("signature"), "data": string(opening.get("data"))}
        seal = "signature" if opening["type"] == "thinking" else "data"
        # A block with no signature would be refused, so it is shown but never sent back.
        members = {"type": opening["type"], seal: sealed[seal]} if sealed[seal] else {}
        thought = block.joined("thinking")
        summary = [thought] if thought else []
        return Reasoning(id=block.key, summary=summary, native=self.target.native(members))

    def _count(self, holder: Json) -> None:
        """Counts are running totals, and `input_tokens` leaves out all that the cache touched."""
        counts = self._counts
        counts |= {name: value for name, value in table(holder.get("usage")).items() if value}
        cached = count(counts.get("cache_read_input_tokens"))
        written = count(counts.get("cache_creation_input_tokens"))
        self.usage = Usage(
            input=count(counts.get("input_tokens")) + cached + written,
            cached=cached,
            cache_write=written,
            output=count(counts.get("output_tokens")),
            reasoning=count(table(counts.get("output_tokens_details")).get("thinking_tokens")),
        )
