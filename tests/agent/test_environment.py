"""What the model is told of the machine and the repository."""

import os
import re

from app_server.agent.environment import SMALL_INDEX_BYTES
from protocol.conformance.checks import appended, expect_prefixes
from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, run


def facts(text):
    return dict(re.findall(r"^  <(\w+)>(.*)</\1>$", text, re.M))


def commit(rig):
    rig.git("add", ".")
    rig.git("commit", "-qm", "One")


def test_the_status_is_measured_for_each_new_message_and_runs_no_program(rig):
    rig.write(".gitattributes", "*.txt filter=odd.name\n")
    file = rig.write("a.txt", "one")
    commit(rig)
    planted = f"touch {rig.outside}/ran; cat"
    for key in ("core.fsmonitor", "filter.odd.name.clean", "filter.odd.name.process"):
        rig.git("config", key, planted)
    rig.git("config", "filter.odd.name.required", "true")
    rig.write(".git/hooks/post-index-change", f"#!/bin/sh\n{planted}").chmod(0o755)
    os.utime(file, (1, 1))  # Git must now read it to know that it is unchanged.
    rig.configure(shell_environment_policy={"set": {"PATH": str(rig.outside)}})
    thread = rig.thread()
    thread.run()
    told = facts(rig.model.last.text)
    assert (told["git_branch"], told["rg"]) == ("main", "not found")
    assert told["os"].endswith(f" {os.uname().machine}")
    assert told["git_status"] == "clean when this message was written"

    rig.write("a.txt", "two")
    rig.restart()
    thread = rig.resume(thread)
    thread.run()
    assert facts(appended(rig.model.requests).text) == {}

    rig.write(".git/refs/heads/a<b", rig.read(".git/refs/heads/main"))
    rig.write(".git/HEAD", "ref: refs/heads/a<b\n")
    rig.write(rig.outside / "rg", "").chmod(0o755)
    thread.run()
    told = facts(appended(rig.model.requests).text)
    assert (told["git_branch"], told["rg"]) == ("a&lt;b", "installed")
    assert told["git_status"].startswith("dirty")
    assert not (rig.outside / "ran").exists()
    expect_prefixes(rig.model.requests)


def test_a_large_repository_s_status_comes_with_the_second_request(rig):
    for number in range(SMALL_INDEX_BYTES // 300):
        rig.write(f"{number:0250}", "")
    commit(rig)
    rig.write("new", "")
    rig.model.script([hold := Hold(), run("true")])
    turn = rig.thread().begin()
    hold.wait_reached()
    assert "git_status" not in facts(rig.model.last.text)
    store = rig.home / "treadle"
    eventually(
        lambda: any(b"your first call" in x.read_bytes() for x in store.glob("threads.sqlite*")),
        "git's answer in the thread's log",
    )
    hold.release()
    turn.finish()
    assert facts(rig.model.last.last_text) == {
        "git_status": "dirty (uncommitted changes) before your first call"
    }
    expect_prefixes(rig.model.requests)
