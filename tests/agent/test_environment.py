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


def test_a_first_request_has_the_status_and_measuring_it_runs_no_program(rig):
    rig.write(".gitattributes", "*.txt filter=odd.name\n")
    file = rig.write("a.txt", "one")
    commit(rig)
    planted = f"touch {rig.outside}/ran; cat"
    for key in ("core.fsmonitor", "filter.odd.name.clean", "filter.odd.name.process"):
        rig.git("config", key, planted)
    rig.git("config", "filter.odd.name.required", "true")
    rig.git("config", f"filter.a * $(touch {rig.outside}/ran).clean", "cat")
    rig.write(".git/hooks/post-index-change", f"#!/bin/sh\n{planted}").chmod(0o755)
    os.utime(file, (1, 1))  # Git must now read it to know that it is unchanged.
    rig.configure(shell_environment_policy={"set": {"PATH": str(rig.outside)}})

    def told_a_new_thread():
        """A busy machine can keep git past the time that a request waits for it."""
        rig.thread().run()
        told = facts(rig.model.last.text)
        return told if "this message" in told.get("git_status", "") else None

    told = eventually(told_a_new_thread, "a first request with the status")
    assert (told["git_branch"], told["rg"]) == ("main", "not found")
    assert told["os"].endswith(f" {os.uname().machine}")
    assert told["git_status"] == "clean when this message was written"

    rig.write("a.txt", "two")
    told = eventually(told_a_new_thread, "a first request with the status")
    assert told["git_status"].startswith("dirty")
    assert not (rig.outside / "ran").exists()


def test_a_message_is_appended_only_when_a_fact_has_changed(rig):
    rig.write("a.txt", "one")
    commit(rig)
    rig.configure(shell_environment_policy={"set": {"PATH": str(rig.outside)}})
    thread = rig.thread()
    thread.run()
    rig.write("a.txt", "two")
    rig.restart()
    thread = rig.resume(thread)
    thread.run()
    assert "git_branch" not in facts(appended(rig.model.requests).text)

    def told_after_a_switch():
        branch = f"a<{len(rig.model.requests)}"
        rig.write(f".git/refs/heads/{branch}", rig.read(".git/refs/heads/main"))
        rig.write(".git/HEAD", f"ref: refs/heads/{branch}\n")
        thread.run()
        told = facts(appended(rig.model.requests).text)
        assert (told["git_branch"], told["rg"]) == (branch.replace("<", "&lt;"), "installed")
        return told.get("git_status")

    rig.write(rig.outside / "rg", "").chmod(0o755)
    assert eventually(told_after_a_switch, "a new message with the status").startswith("dirty")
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

    rig.configure(include_environment_context=False)
    rig.model.script(run("true"), run("true"))
    rig.thread().run()
    assert facts(rig.model.last.text) == {}
