"""Extension: worktrees

With `capabilities.treadle.worktrees`, a thread can work in a copy of the user's checkout.
"""

from pathlib import Path
from typing import Any

from ..expect import Json, expect, expect_equal, expect_in, expect_like, only
from ..replies import run, say
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread, Turn

WORKTREES = {"worktrees": True}
IN_WORKTREE = {"treadle": {"worktree": True}}
LINES = "one\n\nmiddle\n\nlast\n"


def commit(rig: Rig, files: dict[str, str | bytes]) -> None:
    for path, content in files.items():
        rig.write(path, content)
    rig.git("add", "--all")
    rig.git("commit", "--quiet", "--message=Files")


def worktree_thread(rig: Rig, **params: Any) -> Thread:
    if not rig.servers:
        rig.start(treadle=WORKTREES)
    return rig.thread(
        **{"sandbox": "workspace-write", "approvalPolicy": "never"} | IN_WORKTREE | params
    )


def top(thread: Thread) -> Path:
    return Path(thread.opened["treadle"]["worktree"]["path"])


def do(rig: Rig, thread: Thread, script: str, **params: Any) -> Turn:
    """Run a turn of one command, which must succeed."""
    rig.model.script(run(script, yield_time_ms=60_000), say("Done."))
    turn = thread.run(**params)
    command = turn.items("commandExecution")[-1]
    expect(command["exitCode"] == 0, "the command to succeed", command)
    return turn


def ask(rig: Rig, thread: Thread, verb: str, **params: Any) -> Json:
    """The members of the reply that are not empty, with paths relative to the workspace."""
    reply = rig.server.request(f"treadle/worktree/{verb}", threadId=thread.id, **params)
    return {
        name: [str(Path(x).relative_to(rig.workspace)) for x in value]
        if isinstance(value, list)
        else value
        for name, value in reply.items()
        if value
    }


def listed(rig: Rig) -> list[Json]:
    return list(rig.server.request("treadle/worktree/list")["data"])


@scenario("TREE-1", "treadle")
def starts_from_the_checkout_as_it_is(rig: Rig) -> None:
    """`treadle: {worktree: true}` starts a thread in a copy of the checkout, with its uncommitted
    and untracked files. The checkout, its index and its stash stay as they were."""
    commit(rig, {"a": "old\n", "gone": "x\n", ".gitignore": "ignored\n"})
    rig.write("a", "stashed\n")
    rig.git("stash", "--quiet")
    rig.write("a", "staged\n")
    rig.git("add", "a")
    for path in ("a", "new", "ignored"):
        rig.write(path, "now\n")
    (rig.workspace / "gone").unlink()
    before = rig.git("status", "--short"), rig.git("stash", "list"), rig.git("diff", "--cached")
    thread = worktree_thread(rig)
    expect_equal(thread.opened["cwd"], str(top(thread)))
    expect_equal(thread.opened["treadle"]["worktree"]["checkout"], str(rig.workspace))
    turn = do(rig, thread, "ls; cat a; git status --short; echo mine > a")
    seen = "a\nnew\nnow\n M a\n D gone\n?? new\n"
    expect_equal(turn.item("commandExecution")["aggregatedOutput"], seen)
    after = rig.git("status", "--short"), rig.git("stash", "list"), rig.git("diff", "--cached")
    expect_equal((after, rig.read("a")), (before, "now\n"))


@scenario("TREE-2", "treadle")
def stays_in_its_worktree(rig: Rig) -> None:
    """A worktree thread is listed under its checkout's `cwd`. Naming that folder again, in a turn
    or a resume, leaves the thread in its worktree, and its commands cannot write the checkout."""
    commit(rig, {"sub/a": "old\n"})
    thread = worktree_thread(rig, cwd=(cwd := rig.workspace / "sub"))
    policy = {"type": "workspaceWrite", "writableRoots": [str(rig.workspace), str(rig.root)]}
    do(rig, thread, f"echo new > a; ! echo new > {cwd}/a", cwd=cwd, sandboxPolicy=policy)
    expect_equal(((top(thread) / "sub/a").read_text(), rig.read("sub/a")), ("new\n", "old\n"))
    rig.restart(treadle=WORKTREES)
    expect_equal(only(rig.server.request("thread/list", cwd=cwd)["data"])["id"], thread.id)
    expect_equal(rig.resume(thread, cwd=cwd).opened["cwd"], str(top(thread) / "sub"))


