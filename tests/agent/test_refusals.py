"""A history that a provider refuses for a reason that we cannot read does not fail for good."""

import pytest

from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import http, http_error, say, think

pytestmark = pytest.mark.shared_server

LIMIT = 40_000  # In bytes of a request.
RIDDLE = http_error(400, "Error 7731.")
BROKEN = http_error(500, "Internal error.")


def fill(thread, turns):
    for number in range(turns):
        thread.run(f"Part {number}: " + "word " * 1500)


@pytest.mark.parametrize("answer", [say("Noted."), [think("Hm"), say("Noted.")]])
def test_a_large_history_is_compacted_if_a_smaller_one_is_accepted(rig, model, answer):
    model.always(lambda request: RIDDLE if len(request.raw) > LIMIT else answer)
    thread = rig.thread()
    thread.run("The code word is heron.")
    fill(thread, 12)

    kinds = [item["type"] for turn in thread.turns() for item in turn["items"]]
    assert (kinds.count("agentMessage"), "contextCompaction" in kinds) == (13, True)
    assert "Part 11" in model.last.text


def test_a_history_stays_whole_if_a_smaller_one_is_refused_too(rig, model):
    model.script([think("Hm", encrypted_content="sealed"), say("One.")])
    thread = rig.thread()
    fill(thread, 3)
    before = model.last
    model.when(lambda request: "format" in request.body.get("text", {}), RIDDLE)

    turn = thread.run(status="failed", outputSchema={"type": "object"})
    assert ("Error 7731." in turn.error["message"], turn.items("contextCompaction")) == (True, [])
    assert len(model.requests) == 3 + 3  # As it was, without its reasoning, and without its past.
    thread.run()
    assert model.last.input[: len(before.input)] == before.input


def test_a_compaction_that_is_refused_tries_less(rig, model):
    thread = rig.thread()
    fill(thread, 8)
    model.always(lambda request: RIDDLE if len(request.raw) > LIMIT else say("A summary."))
    assert thread.compact().items("contextCompaction")


def test_a_compaction_that_is_always_refused_gives_the_providers_words(rig, model):
    thread = rig.thread()
    fill(thread, 3)
    model.always(RIDDLE)
    assert "Error 7731." in thread.compact("failed").error["message"]
    model.always(say("Done."))
    thread.run()
    assert "Part 0" in model.last.text


@pytest.mark.parametrize(
    "failure", [BROKEN, http(422, {"error": {"message": "No.", "param": "x"}})]
)
def test_a_server_that_breaks_on_a_large_history_gets_a_smaller_one(rig, model, failure):
    rig.configure_provider(request_max_retries=0)
    model.always(lambda request: failure if len(request.raw) > LIMIT else say("Noted."))
    thread = rig.thread()
    fill(thread, 6)
    assert "contextCompaction" in [x["type"] for turn in thread.turns() for x in turn["items"]]


@pytest.mark.parametrize(("failures", "status"), [(1, "completed"), (2, "failed")])
def test_an_outage_costs_no_history_even_if_it_ends_during_the_test(rig, model, failures, status):
    rig.configure_provider(request_max_retries=0)
    thread = rig.thread()
    fill(thread, 3)
    model.script(*[BROKEN] * failures)
    assert thread.run(status=status).items("contextCompaction") == []
    thread.run()
    assert "Part 0" in model.last.text


def test_a_refused_tool_stops_failing_turns_once_its_server_is_removed(rig, model):
    refusal = http(
        400,
        {"error": {"message": "Invalid schema for a function.", "param": "tools[7].parameters"}},
    )
    model.when(lambda request: "mcp__odd__shape" in request.tools, refusal)
    thread = ready_thread(rig, McpFixture(rig, "odd", [tool("shape")]))
    thread.run(status="failed")
    rig.configure(mcp_servers=None)
    rig.restart()
    assert rig.resume(thread).run().text == "Done."
