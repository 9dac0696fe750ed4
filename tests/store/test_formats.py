"""A store of any format so far opens whole, and its threads go on. `write_format.py` makes one."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from app_server.store.log import Kind
from app_server.store.migrations import MIGRATIONS
from protocol.conformance.expect import expect_like, expect_order
from protocol.conformance.threads import Thread
from protocol.items import ThreadItem
from tests.agent.histories import assert_valid
from tests.store.write_checkpoints import AFTER, BEFORE

VERSIONS = range(1, len(MIGRATIONS) + 1)


def restore(version, path):
    """Returns each thread's id with the kind and JSON of each of its entries."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((Path(__file__).parent / f"formats/{version}.sql").read_text())
        rows = connection.execute(
            "SELECT threads.id, kind, data FROM entries JOIN threads ON thread = key"
            " ORDER BY key, position"
        )
        return [(thread_id, kind, json.loads(data)) for thread_id, kind, data in rows]


def test_the_latest_dump_has_every_kind_of_entry_and_item():
    entries = restore(VERSIONS[-1], ":memory:")

    assert {kind for _, kind, _ in entries} == set(get_args(Kind))
    assert {data["item"]["type"] for _, kind, data in entries if kind == "item"} == {
        each.model_fields["type"].default for each in get_args(get_args(ThreadItem)[0])
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_a_store_opens_whole_and_goes_on(rig, version):
    entries = restore(version, rig.write(rig.home / "treadle/threads.sqlite", b""))

    listed = rig.server.request("thread/list")["data"]
    assert [(each["name"], each["preview"]) for each in listed] == [
        ("Everything", "Hello, café."),
        (None, "An imported question."),
    ]
    [found] = rig.server.request("thread/search", searchTerm="CAFÉ")["data"]
    assert found["snippet"] == "Hello, café."
    everything, imported = threads = [
        Thread(rig.server, rig.server.request("thread/resume", threadId=x["id"], cwd=rig.workspace))
        for x in listed
    ]
    for thread in threads:
        stored = [x["item"] for owner, kind, x in entries if (owner, kind) == (thread.id, "item")]
        expect_like([item for turn in thread.turns() for item in turn["items"]], stored)
    assert [turn["status"] for turn in everything.turns()] == [*["completed"] * 5, "interrupted"]
    assert everything.opened["sandbox"]["type"] == "workspaceWrite"

    goal = {"objective": "Count herons.", "status": "paused", "tokenBudget": 900}
    expect_like(everything.request("thread/goal/get"), {"goal": goal if version >= 3 else None})

    imported.run("Go on.")
    expect_order(rig.model.last.text, "An imported question.", "An imported answer.", "Go on.")

    everything.run("Go on.")
    request = rig.model.last
    assert_valid(request)
    assert request.body["prompt_cache_key"] == everything.id
    assert len(request.outputs) == 7
    assert {"reasoning", "web_search_call", "custom_tool_call"} < {x["type"] for x in request.input}
    assert b"data:image/gif" in request.raw
    assert "Hello." not in request.messages("assistant")
    said = "Hello, café.", "Use every tool.", "I used them all.", "No faults.", "The last question."
    expect_order(request.text, *said, "Go on.")


@pytest.mark.parametrize("version", [1, 2])
def test_checkpoints_can_be_undone_and_redone(rig, version):
    stem = Path(__file__).parent / f"formats/checkpoints-{version}"
    sql, commits = (
        stem.with_suffix(suffix).read_text().replace("/gone/", f"{rig.root}/")
        for suffix in (".sql", ".git.txt")
    )
    with closing(sqlite3.connect(rig.write(rig.home / "treadle/threads.sqlite", b""))) as store:
        store.executescript(sql)
    git = [
        "git",
        "--git-dir",
        rig.write(rig.home / "treadle/checkpoints/store.git/epoch", "0").parent,
    ]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input=commits, text=True, check=True)
    for name, text in AFTER.items():
        rig.write(name, text)

    [listed] = rig.start(treadle={"undo": True}).request("thread/list")["data"]
    thread = Thread(rig.server, rig.server.request("thread/resume", threadId=listed["id"]))
    first, second = (turn["id"] for turn in thread.turns())
    thread.request("treadle/turn/undo", turnId=first)
    thread.request("treadle/turn/redo", turnId=second)

    files = rig.workspace.glob("**/*.txt")
    assert {x.name: x.read_text() for x in files} == BEFORE | {"undone.txt": "undone\n"}
