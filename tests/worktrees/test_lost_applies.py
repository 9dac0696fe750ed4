"""Applies that the user has thrown away, put aside or partly rejected."""

import pytest

from protocol.conformance.scenarios.worktrees import (
    IN_WORKTREE,
    LINES,
    ask,
    commit,
    do,
    listed,
    top,
    worktree_thread,
)
from tests.repeats import first_or_all
from tests.worktrees.conftest import GIT, user_runs


def test_applies_that_were_thrown_away_are_offered_again(rig):
    commit(rig, {"a": LINES})
    thread = worktree_thread(rig)
    for line in ("first", "second"):
        do(rig, thread, f"echo {line} >> a")
        ask(rig, thread, "apply")
    rig.git("restore", "a")
    assert "applied or kept: a." in thread.refusal("treadle/worktree/discard")["message"]
    assert ask(rig, thread, "apply") == {"applied": ["a"]}
    assert rig.read("a") == f"{LINES}first\nsecond\n"


@pytest.mark.parametrize(
    "script",
    first_or_all(["true", "git reset --hard main; rm b", "git reset --hard main; chmod +x b"]),
)
def test_a_commit_removal_or_mode_that_was_thrown_away_is_offered_again(rig, thread, script):
    do(rig, thread, script)
    ask(rig, thread, "apply")
    rig.git("reset", "--quiet", "--hard")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


@pytest.mark.parametrize("how", first_or_all(["restore b", "stash"]))
def test_an_apply_that_is_put_aside_or_partly_rejected_stays_applied(rig, how):
    commit(rig, {"a": LINES, "b": LINES})
    do(rig, thread := worktree_thread(rig), "echo more | tee -a a b")
    ask(rig, thread, "apply")
    rig.git(*how.split())
    assert (ask(rig, thread, "apply"), listed(rig)[0]["holdsWork"]) == ({}, False)
    assert ask(rig, thread, "undo") == ({} if how == "stash" else {"restored": ["a"]})


# What the thread does besides its work in `b`, and the user's files before and after the apply.
RESETS = {
    "an edit taken back": ("sed -i /debug/d a", {"a": f"{LINES}debug\n"}, {}),
    "its line in the user's notes": ("echo a long line >> a", {"notes": "a long line\n"}, {}),
    "a new file": ("touch new", {}, {}),
    "an untracked file": ("echo more >> notes", {"notes": "mine\n"}, {}),
    "a commit at the same place": ("echo entry >> a", {}, {"a": f"{LINES}mine\n"}),
    "an edit before": ("true", {"b": f"{LINES}mine\n"}, {}),
    "a commit after": ("true", {}, {"b": f"{LINES}mine\n"}),
    "a file for a folder": ("rm -r d; echo x > d", {}, {}),
}


@pytest.mark.parametrize("besides", first_or_all(RESETS, 2))
def test_work_that_was_reset_away_is_not_deleted_with_its_thread(rig, besides):
    script, saved, committed = RESETS[besides]
    commit(rig, {"a": LINES, "b": LINES, "d/x": "x\n"})
    for name, text in saved.items():
        rig.write(name, text)
    do(rig, thread := worktree_thread(rig), f"sed -i s/one/1/ b; {script}")
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    if committed:
        commit(rig, committed)
    thread.request("thread/archive")
    assert (top(thread) / "b").read_text().startswith("1\n")
    assert "b" in ask(rig, thread, "apply")["applied"]
    assert (rig.workspace / "d").is_dir() == (besides != "a file for a folder")


def test_an_old_branch_that_never_had_a_line_has_not_committed_its_removal(rig):
    commit(rig, {"a": LINES})
    user_runs(rig, "switch -qc old")
    commit(rig, {"a": LINES.replace("one", "old")})
    user_runs(rig, "switch -q main")
    commit(rig, {"a": f"{LINES}TODO\n"})
    do(rig, thread := worktree_thread(rig), "sed -i /TODO/d a")
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    assert listed(rig)[0]["holdsWork"]


def test_nor_has_an_old_branch_or_another_threads_committed_the_line_that_it_shares(rig, thread):
    user_runs(rig, "switch -qc old")
    rig.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00"
    commit(rig, {"b": LINES.replace("one", "1")})
    user_runs(rig, "switch -q main")
    ask(rig, thread, "keep")
    do(rig, other := worktree_thread(rig), "sed -i s/one/1/ b; echo more >> a")
    ask(rig, other, "apply")
    user_runs(rig, "reset -q --hard")
    assert ask(rig, other, "apply") == {"applied": ["a", "b"]}


def test_work_on_an_untracked_file_that_was_cleaned_away_is_still_held(rig):
    commit(rig, {"a": LINES})
    rig.write("draft", LINES)
    do(rig, thread := worktree_thread(rig), "echo work >> draft")
    ask(rig, thread, "apply")
    user_runs(rig, "clean -qf")
    assert listed(rig)[0]["holdsWork"]


def test_an_apply_that_had_nothing_to_write_can_be_thrown_away_too(rig):
    commit(rig, {"b": LINES})
    do(rig, thread := worktree_thread(rig), "sed -i s/one/1/ b")
    rig.write("b", LINES.replace("one", "1"))
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


# The line that the thread adds to `a`, and the user's files afterwards.
MOVES = {
    "within the file": ("def helper(): pass", {"a": f"def helper(): pass\n{LINES}"}),
    "a short line": ("x = 1", {"a": LINES, "b": "x = 10\nx = 1\n"}),
    "to a new file": ("def helper(): pass", {"a": LINES, "util": f"def helper(): pass\n{LINES}"}),
}


