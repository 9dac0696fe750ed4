"""Turns one Chat Completions stream into `Started`, `Delta` and `Finished`. No I/O."""

from dataclasses import dataclass, field
from typing import Literal

from app_server.model.events import Delta, Event, Finished, Started
from app_server.model.faults import ReportedError
from app_server.model.items import Call, Reasoning, message
from app_server.model.parsing import arguments_of, parse_usage, texts
from app_server.model.payloads import Json, decode, string, table, tables
from app_server.model.wires.base import StreamReader
from app_server.model.wires.forms import fresh_id

_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}

Channel = Literal["text", "reasoning"]


@dataclass(slots=True)
class _OpenText:
    key: str
    pieces: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _OpenCall:
    call_id: str = ""
    name: str = ""
    arguments: str = ""


class ChatReader(StreamReader):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        self._texts: dict[Channel, _OpenText] = {}
        self._calls: list[_OpenCall] = []
        self._calls_by_index: dict[str, _OpenCall] = {}
        self._finish_reason = ""

    def feed(self, event: Json) -> list[Event]:
        self.usage = parse_usage(event.get("usage")) or self.usage
        if event.get("error"):
            raise ReportedError(event)
        for choice in tables(event.get("choices"))[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise ReportedError(choice)
            self._finish_reason = string(choice.get("finish_reason")) or self._finish_reason
            return self._take(table(choice.get("delta") or choice.get("message")))
        return []

    def feed_whole(self, response: Json) -> list[Event]:
        if "choices" not in response:
            raise ReportedError(response)
        return self.feed(response) + self.close(marked=True)

    def close(self, marked: bool) -> list[Event]:
        """Usage follows the finish reason, so only the stream's end completes the response."""
        if not (self._finish_reason or (marked and (self._texts or self._calls))):
            return []
        self.complete = True
        if reason := _CUT_SHORT.get(self._finish_reason):
            self.stop_early(reason)
            return []
        # What was said comes before what is called.
        return [*map(self._finish_text, list(self._texts)), *self._finish_calls()]

    def _take(self, delta: Json) -> list[Event]:
        events: list[Event] = []
        if thought := string(delta.get("reasoning_content") or delta.get("reasoning")):
            events += self._add_text("reasoning", thought)
        if text := "".join(texts(delta.get("content") or delta.get("refusal"))):
            if "reasoning" in self._texts:
                events.append(self._finish_text("reasoning"))
            events += self._add_text("text", text)
        for piece in tables(delta.get("tool_calls")):
            self._add_to_call(piece)
        return events

    def _add_text(self, channel: Channel, text: str) -> list[Event]:
        events: list[Event] = []
        if channel not in self._texts:
            key = fresh_id("item" if channel == "text" else "rs")
            self._texts[channel] = _OpenText(key)
            events.append(Started(key, "message" if channel == "text" else "reasoning"))
        self._texts[channel].pieces.append(text)
        return [*events, Delta(self._texts[channel].key, channel, text)]

    def _finish_text(self, channel: Channel) -> Finished:
        open_text = self._texts.pop(channel)
        key, text = open_text.key, "".join(open_text.pieces)
        if channel == "text":
            return Finished(key, message("assistant", text))
        return Finished(key, Reasoning(id=key, content=[text], provider=self.provider))

    def _add_to_call(self, piece: Json) -> None:
        """Pieces of a call share an index, but some servers give none, or the same one to all."""
        index, call_id = str(piece.get("index")), string(piece.get("id"))
        function = table(piece.get("function"))
        name = string(function.get("name"))
        call = self._calls_by_index.get(index)
        if call is None or (name and call.name and _starts_anew(call, call_id, function)):
            call = self._calls_by_index[index] = _OpenCall()
            self._calls.append(call)
        call.call_id = call.call_id or call_id
        call.name = call.name or name
        call.arguments += arguments_of(function)

    def _finish_calls(self) -> list[Event]:
        events: list[Event] = []
        taken = {""}
        for call in self._calls:
            key = fresh_id("call")
            taken.add(call_id := key if call.call_id in taken else call.call_id)
            item = Call(call_id=call_id, name=call.name or "unnamed", arguments=call.arguments)
            events += Started(key, "call"), Finished(key, item)
        return events


def _starts_anew(call: _OpenCall, call_id: str, function: Json) -> bool:
    if call_id and call.call_id:
        return call_id != call.call_id
    return bool(arguments_of(function)) and decode(call.arguments) is not None
