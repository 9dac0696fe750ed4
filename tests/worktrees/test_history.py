"""Apply, keep and removal, once the thread or the user has moved on in git."""

import pytest

from protocol.conformance.agents import UNKNOWN_MODEL, part, spawn, wait
from protocol.conformance.scenarios.worktrees import (
    IN_WORKTREE,
    LINES,
    WORKTREES,
    ask,
    commit,
    do,
    listed,
    worktree_thread,
)
from tests.threads.test_agents import change

GIT = "git -c user.name=A -c user.email=a@example.com"


@pytest.fixture
def thread(rig):
    """One that has committed a change to `b`."""
    ignoring = {".gitattributes": "*.png filter=lfs\n", ".gitignore": "dist\n"}
    commit(rig, {"a": LINES, "b": LINES, ".env": "A=1\n", **ignoring})
    thread = worktree_thread(rig, sandbox="danger-full-access")
    do(rig, thread, f"sed -i s/one/1/ b; {GIT} commit -qam Thread")
    return thread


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
    [
        ["rm -q secret", "commit -q --amend --no-edit"],
        ["reset -q --hard HEAD~"],
        ["switch -qc other HEAD~"],
    ],
)
def test_nor_are_those_that_the_user_has_given_up_since(rig, thread, steps):
    commit(rig, {"a": f"{LINES}mine\n", "secret": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    for step in steps:
        rig.git(*step.split())
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    assert rig.read("secret") is None
    assert ask(rig, thread, "apply") == {}


def test_its_commit_is_its_work_again_once_the_user_has_taken_back_a_merge_of_it(rig, thread):
    rig.git("merge", "--quiet", ask(rig, thread, "keep")["branch"])
    commit(rig, {"a": "mine\n"})
    rig.git("reset", "--quiet", "--hard", "HEAD~2")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}


@pytest.mark.parametrize("verb", ["apply", "keep"])
def test_a_rebase_that_is_taken_back_removes_nothing_of_the_users(rig, thread, verb):
    commit(rig, {"b": f"{LINES}mine\n", "new": "mine\n"})
    do(rig, thread, f"{GIT} rebase main")
    ask(rig, thread, verb)
    do(rig, thread, "git reset --hard ORIG_HEAD")
    ask(rig, thread, "apply")
    assert [rig.read("b"), rig.read("new")] == [f"{LINES}mine\n".replace("one", "1"), "mine\n"]


def test_work_goes_on_from_a_kept_branch_that_the_user_has_merged(rig):
    commit(rig, {"a": LINES})
    do(rig, thread := worktree_thread(rig), "echo moved >> a; echo x > gone")
    rig.git("merge", "--quiet", ask(rig, thread, "keep")["branch"])
    do(rig, thread, "sed -i -e '1i moved' -e '$d' a; rm gone")
    assert ask(rig, thread, "apply") == {"applied": ["a", "gone"]}
    assert [rig.read("a"), rig.read("gone")] == [f"moved\n{LINES}", None]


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


def test_a_fork_does_not_apply_again_what_its_origin_has(rig):
    commit(rig, {"a": LINES})
    origin = worktree_thread(rig)
    do(rig, origin, "echo moved >> a; echo code > renamed")
    fork = origin.fork(**IN_WORKTREE)
    ask(rig, origin, "apply")
    do(rig, fork, "sed -i -e '1i moved' -e '$d' a; mv renamed c")
    assert ask(rig, fork, "apply") == {"applied": ["a", "c", "renamed"]}
    assert [rig.read(name) for name in ("a", "c", "renamed")] == [f"moved\n{LINES}", "code\n", None]


def test_a_fork_has_its_inherited_work_again_once_that_is_undone(rig):
    commit(rig, {"a": LINES})
    do(rig, origin := worktree_thread(rig), "echo code > lib; chmod +x a")
    do(rig, fork := origin.fork(**IN_WORKTREE), "echo code > app")
    for verb, threads in (("apply", [origin, fork]), ("undo", [fork, origin])):
        for each in threads:
            ask(rig, each, verb)
    assert ask(rig, fork, "apply") == {"applied": ["a", "app", "lib"]}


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
