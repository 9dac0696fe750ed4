"""Framing and bad input"""

import json

from ..checks import words
from ..expect import expect, expect_equal, expect_in, expect_like
from ..replies import Hold, say
from ..rig import Rig
from ..rules import scenario
from ..server import Server

AWKWARD_TEXT = 'tab\t cr\r nul\0 del\x7f nel\x85 ls\u2028 ps\u2029 \ufeff é 日本語 👩‍💻 \\n "q"'


def error_code_for(server: Server, line: bytes) -> object:
    """The code of the error that answers a line, which must come before a later reply."""
    sent = server.send_line(line)
    server.request("thread/list")
    reply = server.wait_until(lambda message: message.is_reply, "a reply", sent.index)
    return reply.data.get("error", {}).get("code")


@scenario("LINE-1", "core")
def junk_does_not_end_the_session(rig: Rig) -> None:
    """The server goes on after bad JSON, an empty line, an unknown notification, or a reply to
    a request that it never made."""
    for line in (b"{oops", b"", b"[]", b'{"method":"no/such"}', b'{"id":99,"result":{}}'):
        rig.server.send_line(line)
    expect_equal(rig.thread().run().text, "Done.")


@scenario("LINE-2", "core")
def only_the_line_feed_frames(rig: Rig) -> None:
    """A message ends at a line feed, with or without a CR before it, however writes split it."""
    server = rig.server
    line = '{"id":"é","method":"thread/list","params":{}}\r'.encode()
    request = server.send_line(line, piece=1)
    expect_like(server.reply_to(request).data, {"id": "é", "result": {"data": []}})


@scenario("LINE-3", "core")
def text_passes_unchanged(rig: Rig) -> None:
    """Any text passes unchanged from the client to the model and back, control characters and
    Unicode's own line separators included."""
    rig.model.script(say(*AWKWARD_TEXT))
    thread = rig.thread()
    params = {"threadId": thread.id, "input": [{"type": "text", "text": AWKWARD_TEXT}]}
    request = {"id": "raw", "method": "turn/start", "params": params}
    rig.server.send_line(json.dumps(request, ensure_ascii=False).encode())
    rig.server.wait("turn/completed")
    expect_equal(rig.model.last.last_text, AWKWARD_TEXT)
    expect_equal([words(item) for item in thread.turns()[0]["items"]], [AWKWARD_TEXT] * 2)


@scenario("LINE-4", "robust")
def unreadable_lines_get_errors(rig: Rig) -> None:
    """A line that is not JSON gets the error -32700. JSON that is no message gets -32600."""
    for line in (b"{oops", b'{"id":1,"method":"thread/list"', b"\xff\xfe\x00", b"{} {}"):
        expect_equal((line, error_code_for(rig.server, line)), (line, -32700))
    for line in (b"[]", b"7", b"null", b'"x"', b"{}", b'{"id":"a"}', b'{"id":"b","method":7}'):
        expect_equal((line, error_code_for(rig.server, line)), (line, -32600))
    for id in (b"{}", b"[1]"):
        expect_equal(error_code_for(rig.server, b'{"id":%b,"method":"thread/list"}' % id), -32600)


@scenario("LINE-5", "robust")
def deep_nesting_gets_an_error(rig: Rig) -> None:
    """JSON that is nested too deeply to read gets an error."""
    nest = b"[" * 100_000 + b"]" * 100_000
    line = b'{"id":"deep","method":"thread/start","params":{"config":{"x":%b}}}' % nest
    code = error_code_for(rig.server, line)
    expect(code in (-32700, -32600, -32602), "the error -32700, -32600 or -32602", code)


@scenario("LINE-6", "robust")
def a_lone_surrogate_is_survivable(rig: Rig) -> None:
    """Text with half a surrogate pair, as from a cut selection, runs as a turn with the rest of
    it intact, and the thread can be stored and continued."""
    thread = rig.thread()
    thread.run("before \ud83d after 😀")
    text = rig.model.last.last_text
    intact = text.startswith("before ") and text.endswith(" after 😀") and "\ud83d" not in text
    expect(intact, "the text with the half pair replaced", text)
    rig.restart()
    rig.resume(thread).run()
    expect_in(text, rig.model.last.messages("user"))


@scenario("LINE-7", "treadle")
def an_endless_line_is_refused(rig: Rig) -> None:
    """A line of more than 64 MiB gets the error -32600, and the next line is served."""
    server = rig.server
    server.write(b'{"method":"initialized","params":{"padding":"')
    for _ in range(65):
        server.write(b"x" * 2**20)
    expect_equal(error_code_for(server, b'"}}'), -32600)


@scenario("LINE-8", "robust")
def a_slow_reader_loses_nothing(rig: Rig) -> None:
    """A client that stops reading for a while loses nothing, and stays connected."""
    chunks = [f"{number:5} " + "x" * 500 for number in range(2000)]
    rig.model.script([hold := Hold(), say(*chunks)])
    turn = rig.thread().begin()
    hold.wait_reached()
    rig.server.reading.clear()
    hold.release()
    rig.server.wait_output_blocked()
    rig.server.reading.set()
    expect_equal("".join(turn.finish().deltas()), "".join(chunks))
