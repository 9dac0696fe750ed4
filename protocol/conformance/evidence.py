"""What invariants look at: a transcript, sorted once into calls, turns and items.

Nothing here assumes that a message is valid. Whatever cannot be placed is passed over, and left
for the framing and schema invariants to report.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .exchange import ModelRequest
from .expect import Json
from .schemas import Schema
from .transcript import Message, Side, Transcript

LIFECYCLE = frozenset({"turn/started", "turn/completed", "item/started", "item/completed"})


@dataclass
class Call:
    request: Message
    replies: list[Message] = field(default_factory=list)


@dataclass
class ItemLife:
    turn: "TurnLife"
    starts: list[Message] = field(default_factory=list)
    updates: list[Message] = field(default_factory=list)
    ends: list[Message] = field(default_factory=list)

    @property
    def item(self) -> Json:
        """The item in its latest state."""
        known = self.ends or self.starts
        return member(known[-1].params, "item") if known else {}


@dataclass
class TurnLife:
    starts: list[Message] = field(default_factory=list)
    ends: list[Message] = field(default_factory=list)
    user_messages: int = 0
    # A steer, a retry or a review: after these, a server at the core level may abandon items.
    disturbed: bool = False


class Evidence:
    def __init__(
        self,
        transcript: Transcript,
        schemas: Sequence[Schema],
        model_requests: Sequence[ModelRequest] = (),
    ) -> None:
        self.transcript, self.schemas, self.model_requests = transcript, schemas, model_requests
        self.calls: dict[Side, list[Call]] = {"client": [], "server": []}
        self.strays: dict[Side, list[Message]] = {"client": [], "server": []}
        self.turns: dict[tuple[str, str], TurnLife] = {}
        self.items: dict[tuple[str, str, str], ItemLife] = {}
        self._pair_calls()
        requests = [call.request for call in self.calls["client"]]
        hello = next((request.params for request in requests if request.method == "initialize"), {})
        declined = member(hello, "capabilities").get("optOutNotificationMethods")
        self.opted_out = set(map(str, declined if isinstance(declined, list) else []))
        # The line at which the client first stopped following each thread.
        self.left = {
            str(request.params.get("threadId")): request.index
            for request in reversed(requests)
            if request.method == "thread/unsubscribe"
        }
        joined = self._joined_late()
        # What the server said about each thread while the client was sure to hear all of it.
        self.heard = [
            message
            for message in transcript.sent_by("server")
            if isinstance(thread := message.params.get("threadId"), str)
            and joined.get(thread, -1)
            < message.index
            < self.left.get(thread, len(transcript.messages))
            and not self.opted_out & LIFECYCLE
        ]
        for message in self.heard:
            self._place(message)

    def _joined_late(self) -> dict[str, int]:
        """For each thread that the client first met in mid-turn, the line where that turn ends."""
        joined: dict[str, int] = {}
        seen = set()
        for message in self.transcript.sent_by("server"):
            thread = str(message.params.get("threadId"))
            if message.method == "turn/completed" and thread not in seen and thread in joined:
                joined[thread] = message.index
            if message.method in ("turn/started", "turn/completed"):
                seen.add(thread)
            result = member(message.data, "result")
            opened = member(result, "thread") if "approvalPolicy" in result else {}
            thread = str(opened.get("id"))
            if member(opened, "status").get("type") == "active" and thread not in seen:
                joined[thread] = len(self.transcript.messages)
        return joined

    def _pair_calls(self) -> None:
        by_id: dict[tuple[Side, str], list[Call]] = {}
        for message in self.transcript.messages:
            if message.is_request:
                self.calls[message.sender].append(call := Call(message))
                by_id.setdefault((message.sender, repr(message.id)), []).append(call)
            elif message.is_reply:
                asker: Side = "client" if message.sender == "server" else "server"
                if calls := by_id.get((asker, repr(message.id))):
                    next((c for c in calls if not c.replies), calls[-1]).replies.append(message)
                else:
                    self.strays[message.sender].append(message)

    def _place(self, message: Message) -> None:
        params, method = message.params, message.method
        turn_id = params.get("turnId") or member(params, "turn").get("id")
        item_id = params.get("itemId") or member(params, "item").get("id")
        if not isinstance(turn_id, str):
            return
        turn = self.turns.setdefault((params["threadId"], turn_id), TurnLife())
        if method in ("turn/started", "turn/completed"):
            (turn.starts if method == "turn/started" else turn.ends).append(message)
        elif method == "error":
            turn.disturbed = True
        elif method.startswith("item/") and isinstance(item_id, str) and not message.is_request:
            life = self.items.setdefault((params["threadId"], turn_id, item_id), ItemLife(turn))
            stages = {"item/started": life.starts, "item/completed": life.ends}
            stages.get(method, life.updates).append(message)
            if method == "item/started":
                kind = life.item.get("type")
                turn.user_messages += kind == "userMessage"
                turn.disturbed |= kind == "enteredReviewMode" or turn.user_messages > 1


def member(value: Json, name: str) -> Json:
    """The object under `name`, or an empty one."""
    found: Any = value.get(name)
    return found if isinstance(found, dict) else {}
