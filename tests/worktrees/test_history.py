"""Apply, keep and removal, once the thread or the user has moved on in git."""

import pytest

from protocol.conformance.agents import UNKNOWN_MODEL, part, spawn, wait
from protocol.conformance.scenarios.worktrees import (
    LINES,
    WORKTREES,
    ask,
    commit,
    do,
    listed,
    worktree_thread,
)
from tests.repeats import first_or_all
from tests.threads.test_agents import change
from tests.worktrees.conftest import GIT, user_runs


def test_the_users_commits_that_it_has_rebased_on_are_not_its_work(rig, thread):
    commit(rig, {"a": f"{LINES}moved\n", "b": f"{LINES}reverted\n", "renamed": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    rig.git("mv", "renamed", "c")
    commit(rig, {"a": f"moved\n{LINES}", "b": LINES})
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    texts = [rig.read(name) for name in ("a", "b", "renamed")]
    assert texts == [f"moved\n{LINES}", LINES.replace("one", "1"), None]
    assert ask(rig, thread, "apply") == {}


@pytest.mark.parametrize(
    "steps",
    first_or_all(
        [
            ["rm -q secret", "commit -q --amend --no-edit"],
            ["reset -q --hard HEAD~"],
            ["switch -qc other HEAD~"],
        ]
    ),
)
def test_nor_are_those_that_the_user_has_given_up_since(rig, thread, steps):
    commit(rig, {"a": f"{LINES}mine\n", "secret": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    user_runs(rig, *steps)
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    assert rig.read("secret") is None
    assert ask(rig, thread, "apply") == {}


def test_nor_are_they_once_another_rebase_has_replayed_them(rig, thread):
    commit(rig, {"b": f"{LINES}secret\n", "secret": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    rig.write("b", LINES.replace("middle", "mine"))
    user_runs(rig, "rm -q secret", "commit -qa --amend --no-edit")
    do(rig, thread, f"{GIT} rebase main; test -e secret; grep secret b")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    commit(rig, {})
    do(rig, thread, f"{GIT} rebase main; grep secret b secret && echo more >> a")
    assert ask(rig, thread, "apply") == {"applied": ["a"]}
    both = LINES.replace("middle", "mine").replace("one", "1")
    assert (rig.read("b"), rig.read("secret")) == (both, None)


def test_a_replayed_commit_of_the_users_is_its_work_if_it_has_amended_that(rig, thread):
    commit(rig, {"new": "mine\n"})
    do(rig, thread, f"git reset --hard main; echo work >> new; {GIT} commit -a --amend --no-edit")
    user_runs(rig, "reset -q --hard HEAD~", "commit -q --allow-empty -m Other")
    do(rig, thread, f"{GIT} rebase main")
    assert ask(rig, thread, "apply") == {"applied": ["new"]}


def test_its_commit_is_its_work_again_once_the_user_has_taken_back_a_merge_of_it(rig, thread):
    rig.git("merge", "--quiet", ask(rig, thread, "keep")["branch"])
    commit(rig, {"a": "mine\n"})
    rig.git("reset", "--quiet", "--hard", "HEAD~2")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


@pytest.mark.parametrize("verb", first_or_all(["apply", "keep"]))
def test_a_rebase_that_is_taken_back_removes_nothing_of_the_users(rig, thread, verb):
    commit(rig, {"b": f"{LINES}mine\n", "new": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    ask(rig, thread, verb)
    do(rig, thread, "git reset --hard ORIG_HEAD")
    ask(rig, thread, "apply")
    assert [rig.read("b"), rig.read("new")] == [f"{LINES}mine\n".replace("one", "1"), "mine\n"]


def test_nor_does_one_that_is_taken_back_after_the_second_of_two_applies_was_undone(rig, thread):
    commit(rig, {"b": f"{LINES}mine\n"})
    for script in (f"{GIT} rebase main", "sed -i s/middle/2/ b"):
        do(rig, thread, script)
        ask(rig, thread, "apply")
    ask(rig, thread, "undo")
    do(rig, thread, "git reset --hard ORIG_HEAD")
    assert (ask(rig, thread, "apply"), rig.read("b")) == ({}, f"{LINES}mine\n".replace("one", "1"))


def test_nor_is_a_cherry_pick_that_the_user_has_dropped(rig, thread):
    user_runs(rig, "switch -qc side")
    commit(rig, {"bad": "x\n"})
    user_runs(rig, "switch -q main", "commit -q --allow-empty -m Other", "cherry-pick side")
    do(rig, thread, f"{GIT} rebase main")
    user_runs(rig, "reset -q --hard HEAD~")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


def test_a_commit_of_the_users_on_top_of_its_work_does_not_hide_that(rig, thread):
    branch = ask(rig, thread, "keep")["branch"]
    user_runs(rig, f"switch -q {branch}")
    commit(rig, {"a": f"{LINES}mended\n"})
    user_runs(rig, "switch -q main")
    do(rig, thread, f"git merge -q {branch}")
    assert ask(rig, thread, "apply") == {"applied": ["a", "b"]}


@pytest.mark.parametrize(
    ("move", "feature"), [("switch -qc fix main", "mine\n"), ("reset -q --hard HEAD~", None)]
)
def test_to_drop_the_users_commit_is_work_and_to_switch_branches_is_not(rig, move, feature):
    commit(rig, {"a": LINES})
    user_runs(rig, "switch -qc feature")
    commit(rig, {"feature": "mine\n"})
    thread = worktree_thread(rig, sandbox="danger-full-access")
    do(rig, thread, f"git {move}; echo fix >> a; {GIT} commit -qam Fix")
    ask(rig, thread, "apply")
    assert [rig.read("a"), rig.read("feature")] == [f"{LINES}fix\n", feature]


@pytest.mark.parametrize("word", first_or_all(["1", "other"]))
def test_it_goes_on_from_an_apply_that_the_user_has_edited_and_committed(rig, thread, word):
    ask(rig, thread, "apply")
    commit(rig, {"b": LINES.replace("one", "mine")})
    do(rig, thread, f"git reset -q --hard main; sed -i s/mine/{word}/ b")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    assert rig.read("b") == LINES.replace("one", word)


@pytest.mark.parametrize("name", first_or_all(["a", "new"]))
def test_after_a_rebase_it_takes_back_what_was_applied_and_not_committed(rig, thread, name):
    do(rig, thread, f"echo good >> {name}; git add -A; {GIT} commit -qm Good")
    ask(rig, thread, "apply")
    commit(rig, {})
    good = rig.read(name)
    do(rig, thread, f"seq 3 >> {name}; {GIT} commit -qam Debug")
    ask(rig, thread, "apply")
    do(rig, thread, f"{GIT} rebase main; sed -i '/^[1-3]$/d' {name}")
    assert (ask(rig, thread, "apply"), rig.read(name)) == ({"applied": [name]}, good)


def test_keep_follows_a_rename_of_what_the_thread_has_committed(rig, thread):
    do(rig, thread, f"echo x > new; git add new; {GIT} commit -qm New; mv new better")
    assert (
        rig.git("diff", "--name-only", "main", ask(rig, thread, "keep")["branch"]) == "b\nbetter\n"
    )


def test_keep_reverses_no_commit(rig, thread):
    rig.write("dist/app.js", "built\n")
    rig.git("add", "--force", "dist")
    commit(rig, {"logo.png": "pointer\n"})
    do(rig, thread, f"{GIT} rebase main; git rm -q --cached .env; echo .env >> .gitignore")
    do(rig, thread, f"{GIT} commit -qam 'Stop tracking'; echo more > c")
    kept = ask(rig, thread, "keep")
    differences = rig.git("diff", "--name-status", "main", kept["branch"]).splitlines()
    assert differences == ["D\t.env", "M\t.gitignore", "M\tb", "A\tc"]
    assert "skipped" not in kept


def test_keep_sets_the_users_work_apart_though_the_thread_has_committed(rig):
    commit(rig, {"a": LINES})
    rig.write("notes", "mine\n")
    thread = worktree_thread(rig, sandbox="danger-full-access")
    do(rig, thread, f"echo x >> a; {GIT} commit -qm Thread a; echo more > c")
    branch = ask(rig, thread, "keep")["branch"]
    assert rig.git("log", "--format=", "--name-only", f"main..{branch}").split() == [
        "c",
        "notes",
        "a",
    ]


def test_a_commit_that_a_checkout_has_left_behind_is_work(rig, thread):
    do(rig, thread, "git checkout --quiet --detach main")
    assert "1 commit(s) on no branch" in thread.refusal("treadle/worktree/discard")["message"]


def test_a_rename_conflicts_with_the_users_other_rename_or_removal(rig):
    commit(rig, {"a": "1\n", "b": "2\n", "c": "3\n"})
    do(rig, thread := worktree_thread(rig), "mv a a2; mv b b2; mv c c2")
    rig.git("mv", "a", "mine")
    rig.git("rm", "--quiet", "b")
    rig.git("mv", "c", "c2")
    assert ask(rig, thread, "apply") == {
        "applied": ["c", "c2"],
        "conflicts": ["a", "a2", "b", "b2"],
    }
    assert sorted(path.name for path in rig.workspace.iterdir()) == [".git", "c2", "mine"]
    ask(rig, thread, "apply", paths=[rig.workspace / "b2"], overwrite=True)
    assert rig.read("b2") == "2\n"


def test_a_link_takes_the_place_of_a_renamed_folder(rig):
    commit(rig, {"old/a": LINES})
    do(rig, thread := worktree_thread(rig), "mv old new; ln -s new old")
    assert ask(rig, thread, "apply") == {"applied": ["new/a", "old", "old/a"]}
    assert ((rig.workspace / "old").is_symlink(), rig.read("old/a")) == (True, LINES)


def test_a_turn_is_not_undone_into_a_worktree_that_has_been_discarded(rig):
    commit(rig, {"a": LINES})
    rig.start(treadle={"undo": True, **WORKTREES})
    turn = do(rig, thread := worktree_thread(rig), "rm a")
    ask(rig, thread, "discard", force=True)
    assert "has been removed" in thread.refusal("treadle/turn/undo", turnId=turn.id)["message"]
    assert not thread.request("treadle/thread/undo", fromTurnId=None, preview=True).get("files")
    do(rig, thread, "test -e a")


def test_a_worktree_holds_work_while_its_sub_agents_does(rig):
    commit(rig, {"a.txt": LINES})
    part(rig, "First.", change("one", "1"))
    rig.model.script(spawn("First.", worktree=True), wait(0))
    worktree_thread(rig, model=UNKNOWN_MODEL).run()
    assert [each["holdsWork"] for each in listed(rig)] == [True, True]
