"""The forms, flags and events that `treadle exec` shares with `codex exec`."""

import json
import os
import signal
import subprocess

import pytest
from PIL import Image

from app_server.cli.exec.options import UsageError, parse_options
from protocol.conformance.agents import part, spawn, wait
from protocol.conformance.expect import PATIENCE
from protocol.conformance.mcp_fixture import McpFixture, tool
from protocol.conformance.replies import (
    Hold,
    call,
    cut,
    fail,
    http,
    patch,
    run,
    say,
    search,
    think,
    usage,
)

SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}}


def events_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def plan(status):
    return call("update_plan", {"plan": [{"step": "Fix", "status": status}]})


def script_a_varied_turn(rig):
    rig.write("a.txt", "old\n")
    rig.model.script(
        [think("One.", "Two."), search("how"), say("Looking."), plan("in_progress"), usage(1, 1)],
        [run("echo hi; exit 3"), usage(1, 1)],
        [run("touch /made", escalate="Nobody can be asked."), usage(1, 1)],
        [patch("*** Update File: a.txt\n@@\n-old\n+new"), usage(1, 1)],
        [plan("completed"), usage(1, 1)],
        [say("End", "ed."), usage(10, 5, 2, 1)],
    )


def varied_events(rig):
    """All but the first event of that turn."""

    def item(event, number, kind, **members):
        return {"type": f"item.{event}", "item": {"id": f"item_{number}", "type": kind, **members}}

    def command(event, output, code, status):
        outcome = {"aggregated_output": output, "exit_code": code, "status": status}
        text = "/bin/bash -lc 'echo hi; exit 3'"
        return item(event, 4, "command_execution", command=text, **outcome)

    changes = [{"path": str(rig.workspace / "a.txt"), "kind": "update"}]
    spent = {"input_tokens": 15, "cached_input_tokens": 2, "cache_write_input_tokens": 0}
    spent |= {"output_tokens": 10, "reasoning_output_tokens": 1}
    return [
        {"type": "turn.started"},
        item("completed", 0, "reasoning", text="One.\nTwo."),
        item("started", 1, "web_search", query="", action={"type": "other"}),
        item("completed", 1, "web_search", query="how", action={"type": "search", "query": "how"}),
        item("completed", 2, "agent_message", text="Looking."),
        item("started", 3, "todo_list", items=[{"text": "Fix", "completed": False}]),
        command("started", "", None, "in_progress"),
        command("completed", "hi\n", 3, "failed"),
        item("started", 5, "file_change", changes=changes, status="in_progress"),
        item("completed", 5, "file_change", changes=changes, status="completed"),
        item("updated", 3, "todo_list", items=[{"text": "Fix", "completed": True}]),
        item("completed", 6, "agent_message", text="Ended."),
        item("completed", 3, "todo_list", items=[{"text": "Fix", "completed": True}]),
        {"type": "turn.completed", "usage": spent},
    ]


def test_json_has_the_events_of_codex(rig, execute):
    rig.env["SHELL"] = "/bin/bash"
    script_a_varied_turn(rig)
    result = execute("--json", "-s", "workspace-write", "-o", rig.root / "answer", stdin="Go.")
    first, *rest = events_of(result)
    assert (result.returncode, rest) == (0, varied_events(rig))
    assert rig.read(rig.root / "answer") == "Ended."
    assert rig.server.request("thread/list")["data"] == []
    (listed,) = rig.server.request("thread/list", sourceKinds=["exec"])["data"]
    assert first == {"type": "thread.started", "thread_id": listed["id"]}


def test_json_has_mcp_calls_warnings_retries_and_the_failure(rig, execute):
    notes = McpFixture(rig, "notes", [tool("find")], {"required": True})
    rig.configure_provider(stream_max_retries=1)
    rig.write("damaged.png", "Not an image.")
    answer = rig.write(rig.root / "answer", "Of an earlier run.")
    rig.model.script(notes.use("find", "1", word="x"), [say("Part"), cut()], fail("busy", "Busy."))
    result = execute("--json", "-o", answer, "-i", "damaged.png", "Go.")
    _, warning, _, started, completed, _, retry, error, failed = events_of(result)

    assert warning["item"]["type"] == "error"
    assert "damaged.png is left out" in warning["item"]["message"]
    assert "damaged.png is left out" in rig.model.last.text
    asked = {"id": "item_1", "type": "mcp_tool_call", "server": "notes", "tool": "find"}
    asked |= {"arguments": {"word": "x"}, "error": None}
    assert started["item"] == asked | {"result": None, "status": "in_progress"}
    assert list(completed["item"].pop("result")) == ["content", "structured_content"]
    assert completed["item"] == asked | {"status": "completed"}
    assert (retry["type"], retry["message"][:19]) == ("error", "Reconnecting... 1/1")
    message = "stream disconnected before completion: scripted: Busy."
    assert error == {"type": "error", "message": message}
    assert failed == {"type": "turn.failed", "error": {"message": message}}
    assert (result.returncode, rig.read(answer)) == (1, "")


