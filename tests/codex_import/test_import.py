"""`treadle import`, on rollouts that the peer writes and on the odd ones that it cannot."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from protocol.conformance.threads import Thread
from tests import programs
from tests.agent.histories import assert_valid

ID = "0199aaaa-0000-7000-8000-000000000001"
COMPARED = ("type", "text", "summary", "command", "aggregatedOutput", "exitCode", "status")
COMPARED += ("changes", "query")


@pytest.fixture
def run_import(rig, command):
    def run(status=0):
        done = command("import")
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).replace(f"Threads in {rig.home}: ", "")

    return run


def resume(rig, thread_id):
    opened = rig.server.request("thread/resume", threadId=thread_id, cwd=rig.workspace)
    return Thread(rig.server, opened)


def essence(thread):
    def of(item):
        said = [part["text"] for part in item["content"]] if item["type"] == "userMessage" else None
        return said, {name: item.get(name) for name in COMPARED}

    return [(turn["id"], turn["status"], list(map(of, turn["items"]))) for turn in thread["turns"]]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl")}


@pytest.mark.big
def test_the_peers_threads_read_the_same_and_go_on(rig, run_import):
    script = [
        sys.executable,
        "-m",
        "tests.codex_import.write_rollouts",
        programs.peer(),
        rig.root / "h",
    ]
    checkout = Path(__file__).parents[2]
    theirs = json.loads(subprocess.check_output([*programs.loopback_only(), *script], cwd=checkout))
    shutil.copytree(rig.root / "h", rig.home, dirs_exist_ok=True, symlinks=True)
    rig.configure()
    originals = contents(rig.home)

    assert run_import() == "4 imported.\n"
    assert run_import() == "4 unchanged.\n"
    assert contents(rig.home) == originals

    for expected in theirs.values():
        read = rig.server.request("thread/read", threadId=expected["id"], includeTurns=True)
        assert essence(read["thread"]) == essence(expected)
        for member in ("name", "cwd", "source", "forkedFromId", "modelProvider"):
            assert read["thread"][member] == expected[member]
    archived = rig.server.request("thread/list", archived=True)["data"]
    assert [(each["id"], each["preview"]) for each in archived] == [
        (theirs["legacy"]["id"], "legacy")
    ]

    fork = resume(rig, theirs["fork"]["id"])
    assert (fork.opened["sandbox"]["type"], fork.opened["approvalPolicy"]) == (
        "workspaceWrite",
        "never",
    )
    fork.run("Go on.")
    request = rig.model.last
    assert_valid(request)
    assert request.messages("user")[:2] == ["first é", "forked"]
    assert "hi" in request.outputs[0]
    assert "An old instruction." not in request.text
    assert len(request.messages("developer")) == 1

    resume(rig, theirs["late fork"]["id"]).run("Go on.")
    request = rig.model.last
    assert "The summary of it all." in request.text
    assert request.outputs == []
    assert [x for x in ("reverted", "third", "forked late") if x in request.messages("user")] == [
        "third",
        "forked late",
    ]


def line(kind, **payload):
    return (
        json.dumps({"timestamp": "2026-01-02T03:04:05Z", "type": kind, "payload": payload}) + "\n"
    )


def exchange(question, answer):
    def message(role, kind, text):
        return line(
            "response_item", type="message", role=role, content=[{"type": kind, "text": text}]
        )

    return (
        message("user", "input_text", question)
        + line("event_msg", type="user_message", message=question)
        + line("event_msg", type="agent_message", message=answer)
        + message("assistant", "output_text", answer)
    )


def write_rollout(rig, body, thread_id=ID, **meta):
    header = line("session_meta", id=thread_id, cwd="/gone", model_provider="scripted", **meta)
    context = line("turn_context", model="gpt-5.5", approval_policy="on-failure")
    name = f"sessions/2026/01/02/rollout-2026-01-02T03-04-05-{thread_id}.jsonl"
    return rig.write(rig.home / name, header + context + body)


def questions(rig):
    turns = rig.server.request("thread/read", threadId=ID, includeTurns=True)["thread"]["turns"]
    return [turn["items"][0]["content"][0]["text"] for turn in turns]


def test_an_old_torn_rollout_keeps_every_whole_turn(rig, run_import):
    dangling = line(
        "response_item", type="function_call", call_id="c", name="shell", arguments="{}"
    )
    taken_back = exchange("oops", "?") + line("event_msg", type="thread_rolled_back", num_turns=1)
    write_rollout(rig, exchange("one", "1") + taken_back + exchange("two", "2") + dangling + '{"ty')

    assert run_import() == "1 imported.\nPassed over 1 damaged line(s).\n"
    assert questions(rig) == ["one", "two"]
    thread = resume(rig, ID)
    assert thread.opened["approvalPolicy"] == "on-request"
    thread.run()
    assert_valid(rig.model.last)
    assert rig.model.last.messages("assistant") == ["1", "2"]


def test_a_note_in_the_users_role_is_not_a_request(rig, run_import):
    note = [{"type": "input_text", "text": "<user_shell_command>ls</user_shell_command>"}]
    noted = line("response_item", type="message", role="user", content=note)
    write_rollout(rig, exchange("one", "1") + noted + exchange("two", "2"))
    run_import()

    assert questions(rig) == ["one", "two"]
    resume(rig, ID).run()
    assert rig.model.last.messages("user")[:3] == ["one", note[0]["text"], "two"]


def test_a_grown_rollout_replaces_the_thread_until_it_is_continued_here(rig, run_import):
    write_rollout(rig, body := exchange("one", "1"))
    run_import()
    rig.server.request("thread/name/set", threadId=ID, name="Mine")
    write_rollout(rig, body := body + exchange("two", "2"))
    assert run_import() == "1 updated.\n"
    assert [each["name"] for each in rig.server.request("thread/list")["data"]] == ["Mine"]

    resume(rig, ID).run("three")
    rig.restart()
    write_rollout(rig, body + exchange("four", "4"))
    assert run_import() == "1 continued here.\n"
    assert questions(rig) == ["one", "two", "three"]


def test_a_rollout_that_cannot_be_read_is_named_and_the_rest_come_in(rig, run_import):
    base = {"thread_id": ID[:-1] + "9", "end_byte_offset": 10}
    orphan = write_rollout(rig, exchange("lost", "?"), ID[:-1] + "0", history_base=base)
    write_rollout(rig, exchange("one", "1"))

    assert run_import(status=1) == (
        f"1 failed, 1 imported.\n"
        f"treadle: {orphan}: its start is in {base['thread_id']}, which is missing\n"
    )
    assert [each["id"] for each in rig.server.request("thread/list")["data"]] == [ID]