@pytest.mark.parametrize("how", first_or_all(MOVES))
def test_lines_that_the_user_has_moved_are_not_applied_again(rig, how):
    line, files = MOVES[how]
    commit(rig, {"a": LINES, "b": "x = 10\n"})
    do(rig, thread := worktree_thread(rig), f"echo '{line}' >> a")
    ask(rig, thread, "apply")
    for name, text in files.items():
        rig.write(name, text)
    assert ask(rig, thread, "apply") == {}


def test_a_folder_of_new_files_that_the_user_has_renamed_is_not_applied_again(rig):
    commit(rig, {"a": LINES})
    script = "mkdir old; cd old; touch empty; printf 'a\\0b' > image; echo first >x; echo second >y"
    do(rig, thread := worktree_thread(rig), script)
    ask(rig, thread, "apply")
    (rig.workspace / "old").rename(rig.workspace / "new")
    assert ask(rig, thread, "apply") == {}


# The thread's work, and what the user writes after resetting its apply away.
LOOKALIKES = {
    "a rival's lines": ("echo 'total = sum(items)' >> a", {"a": f"{LINES}total = sum(rows)\n"}),
    "one file's line": ("echo work >> a; echo 'return None' >> b", {"c": "return None\n"}),
    "beside a removal": ("sed -i /one/d a; echo pass >> b", {"c": "pass\n"}),
    "a similar setting": ("sed -i s/30/60/ b", {"b": "timeout = 30\ndb_timeout = 10\n"}),
}


@pytest.mark.parametrize("how", first_or_all(LOOKALIKES, 2))
def test_lines_that_resemble_lost_work_do_not_let_it_be_deleted(rig, how):
    script, files = LOOKALIKES[how]
    commit(rig, {"a": LINES, "b": "timeout = 30\n"})
    do(rig, thread := worktree_thread(rig), script)
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    for name, text in files.items():
        rig.write(name, text)
    thread.request("thread/archive")
    assert (top(thread) / "a").exists()


def test_another_worktrees_damaged_ledger_does_not_stop_an_undo(rig, thread):
    do(rig, other := worktree_thread(rig), "true")
    ask(rig, thread, "apply")
    folder = top(other).parent
    [ledger] = folder.parent.glob(f"{folder.name}?*/ledger.json")
    ledger.write_text("")
    assert ask(rig, thread, "undo") == {"restored": ["b"]}


def test_a_common_line_that_another_file_gains_has_not_been_moved_there(rig):
    commit(rig, {"a": LINES, "b": "break;\n"})
    do(rig, thread := worktree_thread(rig), "echo 'break;' >> a")
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    rig.write("c", "break;\n")
    assert ask(rig, thread, "apply") == {"applied": ["a"]}


def test_an_apply_stays_applied_on_the_branch_that_the_user_has_committed_it_to(rig, thread):
    ask(rig, thread, "apply")
    user_runs(rig, "switch -qc feature", "commit -qam Mine", "switch -q main")
    assert ask(rig, thread, "apply") == {}
    user_runs(rig, "branch -qD feature")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


def test_a_fork_has_its_inherited_work_again_once_that_is_reset_away(rig, thread):
    fork = thread.fork(**IN_WORKTREE)
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    assert ask(rig, fork, "apply") == {"applied": ["b"]}


def test_a_rejected_file_stays_out_after_a_keep(rig):
    commit(rig, {"a": LINES, "b": LINES})
    rig.write("a", mine := f"mine\n{LINES}")
    do(rig, thread := worktree_thread(rig), "echo more | tee -a a b")
    ask(rig, thread, "apply")
    rig.write("a", mine)
    ask(rig, thread, "keep")
    assert ask(rig, thread, "apply") == {}


def test_a_rejected_line_stays_out_after_a_rebase(rig, thread):
    commit(rig, {"other": "x\n"})
    do(rig, thread, f"echo debug >> b; {GIT} commit -qam Debug")
    ask(rig, thread, "apply")
    rig.write("b", LINES.replace("one", "1"))
    do(rig, thread, f"{GIT} rebase main")
    assert ask(rig, thread, "apply") == {}


def test_so_is_work_on_lines_that_the_user_had_not_committed(rig):
    commit(rig, {"a": LINES})
    rig.write("a", LINES.replace("one", "mine"))
    do(rig, thread := worktree_thread(rig), "sed -i s/mine/better/ a")
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    assert listed(rig)[0]["holdsWork"]


def test_each_of_several_applies_is_offered_again(rig, thread):
    ask(rig, thread, "apply")
    do(rig, thread, "echo more >> a")
    ask(rig, thread, "apply")
    ask(rig, thread, "keep")
    user_runs(rig, "reset -q --hard")
    assert ask(rig, thread, "apply") == {"applied": ["a", "b"]}


def test_undo_passes_over_an_apply_that_was_thrown_away(rig, thread):
    ask(rig, thread, "apply")
    do(rig, thread, "echo more >> a")
    ask(rig, thread, "apply")
    user_runs(rig, "restore a")
    assert ask(rig, thread, "undo") == {"restored": ["b"]}


def test_an_apply_stays_applied_in_an_older_stash_with_the_users_edits(rig, thread):
    ask(rig, thread, "apply")
    for name in "ba":
        rig.write(name, f"{rig.read(name)}mine\n")
        user_runs(rig, "stash -q")
    assert ask(rig, thread, "apply") == {}


def test_keep_does_not_forget_an_apply_that_comes_back(rig, thread):
    ask(rig, thread, "apply")
    rig.write("b", LINES)
    ask(rig, thread, "keep")
    rig.write("b", LINES.replace("one", "1"))
    assert ask(rig, thread, "undo") == {"restored": ["b"]}
