"""Work that has reached the checkout through git, or through a fork's origin."""

import pytest

from protocol.conformance.scenarios.worktrees import (
    IN_WORKTREE,
    LINES,
    ask,
    commit,
    do,
    listed,
    worktree_thread,
)
from tests.repeats import first_or_all
from tests.worktrees.conftest import GIT, user_runs

SQUASH = ("merge -q --squash work", "commit -qm Squash")
LANDINGS = {
    "squash": (*SQUASH, "branch -D work"),
    "merge": ("merge -q --no-edit work",),
    "cherry-pick": ("cherry-pick main..work",),
}


def land(rig, thread, how):
    commit(rig, {"other": how})
    ask(rig, thread, "keep", branch="work")
    user_runs(rig, *LANDINGS[how])


@pytest.mark.parametrize("how", first_or_all(LANDINGS))
def test_work_goes_on_from_a_kept_branch_that_has_landed(rig, thread, how):
    do(rig, thread, "echo moved >> a; echo x > gone; echo y > junk")
    land(rig, thread, how)
    user_runs(rig, "rm -q junk", "commit -qm Tidy")
    do(rig, thread, "sed -i -e '1i moved' -e '$d' a; sed -i s/1/2/ b; rm gone")
    assert ask(rig, thread, "apply") == {"applied": ["a", "b", "gone"]}
    texts = [rig.read(name) for name in ("a", "b", "gone", "junk")]
    assert texts == [f"moved\n{LINES}", LINES.replace("one", "2"), None, None]
    assert ask(rig, thread, "apply") == {}


def test_work_goes_on_from_its_own_branch_that_was_squashed_among_the_users_edits(rig, thread):
    do(rig, thread, f"echo debug >> b; {GIT} commit -qam Debug; git branch work")
    commit(rig, {"b": LINES.replace("middle", "mine")})
    user_runs(rig, *SQUASH)
    do(rig, thread, f"sed -i /debug/d b; {GIT} commit -qam Tidy")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    assert rig.read("b") == LINES.replace("middle", "mine").replace("one", "1")


def test_a_squash_is_found_where_git_converts_line_ends(rig):
    commit(rig, {".gitattributes": "a text eol=crlf\n", "a": "one\r\n"})
    do(rig, thread := worktree_thread(rig), r"printf 'two\r\n' > a")
    land(rig, thread, "squash")
    assert not listed(rig)[0]["holdsWork"]
    do(rig, thread, "sed -i s/two/three/ a")
    assert ask(rig, thread, "apply") == {"applied": ["a"]}
    assert (rig.workspace / "a").read_bytes() == b"three\r\n"


def test_a_commit_from_before_an_apply_has_not_taken_that_back(rig, thread):
    commit(rig, {"a": f"mine\n{LINES}"})
    for edit in ("echo debug >> a", "sed -i /debug/d a"):
        do(rig, thread, f"{edit}; {GIT} commit -qam Edit")
        assert "a" in ask(rig, thread, "apply")["applied"]
    assert rig.read("a") == f"mine\n{LINES}"


def test_nor_has_one_made_a_change_that_is_made_again(rig, thread):
    for edit in ("s/one/on/", "s/on/one/"):
        do(rig, thread, f"sed -i {edit} a")
        ask(rig, thread, "apply")
        commit(rig, {})
    do(rig, thread, f"sed -i s/one/on/ a; {GIT} commit -qam Again")
    assert ask(rig, thread, "apply") == {"applied": ["a"]}


def test_it_takes_back_a_line_that_the_user_has_picked(rig, thread):
    do(rig, thread, f"echo debug >> b; {GIT} commit -qam Debug; git branch work")
    user_runs(rig, "commit -q --allow-empty -m Other", *LANDINGS["cherry-pick"])
    do(rig, thread, f"sed -i /debug/d b; {GIT} commit -qam Tidy")
    assert ask(rig, thread, "apply") == {"applied": ["b"]}
    assert rig.read("b") == LINES.replace("one", "1")


def test_new_line_ends_have_not_arrived_by_some_edit_of_the_users(rig):
    commit(rig, {"a": b"one\r\n"})
    thread = worktree_thread(rig, sandbox="danger-full-access")
    do(rig, thread, f"echo one > a; {GIT} commit -qam Ends")
    rig.write("a", b"one\r\nmine\r\n")
    assert ask(rig, thread, "apply") == {"conflicts": ["a"]}


@pytest.mark.parametrize("verb", first_or_all(["keep", "amend"]))
def test_a_merge_of_its_branch_still_counts_after_that_has_moved(rig, thread, verb):
    do(rig, thread, f"echo x > gone; git add gone; {GIT} commit -qm More")
    land(rig, thread, "merge")
    do(rig, thread, "sed -i s/1/2/ b; rm gone")
    if verb == "keep":
        ask(rig, thread, "keep")
    else:
        do(rig, thread, f"{GIT} commit -qa --amend --no-edit --allow-empty")
    assert ask(rig, thread, "apply") == {"applied": ["b", "gone"]}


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


@pytest.mark.parametrize("who", first_or_all(["user", "origin"]))
def test_a_fork_leaves_its_inherited_work_where_that_has_been_moved_to(rig, who):
    commit(rig, {"a": LINES})
    do(rig, origin := worktree_thread(rig), "echo code > lib; echo moved >> a")
    fork = origin.fork(**IN_WORKTREE)
    ask(rig, origin, "apply")
    if who == "user":
        ask(rig, origin, "discard")
        commit(rig, {})
        user_runs(rig, "mv lib better")
        commit(rig, {"a": f"moved\n{LINES}"})
    else:
        do(rig, origin, "mv lib better; sed -i -e '1i moved' -e '$d' a")
        ask(rig, origin, "apply")
    do(rig, fork, "echo x > c")
    assert ask(rig, fork, "apply") == {"applied": ["c"]}