def test_json_has_the_calls_about_a_sub_agent_but_not_its_turn(rig, execute):
    part(rig, "Count.", run("true"), say("Twelve."))
    rig.model.script(spawn("Count.", "start"), wait(0), say("It says twelve."))
    first, _, *between, last = events_of(execute("--json", "Go."))
    _, spawned, _, waited, answer = (event["item"] for event in between)

    (child,) = spawned["receiver_thread_ids"]
    assert (spawned["tool"], spawned["prompt"]) == ("spawn_agent", "Count.")
    assert waited == {
        "id": "item_1",
        "type": "collab_tool_call",
        "tool": "wait",
        "sender_thread_id": first["thread_id"],
        "receiver_thread_ids": [child],
        "prompt": None,
        "agents_states": {child: {"status": "completed", "message": "Twelve."}},
        "status": "completed",
    }
    assert (answer["text"], last["type"]) == ("It says twelve.", "turn.completed")


def test_text_generation_as_t3_code_asks_for_it(rig, execute):
    schema = rig.write(rig.root / "schema", json.dumps(SCHEMA).encode("utf-16"))
    answer = rig.write(rig.root / "answer", "")
    Image.new("RGB", (2, 2)).save(image := rig.root / "a,b.png")
    rig.model.script([say("Let me look."), run("true")], say('{"title": "Größe"}'))
    result = execute(
        *("--ephemeral", "--skip-git-repo-check", "-s", "read-only", "--model", "gpt-5.5"),
        *("--config", 'model_reasoning_effort="low"', "--output-schema", schema),
        *("--output-last-message", answer, "--image", image, "-"),
        stdin="Name it.",
        cwd=rig.outside,
    )
    assert (result.stdout, rig.read(answer)) == ('{"title": "Größe"}\n', '{"title": "Größe"}')
    sent = rig.model.requests[0]
    form = {"type": "json_schema", "name": "codex_output_schema", "strict": True, "schema": SCHEMA}
    assert (sent.body["text"]["format"], sent.body["reasoning"]["effort"]) == (form, "low")
    assert [part["type"] for part in sent.input[-1]["content"]] == ["input_text", "input_image"]
    assert "originator" not in sent.headers
    assert rig.server.request("thread/list")["data"] == []


def test_the_answer_is_not_written_through_a_link_that_a_command_planted(rig, execute):
    victim = rig.write(rig.outside / "victim", "Mine.")
    rig.model.script(run(f"ln -s {victim} answer"))
    result = execute("-s", "workspace-write", "-o", "answer", "Go.")
    assert (result.returncode, rig.read(victim)) == (1, "Mine.")
    assert "answer now leads elsewhere" in result.stderr


def test_resume_and_fork_inherit_the_history_but_no_rights(rig, execute):
    def touching(name, *arguments):
        rig.model.script(run(f"touch {name} {rig.outside}/{name}"))
        result = execute("--json", *arguments, stdin="Not read beside a task." * (name != "a"))
        return events_of(result)[0]["thread_id"]

    first = touching("a", "-s", "workspace-write", "--add-dir", "../outside", "First.")
    assert touching("b", "--resume", "last", "Kept.") == first
    fork = touching("c", "fork", first, "Forked.")
    rig.server.request("thread/name/set", threadId=fork, name="Side")
    assert touching("d", "resume", "Side", "-s", "workspace-write", "Named.") == fork != first
    assert touching("e", "-c", "sandbox_mode=read-only", "--resume", fork, "Narrowed.") == fork
    assert touching("f", "-c", "model_reasoning_effort=high", "resume", first, "Last.") == first

    assert sorted(os.listdir(rig.workspace)) == [".git", "a", "b", "d"]
    assert sorted(os.listdir(rig.outside)) == ["a", "b"]
    assert rig.model.last.messages("user")[-1] == "Last."
    assert ["First." in rig.model.last.text, "Forked." in rig.model.last.text] == [True, False]
    assert rig.model.last.body["reasoning"]["effort"] == "high"

    execute("resume", "--last", "--all", "--ephemeral", "--yolo", "Unstored.", cwd=rig.outside)
    assert "Last." in rig.model.last.text
    (only,) = events_of(execute("--json", "fork", first))
    execute("resume", only["thread_id"], stdin="From stdin.")
    assert ["Last." in rig.model.last.text, "Unstored." in rig.model.last.text] == [True, False]


def test_review_prints_its_report(rig, execute):
    rig.git("commit", "--allow-empty", "-m", "First.")
    rig.model.script(say(json.dumps({"findings": [], "overall_explanation": "Fine."})))
    result = execute("review", "--base", "main", "-o", rig.root / "report")
    assert (result.stdout, rig.read(rig.root / "report")) == ("Fine.\n", "Fine.")
    assert "git diff --merge-base main" in rig.model.last.text
    assert rig.server.request("thread/list")["data"][0]["gitInfo"]["branch"] == "main"


