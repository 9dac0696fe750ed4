"""A client that misbehaves holds up neither a turn nor the server's memory."""

import pytest

from protocol.conformance.replies import call, say

LOOKUP = {"name": "lookup", "description": "Looks up a ticket.", "inputSchema": {"type": "object"}}
NEST = b"[" * 200 + b"]" * 200


@pytest.mark.parametrize(
    ("line", "told"),
    [
        # What `JSON.stringify` makes of a result that is `undefined`.
        (b'{"jsonrpc":"2.0","id":%d}', "invalid reply to item/tool/call"),
        (b'{"id":%d,"jsonrpc":"2.0","result":' + NEST + b"}", "nested more than 128 deep"),
    ],
    ids=["empty", "deep"],
)
def test_a_reply_that_cannot_be_used_fails_its_request(rig, line, told):
    rig.model.script(call("lookup", {}, call_id="c1"))
    turn = rig.thread(dynamicTools=[LOOKUP]).begin()
    sent = rig.server.send_line(line % turn.wait("item/tool/call").id)

    assert turn.finish().item("dynamicToolCall")["status"] == "failed"
    assert told in rig.model.last.output("c1")
    # The id is the server's. An error that bore it would fail a request of the client's own.
    later = rig.server.transcript.messages[sent.index + 1 :]
    assert [each.id for each in later if each.is_reply and each.id is not None] == []


def test_requests_that_wait_their_turn_also_wait_for_the_client_to_read(rig):
    rig.model.script(say("x" * 300_000))
    thread = rig.thread().run().thread
    stalled, other = rig.server, rig.start()

    def name():
        return other.request("thread/read", threadId=thread.id)["thread"]["name"]

    stalled.reading.clear()
    for _ in range(5):
        stalled.post("thread/read", threadId=thread.id, includeTurns=True)
    last = stalled.post("thread/name/set", threadId=thread.id, name="Reached")
    stalled.wait_output_blocked()
    assert name() is None

    stalled.reading.set()
    stalled.reply_to(last)
    assert name() == "Reached"
