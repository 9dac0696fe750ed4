"""`treadle undo`, after turns of `treadle exec`."""

import sys

import pytest

from protocol.conformance.replies import Hold, patch, run, say
from protocol.conformance.scenarios.undo import UNDO, begin_waiting, work

AN_HOUR_AHEAD = """
import runpy, time
now = time.time_ns
time.time_ns = lambda: now() + 3600 * 10**9
runpy.run_module("app_server", run_name="__main__")
"""


@pytest.fixture
def shell(rig, command):
    def call(*arguments, cwd=rig.workspace):
        done = command(*arguments, cwd=cwd)
        return done.returncode, done.stderr

    return call


def test_it_steps_back_through_turns_and_forward_again(rig, shell):
    rig.write("sub/a", "one\n")
    rig.model.script(patch("*** Update File: sub/a\n@@\n-one\n+two"), say("."), run("touch b"))
    for task in ("Count on.", "Make b.", "Just talk."):
        assert shell("exec", "--sandbox", "workspace-write", task)[0] == 0
    assert shell("undo", cwd=rig.outside) == (1, f"error: nothing to undo in {rig.outside}\n")
    assert shell("undo") == (0, "Undo: Make b.\n  restored: b\n")
    assert shell("undo", cwd=rig.workspace / "sub") == (0, "Undo: Count on.\n  restored: a\n")
    assert [rig.read("sub/a"), rig.read("b")] == ["one\n", None]
    assert shell("undo")[0] == 1
    assert shell("undo", "--redo") == (0, "Redo: Count on.\n  restored: sub/a\n")
    assert [rig.read("sub/a"), rig.read("b")] == ["two\n", None]


def test_it_shows_what_it_takes_back(rig, command):
    rig.write("a", "one\n")
    work(rig, run("echo two > a"))
    for options, text in ((["--dry-run"], "two\n"), ([], "one\n")):
        done = command("undo", *options)
        assert done.stdout.endswith("@@ -1 +1 @@\n-two\n+one\n")
        assert (done.returncode, rig.read("a")) == (0, text)


def test_it_takes_the_turn_that_was_killed(rig, shell):
    rig.write("notes", "mine\n")
    work(rig, run("touch good"))
    begin_waiting(rig, "rm notes")
    rig.server.kill()
    assert shell("undo") == (0, "Undo: Go.\n  restored: notes\n")
    assert [rig.read("notes"), rig.read("good")] == ["mine\n", ""]


def test_a_turn_that_cannot_be_taken_back_is_not_passed_over_in_silence(rig, shell):
    work(rig, run("touch good"))
    work(rig, run("truncate -s 9M big"))
    assert shell("undo") == (1, "Undo: Go.\n  not covered: big\n")
    assert shell("undo") == (0, "Undo: Go.\n  restored: good\n")


def test_a_turn_whose_file_the_user_has_renamed_is_not_passed_over_in_silence(rig, shell):
    work(rig, run("touch good"))
    work(rig, run("echo x > draft"))
    (rig.workspace / "draft").rename(rig.workspace / "final")
    assert shell("undo") == (1, "Undo: Go.\n  already removed or renamed: draft\n")
    assert shell("undo") == (0, "Undo: Go.\n  restored: good\n")
    assert rig.read("final") == "x\n"


def test_a_clock_that_is_set_back_does_not_change_the_order(rig, shell):
    command = list(rig.command)
    rig.command[:] = [sys.executable, "-c", AN_HOUR_AHEAD, "app-server"]
    work(rig, run("touch first"))
    rig.command[:] = command
    rig.restart(treadle=UNDO)
    work(rig, run("touch second"))
    assert shell("undo") == (0, "Undo: Go.\n  restored: second\n")


def test_it_says_what_stands_in_the_way(rig, shell):
    thread = work(rig, run("touch a b")).thread
    rig.model.script(say("Wait", hold := Hold()))
    turn = thread.begin()
    hold.wait_reached()
    status, said = shell("undo")
    assert (status, "wait for its work to end" in said, rig.read("a")) == (1, True, "")
    turn.interrupt()
    rig.write("b", "mine\n")
    advice = "To pass over a conflict and reach an earlier turn, name that turn's files."
    assert shell("undo", "b") == (1, f"Undo: Go.\n  changed since, so left alone: b\n{advice}\n")
    assert [rig.read("a"), rig.read("b")] == ["", "mine\n"]
