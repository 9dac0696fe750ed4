"""What the lists of a turn's and a thread's changes say about renames and accepted changes."""

import pytest

from protocol.conformance.replies import run
from protocol.conformance.scenarios.undo import restore, work

pytestmark = pytest.mark.shared_server


def later(rig, thread, command):
    rig.model.script(run(command))
    return thread.run()


def test_a_rename_is_named_and_a_file_that_moved_on_does_not_stand_undone(rig):
    a, b, c = rig.write("a", "one\n"), rig.workspace / "b", rig.workspace / "c"
    first = work(rig, run("mv a b; echo two >> b; echo x > made"))
    thread = first.thread
    later(rig, thread, "mv b c; rm made")
    listed = thread.request("treadle/turn/changes", turnId=first.id)
    assert (listed["moves"], listed.get("undone")) == ([{"source": str(a), "target": str(b)}], None)
    assert thread.request("treadle/thread/changes")["moves"] == [
        {"source": str(a), "target": str(c)}
    ]

    thread.request("thread/revert", beforeTurnId=first.id)
    assert thread.request("treadle/thread/undo", fromTurnId=None)["applied"]
    assert (rig.read(a), rig.read(c)) == ("one\n", None)


def test_what_was_accepted_stays_so_when_a_part_of_it_is_undone(rig):
    a = rig.write("a", "one\n\n\nlast\n")
    thread = work(rig, run("sed -i s/one/two/ a")).thread
    second = later(rig, thread, "sed -i s/last/end/ a")
    thread.request("treadle/thread/accept", paths=[a])
    restore(rig, second)
    assert thread.request("treadle/thread/changes") == {"files": []}
    assert thread.request("treadle/thread/changes", includeAccepted=True) == {
        "files": [{"path": str(a), "before": "one\n\n\nlast\n", "after": "two\n\n\nlast\n"}]
    }


@pytest.mark.parametrize("name", ["old", "into/new", "into"])
def test_either_name_of_a_rename_accepts_both(rig, name):
    for each in ("old", "other"):
        rig.write(each, f"{each}\n")
    thread = work(rig, run("mkdir into; mv old into/new; mv other another")).thread
    thread.request("treadle/thread/accept", paths=[rig.workspace / name])
    left = [each["path"] for each in thread.request("treadle/thread/changes")["files"]]
    assert left == [str(rig.workspace / each) for each in ("another", "other")]
