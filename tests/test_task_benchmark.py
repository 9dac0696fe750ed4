"""The judging of `scripts/bench tasks`, and its baseline. No real model is run."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks.tasks.attempt import MAX_STEPS, Endpoint
from benchmarks.tasks.bare_loop import run_bare_loop
from benchmarks.tasks.catalog import TASKS
from benchmarks.tasks.workspace import lay_out, passes, run_confined
from protocol.conformance.replies import http

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it confines with bubblewrap")


def test_each_check_fails_at_the_start_and_passes_on_a_solution(rig):
    for task in TASKS:
        lay_out(rig, task)
        assert not passes(rig, task, "Done."), task.name
        code, answer = run_confined(rig, ["sh", "-c", task.solution])
        assert (code, passes(rig, task, answer)) == (0, True), task.name


def test_the_bare_loop_works_only_in_the_workspace_and_is_capped(rig):
    def calling(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
        usage = {"prompt_tokens": 7, "completion_tokens": 1}
        return http(200, {"choices": [{"message": message}], "usage": usage})

    in_tmp = Path("/tmp", rig.root.name)
    rig.model.script(
        calling("write", path="d/a", content="one two"),
        calling("edit", path="d/a", old_string="two", new_string="three"),
        calling("write", path=str(rig.outside / "b"), content="x"),
        calling("bash", command=f"touch {in_tmp}"),
        path="/chat/completions",
    )
    rig.model.always(calling("read", path="d/a"), path="/chat/completions")
    attempt = run_bare_loop(Endpoint(rig.model.url, "any", "key"), rig, "Go.")
    assert (attempt.steps, attempt.input_tokens) == (MAX_STEPS, 7 * MAX_STEPS)
    assert attempt.transcript[-1]["content"] == "one three"
    assert (rig.read(rig.outside / "b"), in_tmp.exists()) == (None, False)
