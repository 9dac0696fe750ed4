"""What a client owes the server. These are checked on recorded conversations."""

from .evidence import Evidence
from .expect import show
from .invariants import (
    Faults,
    invalid,
    invalid_results,
    invariant,
    malformed_lines,
    second_replies,
)


@invariant("CLIENT-1", "core")
def lines_are_messages(evidence: Evidence) -> Faults:
    """Every line that a client sends is one JSON object: a request, a notification or a reply."""
    return malformed_lines(evidence, "client")


@invariant("CLIENT-2", "core")
def initialize_comes_first(evidence: Evidence) -> Faults:
    """A client's first request is `initialize`, and it sends no second one."""
    for position, call in enumerate(evidence.calls["client"]):
        if (call.request.method == "initialize") != (position == 0):
            yield call.request, f"request number {position + 1} is {call.request.method}"


@invariant("CLIENT-3", "core")
def payloads_are_valid(evidence: Evidence) -> Faults:
    """A client's params and results are valid under the schema."""
    for call in evidence.calls["client"]:
        yield from invalid(evidence, call.request, call.request.method, "params")
    yield from invalid_results(evidence, "server")


@invariant("CLIENT-4", "core")
def ids_are_distinct(evidence: Evidence) -> Faults:
    """A client does not reuse the id of a request that still awaits its reply."""
    free_from: dict[str, float] = {}
    for call in evidence.calls["client"]:
        key = repr(call.request.id)
        if call.request.index < free_from.get(key, 0):
            yield call.request, f"the id {show(call.request.id)} is in use"
        free_from[key] = call.replies[0].index if call.replies else float("inf")


@invariant("CLIENT-5", "core")
def one_reply_at_most(evidence: Evidence) -> Faults:
    """A client replies only to the server's requests, and once to each."""
    yield from second_replies(evidence, "server")
    for reply in evidence.strays["client"]:
        yield reply, f"no request has the id {show(reply.id)}"


@invariant("CLIENT-6", "robust")
def requests_are_answered(evidence: Evidence) -> Faults:
    """A client answers each of the server's requests, with an error if it does not know the
    method, unless the request is resolved or its turn is interrupted first."""
    transcript = evidence.transcript
    for call in evidence.calls["server"]:
        request = call.request
        turn = {"id": request.params.get("turnId"), "status": "interrupted"}
        ends = transcript.find("serverRequest/resolved", requestId=request.id)
        ends += transcript.find("turn/completed", turn=turn)
        hung_up_at = transcript.hung_up_at or len(transcript.messages)
        if not call.replies and request.index < hung_up_at <= min(
            (end.index for end in ends), default=hung_up_at
        ):
            yield request, f"{request.method} got no answer"


CLIENT_INVARIANTS = (
    lines_are_messages,
    initialize_comes_first,
    payloads_are_valid,
    ids_are_distinct,
    one_reply_at_most,
    requests_are_answered,
)
