"""`treadle undo`, after turns of `treadle exec`."""

import subprocess

import pytest

from protocol.conformance.replies import Hold, patch, run, say
from protocol.conformance.scenarios.undo import work


@pytest.fixture
def shell(rig, treadle):
    def call(*arguments, cwd=rig.workspace):
        done = subprocess.run(
            [treadle, *arguments], cwd=cwd, env=rig.env, capture_output=True, text=True
        )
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


def test_it_says_what_stands_in_the_way(rig, shell):
    thread = work(rig, run("touch a b")).thread
    rig.model.script(say("Wait", hold := Hold()))
    turn = thread.begin()
    hold.wait_reached()
    status, said = shell("undo")
    assert (status, "wait for its work to end" in said, rig.read("a")) == (1, True, "")
    turn.interrupt()
    rig.write("b", "mine\n")
    assert shell("undo", "b") == (1, "Undo: Go.\n  changed since, so left alone: b\n")
    assert [rig.read("a"), rig.read("b")] == ["", "mine\n"]
