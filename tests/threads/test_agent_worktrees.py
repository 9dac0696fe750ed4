"""Sub-agents in worktrees of their own, and how their parent takes the results in."""

from pathlib import Path

from protocol.conformance.agents import (
    agent_call,
    children,
    parent,
    part,
    requests_for,
    spawn,
    wait,
)
from protocol.conformance.replies import Hold, run
from protocol.conformance.scenarios.buffers import Editor
from protocol.conformance.scenarios.undo import restore
from tests.threads.test_agents import WRITES, change, read

LINES = "one\n\ntwo\n\nthree\n"
PATCH_APPROVAL = "item/fileChange/requestApproval"


def merge(target, call_id, **more):
    return agent_call("merge_agent", call_id, target=target, **more)


def test_three_edit_one_file_and_the_parent_merges_them(rig):
    editor = Editor(rig, undo=True)
    editor.open("a.txt", LINES, LINES.replace("three", "typed"))
    part(rig, "First.", change("one", "1"), run(r"mkdir new; printf '\0\1' > new/bytes"))
    part(rig, "Second.", change("two", "2"))
    part(rig, "Third.", change("one", "uno"), run("echo c > c.txt"))
    starts = [spawn(task, worktree=True) for task in ("First.", "Second.", "Third.")]
    merges = [merge(n, f"merge{n}") for n in range(3)]
    rig.model.script(starts, list(map(wait, range(3))), [merging := Hold(), *merges])

    turn = parent(rig, **WRITES).begin()
    merging.wait_reached()
    assert (rig.read("a.txt"), turn.items("fileChange")) == (LINES, [])
    merging.release()
    turn.finish()

    assert rig.read("a.txt") == "1\n\n2\n\ntyped\n"
    assert (rig.read("new/bytes"), rig.read("c.txt")) == ("\0\1", "c\n")
    assert "Updated only these files:\nA c.txt" in rig.model.last.output("merge2")
    assert "in the same place: a.txt." in rig.model.last.output("merge2")
    folders = [Path(read(rig, child)["cwd"]) for child in children(turn)]
    assert [(folder / "a.txt").exists() for folder in folders] == [False, False, True]
    warnings = [each["message"] for each in turn.sent("warning")]
    assert any("Finch's changes to a.txt have not been merged" in each for each in warnings)
    assert restore(rig, turn) == {"restored": ["a.txt", "c.txt", "new/bytes"]}
    assert rig.read("a.txt") == LINES.replace("three", "typed")

    # After a restart, the work that was left can still be taken, and the others get new copies.
    rig.restart()

    again = agent_call("send_input", target=0, message="Again.")
    rig.model.script([merge(2, "forced", overwrite=["a.txt"]), again])
    thread = rig.resume(turn.thread).run().thread
    assert rig.read("a.txt") == LINES.replace("one", "uno")
    assert "has been made again" in requests_for(rig, "First.")[-1].text
    thread.request("thread/delete")
    assert not any(folder.exists() for folder in folders)


def test_a_merge_needs_the_approval_that_a_patch_needs(rig):
    rig.write("a.txt", LINES)
    part(rig, "Edit.", [editing := Hold(), change("one", "1")])
    part(rig, "Plain.")
    rig.model.script(
        [spawn("Edit.", worktree=True), spawn("Plain."), wait("Heron"), merge("Wren", "early")],
        [merge(1, "plain"), spawn("Look.", "look", worktree=True, agent_type="explorer")],
        [wait(0), merge(0, "declined")],
    )
    turn = parent(rig, sandbox="workspace-write", approvalPolicy="untrusted").begin()
    turn.wait("item/completed", item={"tool": "spawnAgent", "status": "failed"})
    editing.release()
    for decision in ("accept", "decline"):
        rig.server.answer(turn.wait(PATCH_APPROVAL), {"decision": decision})
    child = children(turn.finish())[0]

    request = rig.model.last
    assert "still at work" in request.output("early")
    assert "has no worktree" in request.output("plain")
    assert "gets no worktree" in request.output("look")
    assert "rejected" in request.output("declined")
    assert rig.read("a.txt") == LINES
    copy = Path(read(rig, child)["cwd"], "a.txt")

    # A turn that is stopped still says where the work is.
    rig.model.script(merge(0, "cancelled"))
    stopped = turn.thread.begin()
    rig.server.answer(stopped.wait(PATCH_APPROVAL), {"decision": "cancel"})
    [warning] = stopped.finish("interrupted").sent("warning")
    assert warning["message"].endswith(f"have not been merged are in {copy.parent}.")
    turn.thread.request("thread/archive")
    assert copy.read_text() == LINES.replace("one", "1")


def test_a_worktree_reveals_no_file_that_the_parent_is_denied(rig):
    secret = rig.write("private/pay.txt", "hush-hush\n")
    page = rig.write("app/page", "plain\n")
    profile = {"extends": ":workspace", "filesystem": {str(secret.parent): "deny"}}
    narrow = {"filesystem": {":minimal": "read", ":workspace_roots": "write"}}
    rig.configure(default_permissions="wide", permissions={"wide": profile, "narrow": narrow})
    rig.model.script(spawn("Copy.", "copy", worktree=True))
    parent(rig, permissions="narrow", cwd=page.parent).run()
    assert "files that you may not read" in rig.model.last.output("copy")
    assert list(rig.home.glob("treadle/worktrees/*/*")) == []

    part(rig, "Look.", run("cat private/pay.txt app/page", "look"))
    rig.model.script(spawn("Look.", worktree=True), wait(0))
    parent(rig).run()
    seen = requests_for(rig, "Look.")[-1].output("look")
    assert ("plain" in seen, "hush-hush" in seen) == (True, False)
