"""Resume, fork and revert"""

from ..checks import UNKNOWN_ID, dialogue, expect_prefixes, expect_refusal
from ..expect import expect, expect_equal, expect_in, expect_like, expect_not_in
from ..replies import Hold, patch, run, say, think, usage
from ..rig import Rig
from ..rules import scenario
from ..threads import user_input


@scenario("SAVE-1", "core")
def resume_restores_the_items(rig: Rig) -> None:
    """In a new process `thread/resume` gives the thread's turns, with the items as they were
    completed, and reports its token usage."""
    tools = [think("Hm"), run("echo hi")], patch("*** Add File: new.txt\n+new")
    rig.model.script(*tools, [say("Finished"), usage(700, 7)])
    turn = rig.thread(sandbox="workspace-write").run()
    rig.restart()
    thread = rig.resume(turn.thread).opened["thread"]
    expect_like(thread, {"id": turn.thread.id, "preview": "Go.", "status": {"type": "idle"}})
    expect_like(thread["turns"], [{"id": turn.id, "status": "completed", "items": turn.items()}])
    rig.server.wait("thread/tokenUsage/updated", tokenUsage={"last": {"totalTokens": 707}})


@scenario("SAVE-2", "core")
def a_thread_is_stored_from_its_first_turn(rig: Rig) -> None:
    """A thread with no turn yet is neither listed nor resumable, but it can still be used."""
    thread = rig.thread()
    expect_refusal(thread.refusal("thread/resume"), "no rollout found for thread id")
    expect_equal(rig.server.request("thread/list")["data"], [])
    thread.run()
    expect_like(rig.server.request("thread/list")["data"], [{"id": thread.id}])


@scenario("SAVE-3", "core")
def reading_does_not_load(rig: Rig) -> None:
    """`thread/read` gives a stored thread without loading it, with turns only on request.
    `turn/start` needs a loaded thread."""
    thread = rig.thread().run("Hello").thread
    server = rig.restart()
    brief = server.request("thread/read", threadId=thread.id)["thread"]
    expect_like(brief, {"status": {"type": "notLoaded"}, "turns": []})
    full = server.request("thread/read", threadId=thread.id, includeTurns=True)["thread"]
    expect_equal(dialogue(full["turns"]), [["Hello", "Done."]])
    expect_equal(server.request("thread/loaded/list")["data"], [])
    error = server.refusal("turn/start", threadId=thread.id, input=user_input("Hi"))
    expect_refusal(error, "thread not found:")
    rig.resume(thread)
    expect_equal(server.request("thread/loaded/list")["data"], [thread.id])


@scenario("SAVE-4", "core")
def resume_keeps_settings_unless_told(rig: Rig) -> None:
    """Resume keeps the thread's cwd, model and approval policy, unless the request gives others."""
    thread = rig.thread(cwd=rig.outside, model="gpt-5.4", approvalPolicy="never").run().thread
    rig.restart()
    kept = {"cwd": str(rig.outside), "model": "gpt-5.4", "approvalPolicy": "never"}
    expect_like(rig.resume(thread).opened, kept)
    rig.restart()
    given = {"cwd": str(rig.workspace), "model": "gpt-5.5", "approvalPolicy": "on-request"}
    expect_like(rig.resume(thread, **given).opened, given)


@scenario("SAVE-5", "robust")
def resume_and_fork_keep_the_sandbox(rig: Rig) -> None:
    """Resume and fork keep the thread's sandbox, even where the default would allow more."""
    rig.trust()
    thread = rig.thread(sandbox="read-only").run().thread
    rig.restart()
    thread = rig.resume(thread)
    for each in (thread, thread.fork()):
        expect_equal(each.opened["sandbox"]["type"], "readOnly")
        rig.model.script(run("touch made.txt"))
        each.run()
    expect_equal(rig.read("made.txt"), None)


@scenario("SAVE-6", "core")
def resume_rejoins_a_running_turn(rig: Rig) -> None:
    """Resuming a thread whose turn is running shows that turn in progress, and does not stop it."""
    rig.model.script(say("Hel", hold := Hold(), "lo"))
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta")
    running = {"status": {"type": "active"}, "turns": [{"id": turn.id, "status": "inProgress"}]}
    expect_like(rig.resume(turn.thread).opened["thread"], running)
    hold.release()
    expect_equal(turn.finish().deltas(), ["Hel", "lo"])


@scenario("SAVE-7", "core")
def a_fork_goes_its_own_way(rig: Rig) -> None:
    """A fork is a new thread with its parent's history. From then on neither sees the other's
    turns."""
    parent = rig.thread().run("Shared").thread
    fork = parent.fork()
    expect(fork.id != parent.id, "a new id", fork.id)
    rig.server.wait("thread/started", thread={"id": fork.id, "forkedFromId": parent.id})
    parent.run("Only in the parent")
    fork.run("Only in the fork")
    expect_in("Shared", rig.model.last.messages("user"))
    expect_not_in("Only in the parent", rig.model.last.text)
    rig.restart()
    for thread, own in ((parent, "Only in the parent"), (fork, "Only in the fork")):
        expect_equal(dialogue(rig.resume(thread).turns()), [["Shared", "Done."], [own, "Done."]])


