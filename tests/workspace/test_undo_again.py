"""Undo and redo of turns that have been undone before, by a request or by the user's own means."""

import time

import pytest

from protocol.conformance.replies import run
from protocol.conformance.scenarios.undo import LINES, UNDO, begin_waiting, release, restore
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server

CODE = """\
import os


class A:
    x = 1

    def f(self):
        pass


def g():
    a()
    a()
    b()
"""


@pytest.fixture
def thread(rig):
    rig.start(treadle=UNDO)
    return rig.thread(sandbox="workspace-write", approvalPolicy="never")


@pytest.fixture
def do(rig, thread):
    """Runs a script as the thread's next turn, whose message it also is."""

    def turn_of(script):
        rig.model.script(run(script))
        return thread.run(script)

    return turn_of


@pytest.fixture
def undo(command):
    """The turn that `treadle undo` chooses, or its error."""
    return lambda *options: command("undo", *options).stderr.splitlines()[0]


def commit(rig, name, text):
    rig.write(name, text)
    rig.git("add", name)
    rig.git("commit", "--quiet", "--message=Mine")


@pytest.mark.parametrize("script", ["sed -i 6,9d a", "sed -i 12p a"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_change_that_is_gone_is_not_taken_back_again(rig, thread, do, script, by_hand):
    rig.write("a", CODE)
    turn = do(script)
    if not by_hand:
        restore(rig, turn)
    rig.write("a", mine := CODE.replace("import os", "import sys"))
    assert thread.request("treadle/thread/changes") == {"files": []}
    assert thread.request("treadle/thread/undo", fromTurnId=None)["restored"] == []
    assert (restore(rig, turn), rig.read("a")) == ({}, mine)


@pytest.mark.parametrize("retry", first_or_all(["sed -i s/one/good/ a", "sed -i s/last/good/ a"]))
def test_a_redo_of_several_turns_leaves_out_one_that_was_rejected(rig, thread, do, undo, retry):
    rig.write("a", LINES)
    do("touch first")
    rejected = do("sed -i s/one/bad/ a; touch bad")
    restore(rig, rejected)
    do(retry)
    good = rig.read("a")
    for _ in range(2):
        thread.request("treadle/thread/undo", fromTurnId=None)
    assert rig.read("a") == LINES
    for _ in range(2):
        assert thread.request("treadle/thread/redo", fromTurnId=None)["applied"]
    assert [rig.read(name) for name in ("first", "a", "bad")] == ["", good, None]

    thread.request("treadle/thread/undo", fromTurnId=None)
    assert [undo("--redo"), undo("--redo")] == ["Redo: touch first", f"Redo: {retry}"]
    assert "bad" in restore(rig, rejected, "redo")["restored"]


def test_a_turn_that_was_rewound_and_tried_again_does_not_come_back(rig, thread, do):
    rig.write("a", LINES)
    thread.request("treadle/thread/undo", fromTurnId=do("sed -i s/one/bad/ a").id)
    do("sed -i s/one/good/ a")
    for verb in ("undo", "redo"):
        assert thread.request(f"treadle/thread/{verb}", fromTurnId=None)["applied"]
    assert rig.read("a") == LINES.replace("one", "good")


def test_turns_that_were_taken_back_in_two_steps_come_back(rig, thread, do, undo):
    first, second = do("touch a"), do("touch b")
    for turn in (second, first):
        thread.request("treadle/thread/undo", fromTurnId=turn.id)
    undo("--redo")
    thread.request("treadle/thread/redo", fromTurnId=second.id)
    assert [rig.read("a"), rig.read("b")] == ["", ""]


def test_the_command_passes_over_undone_turns_that_reversed_each_other(rig, do, undo):
    scripts = ["touch first", "echo x > a", "rm a"]
    for script in scripts:
        do(script)
    assert [undo() for _ in scripts] == [f"Undo: {script}" for script in reversed(scripts)]
    assert undo().startswith("error: nothing to undo")


def test_a_change_that_git_brings_back_is_the_next_to_undo(rig, do, undo):
    commit(rig, "a", LINES)
    do("touch good")
    scripts = ["sed -i s/one/two/ a", "sed -i s/two/three/ a"]
    for script in scripts:
        do(script)
    rig.git("add", "a")
    for _ in range(2):
        assert [undo(), undo()] == [f"Undo: {script}" for script in reversed(scripts)]
        assert (rig.read("a"), rig.read("good")) == (LINES, "")
        rig.git("checkout", "a")


def test_the_users_own_file_of_the_same_name_is_not_taken_for_an_undone_one(rig, thread, do):
    turn = do(r"printf 'import os\n\nagent()\n' > a")
    (rig.workspace / "a").unlink()
    restore(rig, turn)
    rig.write("a", "import os\n\nmine()\nmore()\n")
    assert (thread.request("treadle/thread/changes"), restore(rig, turn)) == ({"files": []}, {})


def test_a_change_that_was_stashed_during_its_undo_stands_again(rig, thread, do, undo):
    commit(rig, "a", LINES)
    do("touch good")
    turn = do(script := "sed -i s/one/two/\\;s/last/agent/ a")
    rig.git("stash")
    assert restore(rig, turn) == {}
    rig.git("stash", "pop")
    assert undo("--dry-run") == f"Undo: {script}"
    rig.write("a", rig.read("a").replace("two", "mine"))
    assert restore(rig, turn) == {"conflicts": ["a"]}
    assert "agent" in thread.request("treadle/thread/changes")["files"][0]["after"]


def test_a_merged_redo_elsewhere_is_not_a_running_commands_work(rig, do, undo):
    rig.write("a", LINES)
    restore(rig, do("sed -i s/one/two/ a"))
    rig.write("a", LINES.replace("last", "mine"))
    rig.restart(treadle={"saves": True, **UNDO})
    waiting = begin_waiting(rig, ":", sandbox="danger-full-access")
    undo("--redo")
    assert restore(rig, release(rig, waiting)) == {}
    assert rig.read("a") == LINES.replace("last", "mine").replace("one", "two")


def test_a_backup_stays_if_a_later_turn_destroyed_the_original(rig, do):
    rig.write(".gitignore", "*.log\n")
    rig.write("run.log", "line\n" * 300_000)
    turn = do("gzip -k run.log; touch run.py run.logic")
    do("rm run.log")
    assert restore(rig, turn) == {"restored": ["run.logic", "run.py"], "skipped": ["run.log.gz"]}


@pytest.mark.parametrize("was_recorded", [False, True])
@pytest.mark.parametrize(
    "then", first_or_all(["mv src lib", "rm --force src/a", "stash --include-untracked"])
)
def test_what_the_user_does_after_a_crash_is_not_the_turns_and_hides_nothing(
    rig, then, was_recorded
):
    commit(rig, "src/a", "one\n")
    turn = begin_waiting(rig, "sed -i s/one/two/ src/a; echo new > new")
    if was_recorded:
        turn.thread.request("treadle/turn/changes", turnId=turn.id)
    rig.server.kill()
    time.sleep(0.5)  # For the command's keeper to end.
    rig.git(*then.split())
    rig.start(treadle=UNDO)
    rig.server.request("treadle/turn/changes", threadId=turn.thread.id, turnId=turn.id)
    if is_stashed := then.startswith("stash"):
        rig.git("stash", "pop")
    outcome = restore(rig, turn)
    assert {path for paths in outcome.values() for path in paths} == {"src/a", "new"}
    if not is_stashed:
        assert ("src/a" in outcome.get("restored", ()), rig.read("src/a")) == (False, None)
    elif was_recorded:
        assert (rig.read("src/a"), rig.read("new")) == ("one\n", None)
