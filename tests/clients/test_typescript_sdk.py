"""`@openai/codex-sdk`, which runs `exec --json` once for each turn."""

import re
import subprocess

import pytest
from PIL import Image

from protocol.conformance.expect import expect_like
from protocol.conformance.replies import http_error, run, say
from tests import programs
from tests.cli.test_exec_like_codex import SCHEMA, events_of, script_a_varied_turn, varied_events


@pytest.fixture
def packages():
    return programs.npm("codex-sdk", "@openai/codex-sdk@0.169.0")


@pytest.mark.big
def test_it_runs_resumes_streams_and_sends_an_image_and_a_schema(
    rig, treadle, node_script, packages
):
    (rig.home / "config.toml").unlink()  # The program alone says where the model is.
    Image.new("RGB", (2, 2)).save(image := rig.root / "mark.png")
    rig.model.script(
        run("echo made | tee mark"),
        say("Marked."),
        say('{"title": "Mark"}'),
        http_error(400, "No such model."),
    )
    given = {"executable": treadle, "baseUrl": rig.model.url, "image": image, "schema": SCHEMA}
    seen = node_script("codex_sdk.mjs", packages, given | {"outside": rig.outside})

    ran = {"type": "command_execution", "aggregated_output": "made\n", "exit_code": 0}
    items = [ran, {"type": "agent_message"}]
    expect_like(seen["first"], {"finalResponse": "Marked.", "items": items})
    assert rig.read("mark") == "made\n"
    expect_like(
        seen["streamed"],
        [
            {"type": "thread.started", "thread_id": seen["threadId"]},
            {"type": "turn.started"},
            {"type": "item.completed", "item": {"text": '{"title": "Mark"}'}},
            {"type": "turn.completed"},
        ],
    )
    first_usage = seen["first"]["usage"]["input_tokens"]
    assert seen["streamed"][-1]["usage"]["input_tokens"] > first_usage > 0
    resumed = rig.model.requests[2]
    assert resumed.messages("assistant") == ["Marked."]
    assert resumed.input[-1]["content"][1]["image_url"].startswith("data:image/png;base64,")
    expect_like(
        resumed.body, {"text": {"format": {"schema": SCHEMA}}, "reasoning": {"effort": "high"}}
    )
    headers = {"originator": "codex_sdk_ts", "authorization": "Bearer sk-of-the-program"}
    expect_like(resumed.headers, headers)
    assert "No such model." in seen["failed"]
    assert "Not inside a trusted directory" in seen["outside"]


@pytest.mark.big
def test_the_peer_prints_the_events_that_are_expected_of_treadle(rig):
    script_a_varied_turn(rig)
    flags = ["--json", "-s", "workspace-write", "-c", "tools.update_plan.enabled=true"]
    options = {"cwd": rig.workspace, "env": rig.env | {"SHELL": "/bin/bash"}, "input": "Go."}
    done = subprocess.run(
        [programs.peer(), "exec", *flags], capture_output=True, text=True, **options
    )
    done.stdout = re.sub(r',"id":"ws_\w+"', "", done.stdout)  # It gives a search a second id.
    assert events_of(done)[1:] == varied_events(rig)
