"""Turns an answer's opening `<think>…</think>` into reasoning, on any wire. Pure.

A server with no parser for a model's reasoning leaves it in the text. A message is therefore
announced only once its first words show which it is. How the text is cut makes no difference.
"""

from dataclasses import dataclass, field
from typing import Literal

from app_server.model.events import Delta, Event, Finished, Started
from app_server.model.items import Message, Reasoning, Text
from app_server.model.wires.forms import fresh_id

OPEN, CLOSE = "<think>", "</think>"
LABEL = "think"


class ThinkTags:
    """For the events of one response."""

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._messages: dict[str, _Message] = {}

    def sort(self, event: Event) -> list[Event]:
        match event:
            case Started(kind="message"):
                self._messages[event.key] = _Message(event, self._provider)
                return []
            case Delta() if event.key in self._messages:
                return self._messages[event.key].add(event.text)
            case Finished(item=Message() as item) if event.key in self._messages:
                return self._messages.pop(event.key).finish(item)
        return [event]


@dataclass(slots=True)
class _Message:
    started: Started
    provider: str
    stage: Literal["opening", "thinking", "gap", "answering"] = "opening"
    undecided: str = ""  # Text that may yet turn out to be a tag.
    thought_key: str = ""
    thought: list[str] = field(default_factory=list)

    def add(self, text: str) -> list[Event]:
        text, self.undecided = self.undecided + text, ""
        match self.stage:
            case "opening" if text.lstrip().startswith(OPEN):
                self.stage, self.thought_key = "thinking", fresh_id("rs")
                rest = text.lstrip().removeprefix(OPEN)
                return [Started(self.thought_key, "reasoning"), *self.add(rest)]
            case "opening" if OPEN.startswith(text.lstrip()):
                self.undecided = text
                return []
            case "thinking":
                return self._add_to_thought(text)
            case "answering":
                return [Delta(self.started.key, "text", text)]
        return self._begin_answer(text.lstrip() if self.stage == "gap" else text)

    def finish(self, item: Message) -> list[Event]:
        events: list[Event] = []
        if self.stage == "opening":
            events = self._begin_answer(self.undecided) or [self.started]
        elif self.stage == "thinking":
            events = self._end_thought(self.undecided)
        if self.thought_key:
            answer = Text(text=item.text.partition(CLOSE)[2].lstrip())
            item = item.model_copy(update={"content": [answer]})
            if self.stage == "gap":  # It has no words, and was never announced.
                return events
        return [*events, Finished(self.started.key, item)]

    def _add_to_thought(self, text: str) -> list[Event]:
        thought, closed, rest = text.partition(CLOSE)
        if closed:
            return self._end_thought(thought) + self.add(rest)
        start = text.rfind("<")
        if start >= 0 and CLOSE.startswith(text[start:]):
            thought, self.undecided = text[:start], text[start:]
        return self._think(thought)

    def _think(self, text: str) -> list[Event]:
        self.thought.append(text)
        return [Delta(self.thought_key, "reasoning", text)] if text else []

    def _end_thought(self, text: str) -> list[Event]:
        events, self.stage, key = self._think(text), "gap", self.thought_key
        content = ["".join(self.thought)]
        item = Reasoning(id=key, content=content, provider=self.provider, label=LABEL)
        return [*events, Finished(key, item)]

    def _begin_answer(self, text: str) -> list[Event]:
        if not text:
            return []
        self.stage = "answering"
        return [self.started, Delta(self.started.key, "text", text)]
