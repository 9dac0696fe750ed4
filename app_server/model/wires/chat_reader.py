"""Turns one Chat Completions stream into `Started`, `Delta` and `Finished`. No I/O."""

from dataclasses import dataclass, field
from typing import Any, Literal

from app_server.model.events import Delta, Event, Finished, Started
from app_server.model.faults import ReportedError
from app_server.model.items import Call, Native, Reasoning, message
from app_server.model.parsing import arguments_of, parse_usage, texts, without_placeholder
from app_server.model.payloads import Json, decode, string, table, tables
from app_server.model.wires.base import StreamReader, Target
from app_server.model.wires.chat_members import gather
from app_server.model.wires.forms import fresh_id

# The finish reasons that servers give for a whole answer. Any other means that it is not one.
_WHOLE = {"", "stop", "tool_calls", "tool_call", "function_call", "tool_use", "stop_sequence"}
_WHOLE |= {"end", "end_turn", "eos", "eos_token", "complete", "completed"}
REASONING_MEMBERS = ("reasoning_content", "reasoning", "reasoning_text")
_KNOWN_OF_MESSAGE = {"role", "content", "refusal", "tool_calls", "function_call", "index"}
_KNOWN_OF_MESSAGE |= {*REASONING_MEMBERS}
_KNOWN_OF_CALL = ("index", "id", "type", "function")

Channel = Literal["text", "reasoning"]


@dataclass(slots=True)
class _OpenText:
    key: str
    pieces: list[str] = field(default_factory=list)
    label: str | None = None  # For reasoning: the member or part that it came in.
    members: Json = field(default_factory=dict)


@dataclass(slots=True)
class _OpenCall:
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    members: Json = field(default_factory=dict)


class ChatReader(StreamReader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._texts: dict[Channel, _OpenText] = {}
        self._calls: list[_OpenCall] = []
        self._calls_by_index: dict[str, _OpenCall] = {}
        self._members: Json = {}  # The message's own.
        self._finish_reason = ""

    def feed(self, event: Json) -> list[Event]:
        choice = next(iter(tables(event.get("choices"))), {})
        # Kimi puts usage in the choice, and Groq puts usage and errors in a member of its own.
        for holder in (choice, table(event.get("x_groq")), event):
            if usage := holder.get("usage"):
                self.usage = parse_usage(usage) or self.usage
            if holder.get("error"):
                raise ReportedError(holder)
        if choice.get("finish_reason") == "error":
            raise ReportedError(choice)
        self._finish_reason = string(choice.get("finish_reason")) or self._finish_reason
        return self._take(table(choice.get("delta") or choice.get("message")))

    def is_keep_alive(self, event: Json) -> bool:
        choices = tables(event.get("choices"))
        return not any(value for each in choices for value in _said(each))

    def feed_whole(self, response: Json) -> list[Event]:
        if "choices" not in response:
            raise ReportedError(response)
        return self.feed(response) + self.close(marked=True)

    def close(self, marked: bool) -> list[Event]:
        """Usage follows the finish reason, so only the stream's end completes the response."""
        reason = self._finish_reason
        if not (reason or (marked and (self._texts or self._calls))):
            return []
        self.complete = True
        if reason.lower() not in _WHOLE and reason not in self.target.dialect.finish_reasons:
            self.stop_early(reason)
            return []
        # What was said comes before what is called.
        return [*map(self._finish_text, list(self._texts)), *self._finish_calls()]

    def _take(self, delta: Json) -> list[Event]:
        events: list[Event] = []
        if label := next((name for name in REASONING_MEMBERS if string(delta.get(name))), None):
            events += self._add_text("reasoning", delta[label], label)
        content = delta.get("content") or delta.get("refusal")
        for part in content if isinstance(content, list) else [content]:
            events += self._take_part(part)
        for piece in tables(delta.get("tool_calls")):
            self._add_to_call(piece)
        gather(self._members, delta, _KNOWN_OF_MESSAGE)
        return events

    def _take_part(self, part: Any) -> list[Event]:
        if table(part).get("type") == "thinking":
            events = self._add_text("reasoning", "".join(texts(part.get("thinking"))), "thinking")
            gather(self._texts["reasoning"].members, part, ("type", "thinking"))
            return events
        if not (text := texts([part])[0]):
            return []
        thought = [self._finish_text("reasoning")] if "reasoning" in self._texts else []
        return [*thought, *self._add_text("text", text)]

    def _add_text(self, channel: Channel, text: str, label: str | None = None) -> list[Event]:
        events: list[Event] = []
        if channel not in self._texts:
            key = fresh_id("item" if channel == "text" else "rs")
            self._texts[channel] = _OpenText(key, label=label)
            events.append(Started(key, "message" if channel == "text" else "reasoning"))
        self._texts[channel].pieces.append(text)
        return [*events, Delta(self._texts[channel].key, channel, text)] if text else events

    def _finish_text(self, channel: Channel) -> Finished:
        open_text = self._texts.pop(channel)
        key, text = open_text.key, "".join(open_text.pieces)
        if channel == "text":
            said = message("assistant", text)
            native = None if self._calls else self._native({})
            return Finished(key, said.model_copy(update={"native": native}))
        thought = Reasoning(
            id=key,
            content=[text],
            provider=self.target.provider,
            label=open_text.label,
            native=self.target.native(open_text.members),
        )
        return Finished(key, thought)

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
        gather(call.members, piece, _KNOWN_OF_CALL)
        if unknown := {k: v for k, v in function.items() if v and k not in ("name", "arguments")}:
            gather(call.members, {"function": unknown})

    def _finish_calls(self) -> list[Event]:
        events: list[Event] = []
        taken = {""}
        for call in self._calls:
            key = fresh_id("call")
            taken.add(call_id := key if call.call_id in taken else call.call_id)
            item = Call(
                call_id=call_id,
                name=call.name or "unnamed",
                arguments=without_placeholder(call.arguments),
                native=self._native(call.members),
            )
            events += Started(key, "call"), Finished(key, item)
        return events

    def _native(self, members: Json) -> Native | None:
        """The message's own members go with its first call, or if it has none, with its text."""
        of_message, self._members = self._members, {}
        return self.target.native(members, of_message)


def _said(choice: Json) -> list[Any]:
    return [value for name, value in table(choice.get("delta")).items() if name != "role"]


def _starts_anew(call: _OpenCall, call_id: str, function: Json) -> bool:
    if call_id and call.call_id:
        return call_id != call.call_id
    if call.call_id and call.name == function["name"] and call.arguments.strip() == "{}":
        return False  # A placeholder: this server would have given a new call an id too.
    return bool(arguments_of(function)) and decode(call.arguments) is not None
