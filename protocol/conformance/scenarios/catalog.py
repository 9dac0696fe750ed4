"""Finding and organising threads"""

from typing import Any

from ..checks import dialogue, expect_refusal
from ..expect import eventually, expect_equal, expect_in, expect_like, only
from ..replies import Hold, say
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread


def listed(rig: Rig, **params: Any) -> list[str]:
    """The previews of the threads that `thread/list` gives."""
    return [thread["preview"] for thread in rig.server.request("thread/list", **params)["data"]]


def store(rig: Rig, *previews: str) -> list[Thread]:
    return [rig.thread().run(preview).thread for preview in previews]


@scenario("LIST-1", "core")
def threads_are_listed_by_page(rig: Rig) -> None:
    """`thread/list` gives stored threads newest first, without turns, page by page. A cursor
    that the server did not give fails with `invalid cursor`."""
    store(rig, "One", "Two", "Three")
    page = rig.server.request("thread/list", limit=2)
    summary = {"turns": [], "modelProvider": "scripted", "cwd": str(rig.workspace)}
    expect_like(page["data"], [summary | {"preview": "Three"}, summary | {"preview": "Two"}])
    rest = rig.server.request("thread/list", limit=2, cursor=page["nextCursor"])
    expect_like(rest, {"data": [{"preview": "One"}], "nextCursor": None})
    expect_equal(listed(rig, sortDirection="asc"), ["One", "Two", "Three"])
    expect_refusal(rig.server.refusal("thread/list", cursor="nonsense"), "invalid cursor")


@scenario("LIST-2", "core")
def threads_sort_by_activity(rig: Rig) -> None:
    """The sort keys `updated_at` and `recency_at` put the thread with the latest turn first."""
    old, _ = store(rig, "Old", "New")
    old.run()
    expect_equal(listed(rig), ["New", "Old"])
    for key in ("updated_at", "recency_at"):
        expect_equal(listed(rig, sortKey=key), ["Old", "New"])


@scenario("LIST-3", "core")
def lists_can_be_filtered(rig: Rig) -> None:
    """`thread/list` filters by cwd, provider, source and a term in the title. An empty list of
    providers or sources filters nothing out."""
    store(rig, "Fix the parser")
    rig.thread(cwd=rig.outside).run("Write the docs")
    both = ["Write the docs", "Fix the parser"]
    expect_equal(listed(rig, cwd=rig.outside), both[:1])
    expect_equal(listed(rig, cwd=[rig.outside, rig.workspace]), both)
    expect_equal(listed(rig, searchTerm="parser"), both[1:])
    expect_equal(listed(rig, modelProviders=[], sourceKinds=[]), both)
    expect_equal(listed(rig, modelProviders=["scripted"], sourceKinds=["vscode"]), both)
    expect_equal(listed(rig, modelProviders=["another"]) + listed(rig, sourceKinds=["exec"]), [])


@scenario("LIST-4", "core")
def names_and_metadata_are_kept(rig: Rig) -> None:
    """`thread/name/set` is announced and stored. `thread/metadata/update` changes the members of
    `gitInfo` that it gives, and null clears one."""
    thread = only(store(rig, "Hello"))
    thread.request("thread/name/set", name="Größe 📐")
    rig.server.wait("thread/name/updated", threadId=thread.id, threadName="Größe 📐")
    thread.request("thread/metadata/update", gitInfo={"branch": "topic", "sha": "abc123"})
    thread.request("thread/metadata/update", gitInfo={"sha": None})
    expected = {"name": "Größe 📐", "gitInfo": {"branch": "topic", "sha": None}}
    expect_like(rig.restart().request("thread/read", threadId=thread.id)["thread"], expected)
    expect_like(rig.server.request("thread/list")["data"], [{"name": "Größe 📐"}])


@scenario("LIST-5", "core")
def archiving_can_be_undone(rig: Rig) -> None:
    """An archived thread is unloaded, cannot be resumed, and is listed only with `archived: true`.
    Unarchived, it is whole again. Both steps are announced."""
    thread, _ = store(rig, "Old", "New")
    thread.request("thread/archive")
    rig.server.wait("thread/archived", threadId=thread.id)
    expect_equal((listed(rig), listed(rig, archived=True)), (["New"], ["Old"]))
    expect_refusal(thread.refusal("turn/start", input=[]), "thread not found:")
    expect_refusal(thread.refusal("thread/resume"), "is archived")
    expect_equal(thread.request("thread/unarchive")["thread"]["id"], thread.id)
    rig.server.wait("thread/unarchived", threadId=thread.id)
    expect_equal((listed(rig), listed(rig, archived=True)), (["New", "Old"], []))
    expect_equal(dialogue(rig.resume(thread).turns()), [["Old", "Done."]])


@scenario("LIST-6", "core")
def a_deleted_thread_is_gone(rig: Rig) -> None:
    """`thread/delete` is announced, and the thread can no longer be listed or resumed."""
    thread, _ = store(rig, "Doomed", "Spared")
    thread.request("thread/delete")
    rig.server.wait("thread/deleted", threadId=thread.id)
    expect_equal((listed(rig), listed(rig, archived=True)), (["Spared"], []))
    expect_refusal(thread.refusal("thread/resume"), "no rollout found for thread id")


@scenario("LIST-7", "robust")
def archiving_ends_a_running_turn(rig: Rig) -> None:
    """Archiving or deleting a thread ends its running turn as `interrupted`."""
    for method in ("thread/archive", "thread/delete"):
        rig.model.script(say("Wait", hold := Hold()))
        turn = rig.thread().begin()
        turn.wait("item/agentMessage/delta")
        turn.thread.request(method)
        turn.finish("interrupted")
        hold.wait_dropped()


@scenario("LIST-8", "core")
def unsubscribing_stops_notifications(rig: Rig) -> None:
    """After `thread/unsubscribe` a running turn goes on, but its items are not sent. Resume
    subscribes again."""
    rig.model.script([hold := Hold(), say("Unheard")])
    turn = rig.thread().begin()
    hold.wait_reached()
    thread = turn.thread
    expect_equal(thread.request("thread/unsubscribe"), {"status": "unsubscribed"})
    expect_equal(thread.request("thread/unsubscribe"), {"status": "notSubscribed"})
    hold.release()
    eventually(lambda: thread.turns()[0]["status"] == "completed", "the turn to complete")
    expect_equal((turn.deltas(), turn.items("agentMessage")), ([], []))
    expect_equal(rig.resume(thread).run().text, "Done.")


@scenario("LIST-9", "core")
def search_reads_the_messages(rig: Rig) -> None:
    """`thread/search` finds threads by the text of their messages, with a snippet. The term is
    plain text, whatever characters it has."""
    rig.model.script(say('The culprit is "NEAR" 100% of (a*b).'))
    wanted, _ = store(rig, "Find it", "Something else")
    for term in ("culprit", "100% of (a*b"):
        found = only(rig.server.request("thread/search", searchTerm=term)["data"], "thread")
        expect_equal(found["thread"]["id"], wanted.id)
        expect_in(term, found["snippet"])
    expect_equal(rig.server.request("thread/search", searchTerm="c_lp%it")["data"], [])
