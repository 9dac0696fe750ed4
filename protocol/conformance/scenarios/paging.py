"""Paging through a thread"""

from typing import Any

from ..checks import dialogue, expect_refusal, words
from ..expect import Json, expect, expect_equal
from ..replies import run, say
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread

TURNS = [[f"Ask {n}", "commandExecution", f"Answer {n}"] for n in (1, 2, 3)]
ITEMS = [item for turn in TURNS for item in turn]


def three_turns(rig: Rig) -> Thread:
    thread = rig.thread()
    for question, _, answer in TURNS:
        rig.model.script(run("true"), say(answer))
        thread.run(question)
    return thread


def walk(thread: Thread, method: str, cursor: str | None = None, **params: Any) -> list[Json]:
    """Follow `nextCursor` to the end, two entries at a time."""
    entries: list[Json] = []
    while True:
        page = thread.request(method, cursor=cursor, limit=2, **params)
        entries += page["data"]
        expect(len(page["data"]) <= 2 and len(entries) < 50, "an end, in pages of two", page)
        if (cursor := page["nextCursor"]) is None:
            return entries


@scenario("PAGE-1", "core")
def turns_are_paged(rig: Rig) -> None:
    """`thread/turns/list` gives turns newest first, as summaries: the user's message and the last
    answer. `sortDirection` and `itemsView` change that."""
    thread, method = three_turns(rig), "thread/turns/list"
    expect_equal(dialogue(walk(thread, method)), [[ask, end] for ask, _, end in reversed(TURNS)])
    expect_equal(dialogue(walk(thread, method, sortDirection="asc", itemsView="full")), TURNS)
    expect_equal(dialogue(walk(thread, method, itemsView="notLoaded")), [[], [], []])
    expect_refusal(thread.refusal(method, cursor="nonsense"), "invalid cursor")


@scenario("PAGE-2", "core")
def items_are_paged(rig: Rig) -> None:
    """`thread/items/list` gives items oldest first, or newest first, of all turns or of one."""
    thread = three_turns(rig)

    def items(**params: Any) -> list[str]:
        return [words(entry["item"]) for entry in walk(thread, "thread/items/list", **params)]

    expect_equal(items(), ITEMS)
    expect_equal(items(sortDirection="desc"), ITEMS[::-1])
    expect_equal(items(turnId=thread.turns()[1]["id"]), TURNS[1])


@scenario("PAGE-3", "core")
def resume_gives_cursors_into_the_past(rig: Rig) -> None:
    """With `excludeTurns`, resume gives no turns but two cursors, from which a client pages
    backwards through all that came before the resume."""
    thread = three_turns(rig)
    rig.restart()
    thread = rig.resume(thread, excludeTurns=True)
    opened = thread.opened
    expect_equal(opened["thread"]["turns"], [])
    thread.run("After the resume")
    turns = walk(thread, "thread/turns/list", opened["turnsBackwardsCursor"], itemsView="full")
    expect_equal(dialogue(turns), TURNS[::-1])
    items = walk(thread, "thread/items/list", opened["itemsBackwardsCursor"], sortDirection="desc")
    expect_equal([words(entry["item"]) for entry in items], ITEMS[::-1])
