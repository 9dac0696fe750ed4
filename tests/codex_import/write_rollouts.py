"""Has the peer write rollouts, and copies its home to a folder. Run it without a network.

It prints, by name, each thread as the peer reads it back.
"""

import json
import shutil
import sys

from protocol.conformance.replies import Hold, http_error, patch, run, say, search, think
from protocol.conformance.rig import Rig


def write(rig):
    rig.write("AGENTS.md", "An old instruction.")
    rig.write("old.txt", "one\n")
    rig.model.script(
        [think("Hm."), run("echo hi")],
        patch("*** Add File: a.txt\n+a\n*** Update File: old.txt\n@@\n-one\n+two"),
        [search("herons"), say("First answer.")],
    )
    main = rig.thread(sandbox="workspace-write", approvalPolicy="never")
    first = main.run("first é")
    main.run("second")
    fork = main.fork(lastTurnId=first.id)
    fork.run("forked")
    main.request("thread/name/set", name="Main line")

    rig.model.script(say("The summary of it all."))
    main.compact()
    main.request("thread/revert", beforeTurnId=main.run("reverted").id)
    main.run("third")
    late_fork = main.fork()
    late_fork.run("forked late")
    rig.model.script(hold := Hold())
    stopped = main.begin("stopped")
    hold.wait_reached()
    stopped.interrupt()
    rig.model.script(http_error(400, "No."))
    main.run("failed", status="failed")

    legacy = rig.thread(historyMode="legacy", sandbox="read-only")
    legacy.run("legacy")
    threads = {"main": main, "fork": fork, "late fork": late_fork, "legacy": legacy}
    read = {name: x.request("thread/read", includeTurns=True) for name, x in threads.items()}
    legacy.request("thread/archive")
    return {name: result["thread"] for name, result in read.items()}


if __name__ == "__main__":
    with Rig([sys.argv[1], "app-server"]) as rig:
        threads = write(rig)
        rig.close()
        shutil.copytree(rig.home, sys.argv[2], symlinks=True)
    print(json.dumps(threads))
