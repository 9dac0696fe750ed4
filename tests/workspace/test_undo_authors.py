"""Whose a change is: the agent's, the user's, another thread's, or in doubt."""

import os
import sys
import time
from collections import Counter

import pytest

from app_server.processes.keeper import notes
from app_server.workspace.checkpoints.claims import Claims
from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, call, patch, run, say
from protocol.conformance.scenarios.undo import (
    LINES,
    UNDO,
    begin_waiting,
    changes,
    release,
    restore,
    wait_for_release,
    work,
)
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server

UNOBSERVED = "danger-full-access"
WAYS_TO_WRITE = f"""
ln -s d link; echo x > link/through; rm link
(cd d && echo x > ../d/./dotted)
ln -s d/dangling pointer; echo x > pointer; rm pointer
exec 3< d; echo x > /dev/fd/3/by-descriptor
echo x > /tmp/made; mv /tmp/made d/moved-in
ln -s $PWD/d /tmp/way; echo x > /tmp/way/from-tmp
{sys.executable} -S -c "
import os
os.truncate('d/cut', 1)
os.fchmod(os.open('d/mode', os.O_RDONLY), 0o700)
os.rename('old', 'new', src_dir_fd=3, dst_dir_fd=3)"
"""


def test_every_way_to_write_is_observed(rig):
    old = ["d/cut", "d/mode", "d/old"]
    for name in old:
        rig.write(name, "one\n")
    new = ["by-descriptor", "dangling", "dotted", "from-tmp", "moved-in", "new", "through"]
    turn = work(rig, run(WAYS_TO_WRITE))
    assert restore(rig, turn) == {"restored": sorted([*old, *(f"d/{name}" for name in new)])}


def test_a_commands_own_writes_in_new_folders_are_not_in_doubt(rig):
    script = """mkdir -p d/e; cd d/e; echo 1 > a; sed -i s/1/2/ a; echo 3 >> a
    exec 3> b; mv b c; exec 3>&-; cp a f; rm f; cp -a a f
    cd ..; mv e g; echo 4 >> g/a; sleep 0.3"""
    assert restore(rig, work(rig, run(script))) == {"restored": ["d/g/a", "d/g/c", "d/g/f"]}


def test_a_file_that_is_held_open_stays_the_commands(rig):
    turn = begin_waiting(rig, "exec 3> log; echo one >&3", "echo two >&3")
    assert changes(turn)[0]["after"] == "one\n"
    assert changes(turn)[0]["after"] == "one\n"  # The second look would end an ordinary claim.
    assert (restore(rig, release(rig, turn)), rig.read("log")) == ({"restored": ["log"]}, None)


def test_a_save_just_before_a_command_closes_the_file_is_never_taken_back(rig):
    a, fifo = rig.write("a", "one\n"), rig.workspace / ".git" / "fifo"
    os.mkfifo(fifo)
    rig.start(treadle=UNDO)
    rig.model.script(run(f"exec 3>> a; echo two >&3; echo ready; read < {fifo}; exec 3>&-"))
    turn = rig.thread(sandbox="workspace-write").begin()
    turn.wait("item/commandExecution/outputDelta")
    changes(turn)
    with fifo.open("w"):  # The command goes on the moment that this closes.
        a.write_text("one\ntwo\nmine\n")
    assert restore(rig, turn.finish()) == {"skipped": ["a"], "doubtful": ["a"]}


def test_a_scan_between_the_note_of_a_rename_and_the_rename_ends_no_claim(tmp_path):
    data = notes.HEADER.pack(0)
    for kind, inode, path in ((notes.MOVE_FROM, 1, b"/w/a"), (notes.MOVE_TO, 0, b"/w/b")):
        data += notes.NOTE.pack(kind, time.time_ns(), inode, 0o100644, 1, 0, 0, len(path)) + path
    (file := tmp_path / "notes").write_bytes(data)
    claims = Claims(file)
    claims.before_scan()
    claims.after_scan(Counter())
    claims.expire()
    assert sorted(claims.live) == ["/w/a", "/w/b"]


def test_the_users_edit_between_two_of_a_commands_is_merged_around(rig):
    rig.write("a", LINES)
    turn = begin_waiting(rig, "sed -i s/one/two/ a", "echo end >> a")
    changes(turn)
    rig.write("a", "two\n\nmine\n\nlast\n")
    changes(turn)
    assert restore(rig, release(rig, turn)) == {"restored": ["a"]}
    assert rig.read("a") == "one\n\nmine\n\nlast\n"