@scenario("SAVE-8", "core")
def a_fork_may_stop_at_a_turn(rig: Rig) -> None:
    """With `lastTurnId` a fork holds the turns up to and including that one."""
    thread = rig.thread()
    turns = [thread.run(text) for text in ("One", "Two", "Three")]
    fork = thread.fork(lastTurnId=turns[1].id)
    expect_equal(dialogue(fork.opened["thread"]["turns"]), [["One", "Done."], ["Two", "Done."]])
    fork.run("Instead")
    expect_equal(rig.model.last.messages("user")[-3:], ["One", "Two", "Instead"])
    thread.refusal("thread/fork", lastTurnId=UNKNOWN_ID)


@scenario("SAVE-9", "core")
def revert_drops_later_turns(rig: Rig) -> None:
    """`thread/revert` drops a turn and all after it from both histories, for good. It leaves
    files alone."""
    thread = rig.thread(sandbox="workspace-write").run("Kept").thread
    rig.model.script(patch("*** Add File: new.txt\n+new"))
    dropped = thread.run("Dropped")
    thread.run("Dropped too")
    expect_refusal(thread.refusal("thread/revert", beforeTurnId=UNKNOWN_ID), "turn not found")
    thread.request("thread/revert", beforeTurnId=dropped.id)
    rig.server.wait("thread/reverted", threadId=thread.id)
    thread.run("Instead")
    expect_not_in("Dropped", rig.model.last.text)
    expect_prefixes([rig.model.requests[0], rig.model.last])
    rig.restart()
    expect_equal(dialogue(rig.resume(thread).turns()), [["Kept", "Done."], ["Instead", "Done."]])
    expect_equal(rig.read("new.txt"), "new\n")


@scenario("SAVE-10", "robust")
def a_fork_outlives_its_parent(rig: Rig) -> None:
    """Reverting or deleting a thread leaves its forks whole."""
    first = rig.thread().run("Shared")
    fork = first.thread.fork()
    first.thread.request("thread/revert", beforeTurnId=first.id)
    first.thread.request("thread/delete")
    rig.restart()
    fork = rig.resume(fork)
    fork.run("Still here")
    expect_equal(dialogue(fork.turns()), [["Shared", "Done."], ["Still here", "Done."]])
    expect_in("Shared", rig.model.last.messages("user"))


@scenario("SAVE-11", "core")
def an_ephemeral_thread_leaves_no_trace(rig: Rig) -> None:
    """An ephemeral thread remembers its turns while it is loaded, and is never listed or stored."""
    thread = rig.thread(ephemeral=True)
    expect_like(thread.opened["thread"], {"ephemeral": True, "path": None})
    thread.run("First")
    thread.run("Second")
    expect_in("First", rig.model.last.messages("user"))
    expect_equal(rig.server.request("thread/list")["data"], [])
    error = rig.restart().refusal("thread/resume", threadId=thread.id)
    expect_refusal(error, "no rollout found for thread id")


@scenario("SAVE-12", "core")
def a_thread_has_one_writer(rig: Rig) -> None:
    """Servers may share a home. A thread whose turn is running in one can be read by another,
    whose resume fails with `already has an active writer`. Once the first has exited it works."""
    hold = Hold()
    rig.model.script(say("Done."), say("Wait", hold))
    thread = rig.thread().run("Hello").thread
    turn = thread.begin("More")
    turn.wait("item/agentMessage/delta")
    second = rig.start()
    read = second.request("thread/read", threadId=thread.id, includeTurns=True)
    expect_equal(dialogue(read["thread"]["turns"])[0], ["Hello", "Done."])
    error = second.refusal("thread/resume", threadId=thread.id)
    expect_refusal(error, f"thread {thread.id} already has an active writer")
    hold.release()
    turn.finish()
    thread.server.close()
    expect_equal(len(rig.resume(thread).run().thread.turns()), 3)


@scenario("SAVE-13", "core")
def a_running_turn_can_be_forked_or_reverted(rig: Rig) -> None:
    """A fork leaves its parent's running turn alone, and is itself idle. A revert interrupts the
    running turn."""
    rig.model.script(say("Kept answer"), say("Wait", Hold()))
    turn = rig.thread().run("Kept").thread.begin("Dropped")
    turn.wait("item/agentMessage/delta")
    expect_equal(turn.thread.fork().run("In the fork").text, "Done.")
    expect_equal(turn.thread.turns()[-1]["status"], "inProgress")
    turn.thread.request("thread/revert", beforeTurnId=turn.id)
    expect_equal(dialogue(turn.finish("interrupted").thread.turns()), [["Kept", "Kept answer"]])


@scenario("SAVE-14", "treadle")
def an_idle_thread_passes_between_servers(rig: Rig) -> None:
    """A thread with no turn and no running command passes to any server that resumes it. The
    server that had it sends `thread/closed`. A later `turn/start` there takes it back, with the
    turns that were added meanwhile."""
    first = rig.thread().run("One").thread
    rig.start()
    second = rig.resume(first).run("Two").thread
    first.server.wait("thread/closed", threadId=first.id)
    first.run("Three")
    expect_equal(rig.model.last.messages("user")[-3:], ["One", "Two", "Three"])
    second.server.wait("thread/closed", threadId=first.id)
    expect_prefixes(rig.model.requests)
