"""Invariants: rules that hold in every conversation, and so are checked on every transcript."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from protocol.methods import SERVER_REQUESTS

from .evidence import Evidence, ItemLife, member
from .exchange import is_output
from .expect import printable, show
from .rig import Rig
from .rules import Level, Rule
from .schemas import Part, Schema
from .transcript import Message, Side

# Each fault is the line at which it shows, and what is wrong there.
Faults = Iterator[tuple[Message | None, str]]

# Servers may cap a command's deltas and its stored output. None does below this many characters.
UNCAPPED_OUTPUT = 10_000


@dataclass(frozen=True)
class Violation:
    rule: Rule
    detail: str
    excerpt: str

    def __str__(self) -> str:
        return f"{self.rule}\n  actual: {self.detail}\n{self.excerpt}"


@dataclass(frozen=True)
class Invariant:
    rule: Rule
    faults: Callable[[Evidence], Faults]

    def violations(self, evidence: Evidence) -> Iterator[Violation]:
        for message, detail in self.faults(evidence):
            excerpt = evidence.transcript.around(message.index, before=6) if message else ""
            yield Violation(self.rule, printable(detail), excerpt)


def invariant(id: str, level: Level) -> Callable[[Callable[[Evidence], Faults]], Invariant]:
    return lambda faults: Invariant(Rule.stated_by(faults, id, level), faults)


def check_rig(rig: Rig, schemas: Sequence[Schema]) -> list[Violation]:
    """The first violation of each invariant by each of a rig's servers."""
    found = []
    for server in rig.servers:
        model_requests = rig.model.requests if server is rig.servers[0] else []
        evidence = Evidence(server.transcript, schemas, model_requests)
        for each in SERVER_INVARIANTS:
            if first := next(each.violations(evidence), None):
                found.append(first)
    return found


@invariant("INV-1", "core")
def lines_are_messages(evidence: Evidence) -> Faults:
    """Every line on stdout is one JSON object in UTF-8: a request, a notification, or a reply
    with either a `result` or an `error` that has a code and a message."""
    return malformed_lines(evidence, "server")


@invariant("INV-2", "core")
def payloads_are_valid(evidence: Evidence) -> Faults:
    """Every result, notification and server request is valid under the schema. Clients drop
    invalid notifications in silence."""
    for message in evidence.transcript.sent_by("server"):
        if message.method:
            part: Part = "params" if message.is_request else "notification"
            yield from invalid(evidence, message, message.method, part)
    yield from invalid_results(evidence, "client")


@invariant("INV-3", "core")
def one_reply_at_most(evidence: Evidence) -> Faults:
    """No request gets two replies, and every reply has the id of a request, with the same type."""
    yield from second_replies(evidence, "client")
    lines = evidence.transcript.sent_by("client")
    unreadable = any(not message.method and not message.is_reply for message in lines)
    for reply in evidence.strays["server"]:
        if not ("error" in reply.data and (reply.id is None or unreadable)):
            yield reply, f"no request has the id {show(reply.id)}"


@invariant("INV-4", "robust")
def every_request_is_answered(evidence: Evidence) -> Faults:
    """Every request gets a reply, even one that is still running when the input closes."""
    for call in evidence.calls["client"]:
        if not call.replies and not evidence.transcript.killed:
            yield call.request, f"{call.request.method} got no reply"


@invariant("INV-5", "core")
def one_end_per_turn(evidence: Evidence) -> Faults:
    """In each thread `turn/started` and `turn/completed` alternate, and a turn after which the
    thread is idle has ended, with a final status."""
    running: dict[str, Message] = {}
    rested: dict[str, Message] = {}
    for message in evidence.heard:
        thread = message.params["threadId"]
        if message.method == "turn/started":
            if thread in running:
                yield message, "the turn before this one has not ended"
            running[thread] = message
        elif message.method == "turn/completed":
            rested.pop(thread, None)
            if running.pop(thread, None) is None:
                yield message, "no turn is running"
            if member(message.params, "turn").get("status") == "inProgress":
                yield message, "the status is inProgress"
        elif thread in running and member(message.params, "status").get("type") == "idle":
            rested[thread] = message
    if not evidence.transcript.killed:
        for thread, message in rested.items():
            if thread not in evidence.left:
                yield message, "the thread is idle, but its turn never ended"