def test_a_save_in_a_folder_that_a_command_has_just_made_is_never_taken_back(rig):
    turn = begin_waiting(rig, "mkdir -p d/e; echo agent > d/e/a; echo agent > d/e/b")
    rig.write("d/e/a", "mine\n")
    assert restore(rig, release(rig, turn))["restored"] == ["d/e/b"]
    assert rig.read("d/e/a") == "mine\n"


@pytest.mark.parametrize("scripts", [("echo agent >> a", ":"), (":", "echo agent >> a")])
def test_a_save_at_the_same_moment_as_a_commands_write_is_never_taken_back(rig, scripts):
    a = rig.write("a", LINES)
    turn = begin_waiting(rig, *scripts)
    a.write_text(a.read_text().replace("one", "mine"))
    outcome = restore(rig, release(rig, turn))
    assert "mine" in rig.read(a)
    assert ("agent" in rig.read(a)) == (outcome == {"doubtful": ["a"], "skipped": ["a"]})


@pytest.mark.parametrize(
    "script",
    first_or_all(
        [
            "chmod +x a",
            "rm a; ln b a",
            "python -c \"import os; os.truncate('a', 1)\"",
            "python -c \"import os; os.open('a', os.O_CREAT)\"",
            "python -c \"import os; os.open('a', os.O_CREAT | os.O_EXCL | os.O_WRONLY)\"",
        ],
        2,
    ),
)
def test_a_save_just_after_a_call_that_closes_no_writer_is_never_taken_back(rig, script):
    a, _ = rig.write("a", "one\n"), rig.write("b", "other\n")
    turn = begin_waiting(rig, script.replace("python", sys.executable) + " 2>/dev/null")
    a.write_text("mine\n")
    restore(rig, release(rig, turn))
    assert rig.read(a) == "mine\n"


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("rmdir a", "a"),
        ("unlink a/", "a"),
        ("echo x > .codex/config.toml", ".codex/config.toml"),
        ("rm .codex/config.toml", ".codex/config.toml"),
        ("mv .codex/config.toml .codex/other", ".codex/config.toml"),
    ],
)
def test_a_call_that_failed_does_not_explain_a_save_just_after_it(rig, script, name):
    file = rig.write(name, "# one\n")
    turn = begin_waiting(rig, f"({script}) 2>/dev/null")
    file.write_text("# mine\n")
    restore(rig, release(rig, turn))
    assert rig.read(file) == "# mine\n"


def test_a_call_that_failed_does_not_explain_a_later_save(rig):
    a = rig.write("a", "one\n")
    turn = begin_waiting(rig, f"mkdir d; {sys.executable} -Sc \"import os; os.rename('a', 'd')\"")
    time.sleep(0.25)
    changes(turn)
    a.write_text("mine\n")
    restore(rig, release(rig, turn))
    assert rig.read(a) == "mine\n"


@pytest.mark.parametrize(
    "then",
    first_or_all(
        [
            "sed -i s/one/two/ new/a new/e/b",
            "mkdir new/f; echo x > new/f/c",
            "rm new/a; mv new/e/b new/e/c",
            "echo x >> new/a; mv new newer",
            "mkdir d; echo x > d/a",
        ],
        2,
    ),
)
def test_work_in_a_folder_that_was_just_renamed_is_taken_back(rig, then):
    files = [rig.write(name, "one\n") for name in ("d/a", "d/e/b")]
    assert list(restore(rig, work(rig, run(f"mv d new; {then}")))) == ["restored"]
    assert [rig.read(file) for file in files] == ["one\n", "one\n"]
    assert sorted(path.name for path in rig.workspace.iterdir()) == [".git", "d"]


def test_a_rename_is_one_change_though_the_file_is_then_replaced(rig):
    rig.write("old", "one\n")
    turn = work(rig, run("mv old new; sed -i s/one/two/ new"))
    assert restore(rig, turn, paths=[rig.workspace / "new"]) == {"restored": ["new", "old"]}


@pytest.mark.parametrize(
    ("then", "kept"),
    [("sed -i s/only/last/ d/a", "d/a"), ("gzip d/a", "d/a.gz"), ("mv d e", "e/a")],
)
def test_what_is_moved_out_of_a_build_folder_stays_whatever_follows(rig, then, kept):
    rig.write(".gitignore", "build\n")
    rig.write("build/a", "the only copy\n")
    rig.write("d/other", "other\n")
    assert kept in restore(rig, work(rig, run(f"mv build/a d; {then}")))["skipped"]
    assert (rig.workspace / kept).exists()


