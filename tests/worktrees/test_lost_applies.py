"""Applies that the user has thrown away, put aside or partly rejected."""

import pytest

from protocol.conformance.scenarios.worktrees import (
    LINES,
    ask,
    commit,
    do,
    listed,
    top,
    worktree_thread,
)
from tests.worktrees.conftest import user_runs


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
    "script", ["true", "git reset --hard main; rm b", "git reset --hard main; chmod +x b"]
)
def test_a_commit_removal_or_mode_that_was_thrown_away_is_offered_again(rig, thread, script):
    do(rig, thread, script)
    ask(rig, thread, "apply")
    rig.git("reset", "--quiet", "--hard")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


@pytest.mark.parametrize("how", ["restore b", "stash"])
def test_an_apply_that_is_put_aside_or_partly_rejected_stays_applied(rig, how):
    commit(rig, {"a": LINES, "b": LINES})
    do(rig, thread := worktree_thread(rig), "echo more | tee -a a b")
    ask(rig, thread, "apply")
    rig.git(*how.split())
    assert (ask(rig, thread, "apply"), listed(rig)[0]["holdsWork"]) == ({}, False)
    assert ask(rig, thread, "undo") == ({} if how == "stash" else {"restored": ["a"]})


@pytest.mark.parametrize("besides", ["a new file", "an edit before", "a commit after"])
def test_work_that_was_reset_away_is_not_deleted_with_its_thread(rig, besides):
    commit(rig, {"a": LINES})
    thread = worktree_thread(rig)
    do(rig, thread, "sed -i s/one/1/ a" + "; touch new" * (besides == "a new file"))
    if besides == "an edit before":
        rig.write("a", f"{LINES}mine\n")
    ask(rig, thread, "apply")
    user_runs(rig, "reset -q --hard")
    if besides == "a commit after":
        commit(rig, {"a": f"{LINES}mine\n"})
    thread.request("thread/archive")
    assert (top(thread) / "a").read_text() == LINES.replace("one", "1")
    assert ask(rig, thread, "apply") == {"applied": ["a"]}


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