@invariant("INV-6", "robust")
def a_turn_has_one_id(evidence: Evidence) -> Faults:
    """A turn has one id, from `turn/started` to `turn/completed`, and no item starts before it."""
    for turn in evidence.turns.values():
        if turn.ends and len(turn.starts) != 1:
            yield turn.ends[0], f"a turn with this id started {len(turn.starts)} times"
    for life in evidence.items.values():
        if life.starts and not any(m.index < life.starts[0].index for m in life.turn.starts):
            yield life.starts[0], "the item's turn has not started"


@invariant("INV-7", "core")
def items_go_in_order(evidence: Evidence) -> Faults:
    """An item starts once, before its turn ends. Its deltas follow, and then at most one
    completion, of the same type and with a final status."""
    for life in evidence.items.values():
        first = min(life.starts + life.updates + life.ends, key=lambda message: message.index)
        if first.method != "item/started":
            yield first, "the item has not started"
        elif life.turn.ends and life.turn.ends[0].index < first.index:
            yield first, "the item's turn has ended"
        for again in life.starts[1:] + life.ends[1:]:
            yield again, f"a second {again.method} for this item"
        for end in life.ends[:1]:
            for late in (m for m in life.updates if m.index > end.index):
                yield late, "the item has already completed"
            if life.item.get("status") == "inProgress":
                yield end, "the status is inProgress"
            if life.starts and member(first.params, "item").get("type") != life.item.get("type"):
                yield end, "the item's type has changed"


@invariant("INV-8", "core")
def plain_turns_complete_their_items(evidence: Evidence) -> Faults:
    """In a turn that completes with no steer, retry or review, every item completes before the
    turn does, background terminals aside."""
    return _left_open(life for life in evidence.items.values() if _is_plain(life))


@invariant("INV-9", "robust")
def all_turns_complete_their_items(evidence: Evidence) -> Faults:
    """The same holds for every other turn: steered, retried, interrupted, failed or a review."""
    return _left_open(life for life in evidence.items.values() if not _is_plain(life))


@invariant("INV-10", "core")
def text_deltas_add_up(evidence: Evidence) -> Faults:
    """If a message or a part of reasoning has deltas, they add up to its completed text."""
    fields = {
        "item/agentMessage/delta": "text",
        "item/reasoning/summaryTextDelta": "summary",
        "item/reasoning/textDelta": "content",
    }
    for life in evidence.items.values():
        streamed: dict[tuple[str, str], list[str]] = {}
        for update in life.updates:
            if life.ends and update.method in fields:
                index = update.params.get("summaryIndex", update.params.get("contentIndex"))
                deltas = streamed.setdefault((fields[update.method], str(index)), [])
                deltas.append(str(update.params.get("delta")))
        for (name, place), deltas in streamed.items():
            final = life.item.get(name)
            if isinstance(final, list):
                final = {str(number): part for number, part in enumerate(final)}.get(place)
            if final != (text := "".join(deltas)) and not _holds_plan(final):
                yield life.ends[0], f"the deltas make {show(text)}, but the item has {show(final)}"


@invariant("INV-11", "robust")
def output_deltas_add_up(evidence: Evidence) -> Faults:
    """The output deltas of a command that ran add up to its `aggregatedOutput`, unless the output
    is long enough to be capped."""
    method = "item/commandExecution/outputDelta"
    for life in evidence.items.values():
        if life.item.get("exitCode") is None or not life.ends or method in evidence.opted_out:
            continue
        text = "".join(str(m.params.get("delta")) for m in life.updates if m.method == method)
        final = str(life.item.get("aggregatedOutput") or "")
        if text != final and max(len(text), len(final)) < UNCAPPED_OUTPUT:
            yield life.ends[0], f"the deltas make {show(text)}, but the item has {show(final)}"


@invariant("INV-12", "core")
def questions_are_resolved(evidence: Evidence) -> Faults:
    """The server's requests have distinct ids. Each question for the user is followed by one
    `serverRequest/resolved` once it is answered."""
    method = "serverRequest/resolved"
    resolved = Counter(
        repr(m.params.get("requestId")) for m in evidence.heard if m.method == method
    )
    ended = {m.params["threadId"]: m.index for m in evidence.heard if m.method == "turn/completed"}
    used = set()
    for call in evidence.calls["server"]:
        request, row = call.request, SERVER_REQUESTS.get(call.request.method)
        if (key := repr(request.id)) in used:
            yield request, "this id has been used before"
        used.add(key)
        turn_end = ended.get(str(request.params.get("threadId")), 0)
        due = row and row.for_user and call.replies and call.replies[0].index < turn_end
        if resolved[key] > 1 or (due and not resolved[key] and method not in evidence.opted_out):
            yield request, f"this request was resolved {resolved[key]} times"


