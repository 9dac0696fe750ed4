"""Have the real server fill a store, and dump it to `formats/VERSION.sql`.

Run `python -m tests.store.write_format` for each new format. A released format's dump is never
remade. To remake that of an unreleased one, delete it first.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from protocol.conformance.agents import part, spawn, wait
from protocol.conformance.hooks import hook, install, refusing, when
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import Hold, call, cut, patch, run, say, search, think
from protocol.conformance.rig import Rig
from tests.codex_import.test_import import exchange, write_rollout

TREADLE = str(Path(sys.executable).with_name("treadle"))
LOOKUP = {"name": "lookup", "description": "Looks up a ticket.", "inputSchema": {"type": "object"}}
LONGEST_TEXT = 120


def fill(rig):
    write_rollout(rig, exchange("An imported question.", "An imported answer."))
    subprocess.run([TREADLE, "import"], env=rig.env, check=True)
    rig.write("dot.gif", b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;")
    install(rig, Stop=[hook(when("I used them.", refusing("All of them?")))])
    docs = McpFixture(rig, "docs", [tool("look")])
    thread = ready_thread(rig, docs, sandbox="workspace-write", dynamicTools=[LOOKUP])
    found = [{"type": "inputText", "text": "It is open."}]
    rig.server.answers["item/tool/call"] = {"contentItems": found, "success": True}

    part(rig, "Find a greeting.", say("Try hello."))
    rig.model.script(spawn("Find a greeting."), wait(0), say("Hello."), say("They said hello."))
    thread.run("Hello, café.")
    thread.compact()
    rig.model.script(
        [think("Look first."), search("herons"), run("echo hi"), patch("*** Add File: a.txt\n+a")],
        [
            docs.use("look", "call_look"),
            call("lookup", {}),
            call("view_image", {"path": "dot.gif"}),
        ],
        call("update_plan", {"plan": [{"step": "Look", "status": "completed"}]}),
        say("I us", cut()),
        say("I used them."),
        say("I used them all."),
        say("Here.\n<proposed_plan>\nDig.\n</proposed_plan>"),
        say("No faults."),
        say("Very well."),
        say("Cut", Hold()),
    )
    thread.run("Use every tool.", toolOutput={"name": "build", "output": "It builds."})
    thread.run("Plan.", collaborationMode={"mode": "plan", "settings": {"model": "gpt-5.5"}})
    thread.open_turn("review/start", target={"type": "uncommittedChanges"}).finish()
    thread.request("thread/revert", beforeTurnId=thread.run("Never mind.").id)
    thread.request("thread/name/set", name="Everything")
    thread.request("thread/goal/set", objective="Count herons.", status="paused", tokenBudget=900)
    thread.begin("The last question.").wait("item/agentMessage/delta")
    rig.server.kill()


def dump(connection, root):
    def shortened(value):
        """Prompts and tool descriptions are no part of the format."""
        if isinstance(value, dict):
            return {name: shortened(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(shortened, value))
        return f"{value[:26]}…" if isinstance(value, str) and len(value) > LONGEST_TEXT else value

    def literal(value):
        if isinstance(value, bytes):
            data = shortened(json.loads(value.replace(root.encode(), b"/gone")))
            text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
            return f"CAST({literal(text)} AS BLOB)"
        return connection.execute("SELECT quote(?)", [value]).fetchone()[0].replace(root, "/gone")

    # SQLite makes its own tables and the search index's again, and the triggers fill the index.
    ours = "sql NOTNULL AND name NOT GLOB 'search_*' AND name NOT GLOB 'sqlite_*'"
    for (statement,) in connection.execute(f"SELECT sql FROM sqlite_master WHERE {ours}"):
        yield statement
    for table in ("threads", "entries"):
        for row in connection.execute(f"SELECT * FROM {table}"):
            yield f"INSERT INTO {table} VALUES ({','.join(map(literal, row))})"


def dump_store(connection, rig, path):
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    pragmas = ["PRAGMA journal_mode = WAL", f"PRAGMA user_version = {version}"]
    with path.open("x", encoding="utf-8") as file:
        file.writelines(f"{each};\n" for each in [*pragmas, *dump(connection, str(rig.root))])


def main():
    with Rig([TREADLE, "app-server"]) as rig:
        fill(rig)
        with closing(sqlite3.connect(rig.home / "treadle/threads.sqlite")) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            dump_store(connection, rig, Path(__file__).parent / f"formats/{version}.sql")


if __name__ == "__main__":
    main()