@pytest.mark.parametrize("sandbox", ["workspace-write", UNOBSERVED])
def test_a_copy_of_what_then_goes_from_a_build_folder_stays(rig, sandbox):
    rig.write(".gitignore", "build\n")
    rig.start(treadle=UNDO)
    thread = rig.thread(sandbox=sandbox, approvalPolicy="never")
    copy = f"{sys.executable} -S -c \"open('a', 'w').write(open('build/a').read())\""
    cases = [
        (["cp build/a kept; rm build/a"], "kept"),
        (["ln build/a kept", "rm -r build"], "kept"),
        (["cp build/a $TMPDIR/x; rm build/a", "cp $TMPDIR/x kept"], "kept"),
        (["tar czf kept.tgz build && rm -r build"], "kept.tgz"),
        (["mv build/a kept; sed -i s/only/last/ kept"], "kept"),
        *[([f"{copy}; rm -r build"], "a")] * (sandbox != UNOBSERVED),
    ]
    for scripts, kept in cases:
        rig.write("build/a", "the only copy\n")
        rig.model.script(*map(run, scripts))
        assert restore(rig, thread.run()) == {"skipped": sorted(["build", kept])}, scripts
        (rig.workspace / kept).unlink()
    rig.write("build/a", "made by a tool\n")
    rig.model.script(run("rm -r build; ls build 2>&1 >/dev/null; echo a new source file > b"))
    assert restore(rig, thread.run()) == {"restored": ["b"], "skipped": ["build"]}


@pytest.mark.parametrize("sandbox", ["workspace-write", UNOBSERVED])
def test_a_change_in_a_folder_that_then_comes_into_view_is_listed(rig, sandbox):
    rig.write(".gitignore", "build\n")
    rig.write("build/a", "one\n")
    rig.start(treadle=UNDO)
    rig.model.script(run("echo two >> build/a; : > .gitignore"))
    turn = rig.thread(sandbox=sandbox, approvalPolicy="never").run()
    # A scan between the two writes names the folder instead.
    assert restore(rig, turn)["skipped"] in (["build/a"], ["build"])


def test_a_change_in_doubt_is_left_unless_it_is_named(rig):
    turn = begin_waiting(rig, "exec 3>> a; echo agent >&3")
    with (a := rig.workspace / "a").open("a") as file:
        file.write("mine\n")
    changes(turn)
    listed = release(rig, turn).thread.request("treadle/turn/changes", turnId=turn.id)
    file = {"path": str(a), "before": None, "after": "agent\nmine\n"}
    assert listed == {"files": [], "doubtful": [file]}
    for paths in (None, [rig.workspace]):
        assert restore(rig, turn, paths=paths) == {"doubtful": ["a"], "skipped": ["a"]}
    assert (restore(rig, turn, paths=[a]), rig.read(a)) == ({"restored": ["a"]}, None)
    assert (restore(rig, turn, "redo"), rig.read(a)) == ({"restored": ["a"]}, "agent\nmine\n")


@pytest.mark.parametrize("sandbox", ["workspace-write", UNOBSERVED])
@pytest.mark.parametrize("second_server", [False, True])
def test_another_threads_work_is_not_taken_back(rig, sandbox, second_server):
    waiting = begin_waiting(rig, "touch ours", sandbox=sandbox)
    if second_server:
        rig.start(treadle=UNDO)
    other = work(rig, patch("*** Add File: patched\n+x"), run("touch commanded"))
    release(rig, waiting)
    assert restore(rig, waiting) == {"restored": ["ours"]}
    assert restore(rig, other) == {"restored": ["commanded", "patched"]}


def test_a_long_unobserved_command_is_given_only_what_it_names(rig):
    turn = begin_waiting(rig, "touch ours", "cat mine; sleep 2", sandbox=UNOBSERVED)
    rig.write("mine", "mine\n")
    expected = {"restored": ["ours"], "doubtful": ["mine"], "skipped": ["mine"]}
    assert restore(rig, release(rig, turn)) == expected


@pytest.mark.own_server
def test_an_editor_that_reports_its_saves_leaves_nothing_in_doubt(rig):
    rig.start(treadle={"saves": True, **UNDO})
    turn = begin_waiting(rig, "touch ou''rs", "sleep 2", sandbox=UNOBSERVED)
    for name, saved in (("mine", "mine\n"), ("formatted", "Mine.\n")):
        rig.server.request("treadle/buffers/saving", path=rig.workspace / name, text="mine\n")
        rig.write(name, saved)
    expected = {"restored": ["ours"], "doubtful": ["formatted"], "skipped": ["formatted"]}
    assert restore(rig, release(rig, turn)) == expected