@invariant("INV-13", "robust")
def replies_come_first(evidence: Evidence) -> Faults:
    """The reply that gives a new thread's or turn's id precedes its `thread/started` or
    `turn/started`."""
    announced: dict[str, Message] = {}
    for message in evidence.transcript.sent_by("server"):
        if message.method in ("thread/started", "turn/started"):
            subject = member(message.params, message.method.partition("/")[0])
            announced.setdefault(str(subject.get("id")), message)
    for call in evidence.calls["client"]:
        if call.replies and call.request.method.endswith(("/start", "/fork")):
            result = member(call.replies[0].data, "result")
            subject = member(result, "thread") or member(result, "turn")
            notice = announced.pop(str(subject.get("id")), None)
            if notice and call.request.index < notice.index < call.replies[0].index:
                yield notice, f"the reply to {call.request.method} has not been sent"


@invariant("INV-14", "robust")
def lines_hold_no_line_breaks(evidence: Evidence) -> Faults:
    """No line holds a raw CR, U+0085, U+2028 or U+2029, at which common line readers also split."""
    breaks = re.compile(b"\r|\xc2\x85|\xe2\x80[\xa8\xa9]")
    for message in evidence.transcript.sent_by("server"):
        if found := breaks.search(message.line):
            yield message, f"the line holds {found[0]!r}"


@invariant("INV-15", "core")
def calls_have_one_output(evidence: Evidence) -> Faults:
    """In every model request, each tool call is followed by exactly one output with its
    `call_id`, and each output has a call, unless it has a `name` in place of a `call_id`."""
    for number, request in enumerate(evidence.model_requests, 1):
        awaiting: list[object] = []
        try:
            items = [dict(item) for item in request.input]
        except (ValueError, TypeError, AttributeError):
            yield None, f"model request {number} has no list of input items: {request.raw[:200]!r}"
            continue
        for item in items:
            if item.get("type") in ("function_call", "custom_tool_call"):
                awaiting.append(item.get("call_id"))
            elif is_output(item) and item.get("call_id") in awaiting:
                awaiting.remove(item.get("call_id"))
            elif is_output(item) and ("call_id" in item or "name" not in item):
                yield None, f"model request {number} has an output with no call: {show(item)}"
        if awaiting:
            yield None, f"model request {number} has no output for {show(awaiting)}"


def malformed_lines(evidence: Evidence, sender: Side) -> Faults:
    for message in evidence.transcript.sent_by(sender):
        data, error = message.data, member(message.data, "error")
        if not message.method and not message.is_reply:
            yield message, "the line is no request, notification or reply"
        elif message.is_reply and ("id" not in data or {"result", "error"} <= data.keys()):
            yield message, "a reply has an `id`, and one of `result` and `error`"
        elif "error" in data and not (
            isinstance(error.get("code"), int) and isinstance(error.get("message"), str)
        ):
            yield message, "the error lacks its code or message"


def invalid(evidence: Evidence, message: Message, method: str, part: Part) -> Faults:
    value = message.data.get("result" if part == "response" else "params")
    for schema in evidence.schemas:
        if fault := schema.fault(method, part, value):
            yield message, f"{method} {part}: {fault}"


def invalid_results(evidence: Evidence, asker: Side) -> Faults:
    for call in evidence.calls[asker]:
        for reply in call.replies:
            if "result" in reply.data:
                yield from invalid(evidence, reply, call.request.method, "response")


def second_replies(evidence: Evidence, asker: Side) -> Faults:
    for call in evidence.calls[asker]:
        for again in call.replies[1:]:
            yield again, f"a second reply to {call.request.method}"


def _is_plain(life: ItemLife) -> bool:
    statuses = [member(end.params, "turn").get("status") for end in life.turn.ends]
    return statuses == ["completed"] and not life.turn.disturbed


def _left_open(items: Iterator[ItemLife]) -> Faults:
    for life in items:
        for end in life.turn.ends[:1]:
            completed = any(message.index < end.index for message in life.ends)
            if life.starts and not completed and not life.item.get("processId"):
                yield end, f"the {life.item.get('type')} item {life.item.get('id')} is still open"


def _holds_plan(text: object) -> bool:
    """In plan mode a message's plan is streamed as an item of its own."""
    return isinstance(text, str) and "<proposed_plan>" in text


SERVER_INVARIANTS = tuple(each for each in list(vars().values()) if isinstance(each, Invariant))