def test_flags_that_choose_rights_and_config(rig, execute):
    rig.write(rig.home / "rules/own.rules", 'prefix_rule(["touch"], "forbidden")')
    rig.write(".codex/config.toml", 'model = "of-project"')
    rig.model.script(run("touch forbidden"), say("."), run("touch made"))
    execute("--trust", "Go.")
    execute("--ignore-rules", "Go.")
    assert (rig.read("forbidden"), rig.read("made")) == (None, "")
    assert rig.model.last.body["model"] == "of-project"

    verdict = {"outcome": "allow", "risk_level": "low", "rationale": "It was asked for."}
    rig.model.script(run(f"mkdir {rig.outside}/judged", escalate="Why."), say(json.dumps(verdict)))
    execute("--json", "--approve-for-me", "Go.")
    assert os.listdir(rig.outside) == ["judged"]

    rig.model.always(http(404), path="/v1/models")
    gateway = ["-c", "model_provider=gate", "-c", f"model_providers.gate.base_url={rig.model.url}"]
    flags = ["--json", "--ignore-user-config", "--disable", "shell_tool", "--color", "always"]
    result = execute(*flags, *gateway, "Go.")
    assert "\x1b[2mgate lists no models" in result.stderr
    assert rig.model.last.body["model"] not in ("of-project", "gpt-5.5")
    assert "exec_command" not in rig.model.last.tools


def test_options_may_come_before_exec(rig, command):
    rig.model.script(run("touch made"))
    before = ["-a", "untrusted", "-c", "model=first", "-s", "workspace-write"]
    assert command(*before, "exec", "-m", "second", "exec").returncode == 0
    sent = rig.model.last
    assert (sent.body["model"], sent.messages("user")[-1]) == ("second", "exec")
    assert "nobody could be asked" in sent.outputs[0]


def test_what_cannot_start_leaves_stdout_empty(rig, execute):
    rig.write("list.json", "[]")
    rig.configure(projects={str(rig.workspace): {"trust_level": "untrusted"}})
    for arguments, status, cause in [
        (["-C", rig.outside, "Go."], 1, "Not inside a trusted directory"),
        (["resume", "01a2d001-6175-7152-8a18-51b7caec4376", "Go."], 1, "no rollout found"),
        (["resume", "Nameless", "Go."], 1, "no thread with the id or name 'Nameless'"),
        (["--trust", "Go."], 1, "as untrusted"),
        (["--output-schema", "list.json", "Go."], 2, "list.json does not hold a JSON object"),
        (["-i", "absent.png", "Go."], 2, "cannot attach absent.png"),
        (["-o", "absent/answer", "Go."], 2, "cannot write absent/answer"),
    ]:
        result = execute("--json", *arguments)
        assert (result.returncode, result.stdout) == (status, "")
        assert cause in result.stderr
    assert rig.model.requests == []


def test_sigterm_stops_the_turn_with_no_closing_event(rig, treadle):
    rig.model.script([say("Partial"), Hold()])
    options = {"cwd": rig.workspace, "env": rig.env, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(
        [treadle, "exec", "--json", "Go."], stdout=subprocess.PIPE, **options
    ) as job:
        while b"Partial" not in (line := job.stdout.readline()):
            assert line
        job.send_signal(signal.SIGTERM)
        assert (job.stdout.read(), job.wait(PATIENCE)) == (b"", 143)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-- review", {"form": "start", "task": "review"}),
        ("-m a resume x -i b -", {"form": "resume", "thread": "x", "task": "-", "image": ["b"]}),
        ("resume --last -- -x", {"thread": None, "last": True, "task": "-x"}),
        ("-i a b.png c.png", {"image": ["a", "b.png"], "task": "c.png"}),
        ("--experimental-json --thread-source user", {"output": "json", "task": None}),
        ("--search --enable a", {"overrides": ["features.a=true", 'web_search="live"']}),
        ("--dangerously-bypass-hook-trust x", "--dangerously-bypass-hook-trust is not supported"),
        ("resume x --remote=ws://x", "--remote is not supported"),
        ("--full-auto x", "--sandbox workspace-write"),
        ("resume", "needs a thread's id"),
        ("resume x --worktree", "use fork"),
        ("fix it", "put the task in quotes"),
        ("--last x", "belong to resume"),
        ("--base x", "belong to review"),
        ("review", "exactly one"),
        ("review --uncommitted x", "exactly one"),
        ("review --uncommitted -i x", "takes no --image"),
    ],
)
def test_a_command_line(line, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.png").touch()
    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            parse_options(line.split())
    else:
        options = parse_options(line.split())
        assert {name: getattr(options, name) for name in expected} == expected