@pytest.mark.own_server
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_save_in_a_second_window_is_left_alone_though_that_has_closed(rig, is_killed):
    first = rig.start(treadle={"saves": True, **UNDO})
    turn = begin_waiting(rig, "touch ours; echo agent > both", sandbox=UNOBSERVED)
    second = rig.start(treadle={"saves": True, **UNDO})
    for name in ("both", "mine"):
        second.request("treadle/buffers/saving", path=rig.workspace / name, text="mine\n")
        rig.write(name, "mine\n")
    second.close()
    first.kill() if is_killed else release(rig, turn)
    rig.start(treadle=UNDO)
    left = ["both", "mine"]
    assert restore(rig, turn) == {"restored": ["ours"], "doubtful": left, "skipped": left}
    assert [rig.read(name) for name in left] == ["mine\n", "mine\n"]


@pytest.mark.parametrize("sandbox", ["workspace-write", UNOBSERVED])
def test_what_is_moved_or_packed_out_of_a_bulk_folder_stays(rig, sandbox):
    rig.write(".gitignore", "data\n")
    for number in range(501):
        rig.write(f"data/{number}", f"result {number}\n")
    rig.start(treadle=UNDO)
    thread = rig.thread(sandbox=sandbox, approvalPolicy="never")
    for script in ("mv data/1 kept; echo x >> kept", "base64 data/2 > kept; rm data/2"):
        rig.model.script(run(script))
        assert restore(rig, thread.run()) == {"skipped": ["data", "kept"]}
        (rig.workspace / "kept").unlink()


def test_a_lost_file_does_not_hold_back_unrelated_edits(rig):
    rig.write("big", bytes(9 << 20))
    turn = work(rig, run("rm big; echo new > a; truncate -s 9M scratch"), run("rm scratch"))
    assert restore(rig, turn) == {"restored": ["a"], "skipped": ["big"]}


def test_a_rename_whose_new_name_was_edited_keeps_one_name(rig):
    rig.write("old", "one\n")
    turn = work(rig, run("mv old new"))
    rig.write("new", "mine\n")
    assert restore(rig, turn) == {"conflicts": ["new", "old"]}
    assert [rig.read("old"), rig.read("new")] == [None, "mine\n"]


def test_a_new_file_that_a_later_turn_moved_is_a_conflict(rig):
    first, second = work(rig, run("echo one > a")), work(rig, run("mv a b"))
    assert restore(rig, first) == {"conflicts": ["a"]}
    assert restore(rig, second) == {"restored": ["a", "b"]}
    assert restore(rig, first) == {"restored": ["a"]}


def test_a_commands_writes_go_to_the_turn_that_types_into_it(rig):
    first = work(rig, run("touch a; read word; touch $word", tty=True, yield_time_ms=1000))
    eventually(lambda: rig.read("a") == "", "the first file")
    session = first.sent("item/started")[1]["item"]["processId"]
    typing = {"session_id": int(session), "chars": "b\n", "yield_time_ms": 30_000}
    rig.model.script(call("write_stdin", typing))
    assert restore(rig, first.thread.run()) == {"restored": ["b"]}
    assert restore(rig, first) == {"restored": ["a"]}


def test_what_a_command_writes_after_its_turn_is_still_that_turns(rig):
    turn = work(rig, run(f"({wait_for_release(rig)}; touch late) >/dev/null &"))
    rig.write("mine", "")
    rig.write(rig.outside / "go", "")
    eventually(lambda: rig.read("late") == "", "the late file")
    assert restore(rig, turn) == {"restored": ["late"]}


def test_recording_goes_on_when_the_client_unsubscribes(rig):
    rig.start(treadle=UNDO)
    rig.model.script([hold := Hold(), run("touch a")], patch("*** Add File: b\n+b"), say("."))
    turn = rig.thread(sandbox="workspace-write").begin()
    hold.wait_reached()
    turn.thread.request("thread/unsubscribe")
    hold.release()
    eventually(lambda: turn.thread.turns()[0]["status"] == "completed", "the turn's end")
    assert restore(rig, turn) == {"restored": ["a", "b"]}


def test_the_files_decide_what_stands_undone(rig):
    a = rig.write("a", "one\n")
    turn = work(rig, run("echo two > a"))

    def undone():
        return turn.thread.request("treadle/turn/changes", turnId=turn.id).get("undone")

    a.write_text("one\n")
    assert (undone(), restore(rig, turn)) == ([str(a)], {})
    assert (restore(rig, turn, "redo"), undone()) == ({"restored": ["a"]}, None)
    assert restore(rig, turn) == {"restored": ["a"]}
    a.write_text("two\n")
    assert (undone(), restore(rig, turn)) == (None, {"restored": ["a"]})


def test_a_file_that_git_comes_to_track_is_covered(rig):
    rig.write(".gitignore", "build\n")
    rig.write("build/deep/a", "one\n")
    work(rig, run("true"))
    rig.git("add", "--force", "build/deep/a")
    assert restore(rig, work(rig, run("rm build/deep/a"))) == {"restored": ["build/deep/a"]}
