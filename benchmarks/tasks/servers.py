"""Gives a task to any server that speaks the protocol, unattended and in that server's sandbox."""

import time
from contextlib import suppress

from benchmarks.tasks.attempt import MAX_STEPS, Attempt
from protocol.conformance.expect import MismatchError
from protocol.conformance.rig import Rig

_USAGE = "thread/tokenUsage/updated"


def run_on_server(rig: Rig, request: str) -> Attempt:
    server = rig.start()
    turn = rig.thread(approvalPolicy="never").begin(request)
    while not turn.sent("turn/completed") and len(turn.sent(_USAGE)) < MAX_STEPS:
        if server.process.poll() is not None:
            raise RuntimeError(f"The server exited:\n{server.stderr}")
        time.sleep(0.1)
    if not turn.sent("turn/completed"):
        with suppress(MismatchError):  # It may have ended meanwhile.
            turn.interrupt()
    turn.finish(status=None)
    server.close()
    totals = [each["tokenUsage"]["total"] for each in turn.sent(_USAGE)]
    return Attempt(
        answer=turn.text if turn.items("agentMessage") else "",
        steps=len(totals),
        input_tokens=totals[-1]["inputTokens"] if totals else 0,
        output_tokens=totals[-1]["outputTokens"] if totals else 0,
        transcript=[*turn.items(), {"status": turn.status, "error": turn.error}],
    )