@scenario("TREE-3", "treadle")
def apply_merges_and_can_be_undone(rig: Rig) -> None:
    """`treadle/worktree/apply` merges around the user's edits, and names the files that conflict
    without touching them. It can be repeated, and `treadle/worktree/undo` takes it back."""
    commit(rig, {"a": LINES, "b": LINES})
    thread = worktree_thread(rig)
    do(rig, thread, "for f in a b; do sed s/one/ONE/ $f > t; mv t $f; done; echo new > c")
    rig.write("a", mine := LINES.replace("last", "LAST"))
    rig.write("b", clash := LINES.replace("one", "1"))
    expect_equal(ask(rig, thread, "apply"), {"applied": ["a", "c"], "conflicts": ["b"]})
    merged = [mine.replace("one", "ONE"), clash, "new\n"]
    expect_equal([rig.read(name) for name in "abc"], merged)
    expect_equal(ask(rig, thread, "apply"), {"conflicts": ["b"]})
    pending = {
        "path": str(rig.workspace / "b"),
        "before": LINES,
        "after": LINES.replace("one", "ONE"),
    }
    expect_equal(thread.request("treadle/worktree/changes")["files"], [pending])
    expect_equal(ask(rig, thread, "undo"), {"restored": ["a", "c"]})
    expect_equal([rig.read(name) for name in "abc"], [mine, clash, None])
    expect_equal(ask(rig, thread, "apply", paths=[rig.workspace / "c"]), {"applied": ["c"]})


@scenario("TREE-4", "treadle")
def work_is_kept_as_a_branch(rig: Rig) -> None:
    """`treadle/worktree/keep` commits the thread's work to a new branch, and leaves the checkout
    alone. What the user had not committed is in a commit of its own."""
    commit(rig, {"a": LINES})
    rig.write("a", mine := LINES + "mine\n")
    thread = worktree_thread(rig)
    do(rig, thread, "echo theirs >> a")
    expect_in("already exists", thread.refusal("treadle/worktree/keep", branch="main")["message"])
    kept = ask(rig, thread, "keep", branch="idea", message="An idea")
    expect_equal(kept, {"branch": "idea", "commit": rig.git("rev-parse", "idea").strip()})
    versions = [rig.git("show", f"idea~{back}:a") for back in range(3)]
    expect_equal(versions, [mine + "theirs\n", mine, LINES])
    expect_equal((rig.read("a"), rig.git("status", "--short")), (mine, " M a\n"))
    expect_like(only(listed(rig)), {"branch": "idea", "holdsWork": False})


@scenario("TREE-5", "treadle")
def work_is_never_deleted_unasked(rig: Rig) -> None:
    """A worktree with work that is neither applied nor kept outlasts its thread, is listed, and is
    discarded only with `force`. One that holds nothing goes with its thread."""
    commit(rig, {".gitignore": "*.log\n"})
    idle, busy = worktree_thread(rig), worktree_thread(rig)
    do(rig, idle, "true")
    do(rig, busy, "echo result > run.log")
    for method in ("thread/archive", "thread/delete"):
        idle.request(method)
        busy.request(method)
    left = {"threadId": busy.id, "leftover": True, "ignored": [str(rig.workspace / "run.log")]}
    expect_like(only(listed(rig)), left | {"holdsWork": True})
    expect_in("run.log", busy.refusal("treadle/worktree/discard")["message"])
    expect_equal((top(idle).exists(), (top(busy) / "run.log").read_text()), (False, "result\n"))
    busy.request("treadle/worktree/discard", force=True)
    expect_equal((listed(rig), rig.git("worktree", "list").count("\n")), ([], 1))


@scenario("TREE-6", "treadle")
def refusals_say_why(rig: Rig) -> None:
    """A worktree is refused outside a git repository, and to a client without the capability."""
    refusal = rig.server.refusal("thread/start", cwd=rig.workspace, **IN_WORKTREE)
    expect_in("treadle.worktrees", refusal["message"])
    refusal = rig.start(treadle=WORKTREES).refusal("thread/start", cwd=rig.outside, **IN_WORKTREE)
    expect_in("needs a git repository", refusal["message"])
