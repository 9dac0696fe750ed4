"""The handshake"""

import re
import signal

from ..checks import expect_refusal
from ..expect import expect, expect_equal, expect_in, expect_like, expect_not_in
from ..replies import Hold, run, say
from ..rig import Rig
from ..rules import scenario

CLIENT = {"name": "editor", "version": "2.0.0"}


@scenario("HAND-1", "core")
def initialize_describes_the_server(rig: Rig) -> None:
    """`initialize` gives the home, the platform and a `userAgent` that opens with the client's
    name and the protocol's version, on which clients gate. `initialized` is optional."""
    server = rig.spawn()
    result = server.request("initialize", clientInfo=CLIENT)
    expect_like(result, {"codexHome": str(rig.home), "platformFamily": "unix"})
    version = re.match(r"editor/(\d+)\.(\d+)\.\d+ \(.+; .+\)", result["userAgent"])
    recent = version and (int(version[1]), int(version[2])) >= (0, 153)
    expect(recent, "editor/VERSION (OS; ARCH), from 0.153.0 on", result["userAgent"])
    expect_equal(rig.thread().run().text, "Done.")


@scenario("HAND-2", "core")
def initialize_comes_first_and_once(rig: Rig) -> None:
    """A request before `initialize` fails with `Not initialized`, and a second `initialize` with
    `Already initialized`. Neither harms the connection."""
    server = rig.spawn()
    expect_refusal(server.refusal("thread/list"), "Not initialized")
    server.initialize()
    expect_refusal(server.refusal("initialize", clientInfo=CLIENT), "Already initialized")
    expect_equal(server.request("thread/list")["data"], [])


@scenario("HAND-3", "core")
def requests_may_follow_initialize_at_once(rig: Rig) -> None:
    """A client may send requests right behind `initialize`, without awaiting its reply."""
    server = rig.spawn()
    server.post("initialize", clientInfo=CLIENT)
    expect_equal(server.request("thread/start", cwd=rig.workspace)["cwd"], str(rig.workspace))


@scenario("HAND-4", "core")
def experimental_methods_need_the_capability(rig: Rig) -> None:
    """An experimental method fails for a client that did not set `experimentalApi`, and that
    client gets no experimental notification."""
    server = rig.start(experimentalApi=False)
    expect_refusal(server.refusal("collaborationMode/list"), "requires experimentalApi capability")
    turn = rig.thread().run(approvalPolicy="never")
    expect_not_in("thread/settings/updated", turn.outline)


@scenario("HAND-5", "core")
def notifications_can_be_declined(rig: Rig) -> None:
    """`optOutNotificationMethods` withholds notifications by exact name. Unknown names and
    patterns are ignored, and server requests are never withheld."""
    approval = "item/commandExecution/requestApproval"
    names = ["item/agentMessage/delta", "turn/*", "no/such/method", approval]
    rig.start(optOutNotificationMethods=names).decide("decline")
    rig.model.script(run("touch x", escalate="To write"), say("Hel", "lo"))
    turn = rig.thread().run()
    expect_equal((turn.deltas(), turn.text), ([], "Hello"))
    expect_in(approval, turn.outline)


@scenario("HAND-6", "core")
def end_of_input_ends_the_server(rig: Rig) -> None:
    """When its input closes, even in the middle of a turn, the server exits with status 0."""
    rig.model.script(say("Wait", hold := Hold()))
    rig.thread().begin().wait("item/agentMessage/delta")
    expect_equal(rig.server.close(), 0)
    hold.wait_dropped()


@scenario("HAND-7", "core")
def sigterm_ends_the_server(rig: Rig) -> None:
    """SIGTERM ends an idle server, and the turns that it completed are kept."""
    thread = rig.thread()
    thread.run()
    rig.server.kill(signal.SIGTERM)
    rig.start()
    expect_like(rig.resume(thread).turns(), [{"status": "completed"}])


@scenario("HAND-8", "robust")
def stderr_is_quiet(rig: Rig) -> None:
    """An ordinary session writes nothing to stderr, which some clients show to the user or merge
    into stdout."""
    rig.model.script(run("echo hi"))
    rig.thread().run()
    expect_equal((rig.server.close(), rig.server.stderr), (0, ""))


@scenario("HAND-9", "treadle")
def jsonrpc_is_mirrored(rig: Rig) -> None:
    """Every message has `"jsonrpc": "2.0"` if the client's `initialize` had it, and none does
    otherwise."""
    for marker in ({"jsonrpc": "2.0"}, {}):
        server = rig.spawn()
        hello = {"id": 0, "method": "initialize", "params": {"clientInfo": CLIENT}}
        server.reply_to(server.send(marker | hello))
        server.decide("decline")
        rig.model.script(run("touch x", escalate="To write"))
        rig.thread().run()
        server.refusal("no/such/method")
        seen = {message.data.get("jsonrpc") for message in server.transcript.sent_by("server")}
        expect_equal(seen, {marker.get("jsonrpc")})
