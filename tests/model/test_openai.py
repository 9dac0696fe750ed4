"""What OpenAI's current models need, beyond what the stand-in demands of every conversation."""

import pytest

from protocol.conformance.replies import Step, call, http, http_error, say, think
from tests.model.stand_ins.base import Answer
from tests.model.stand_ins.responses import OpenAI

pytestmark = pytest.mark.shared_server

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def updates(request):
    return [item for item in request.input if item["type"] == "configuration_update"]


@pytest.mark.own_server
def test_a_new_effort_or_format_is_appended_and_the_request_keeps_its_own(rig, stand_in):
    openai = stand_in(OpenAI)
    thread = rig.thread()
    thread.run(outputSchema=SCHEMA)
    thread.run(effort="max")
    rig.restart()
    rig.resume(thread).run()

    first, *_, last = openai.requests
    assert {**first.body, "input": None} == {**last.body, "input": None}
    assert (first.body["reasoning"]["effort"], updates(first)) == ("medium", [])
    changes = {"reasoning": {"effort": "max"}, "text": {"format": {"type": "text"}}}
    assert updates(last) == [{"type": "configuration_update", **changes}]
    assert (openai.refusals, openai.returned) == ([], 3)


@pytest.mark.own_server
@pytest.mark.parametrize("effort", [None, "high"])
def test_compaction_is_by_a_trigger_once_there_is_an_update(rig, stand_in, effort):
    openai = stand_in(OpenAI)
    openai.answers.append(Answer("Before."))
    thread = rig.thread()
    thread.run()
    thread.run(effort=effort)
    thread.compact()
    thread.run()

    assert len(openai.server.requests_to("/responses/compact")) == (0 if effort else 1)
    last = openai.requests[-1]
    assert (last.input[1]["type"], b"Before." in last.raw) == ("compaction", False)
    assert (updates(last) or [last.body])[-1]["reasoning"]["effort"] == (effort or "medium")
    assert openai.refusals == []


def test_a_summary_is_not_held_to_the_turns_format(rig, model):
    thread = rig.thread(model="gpt-6.2-sol")
    rig.configure_provider(dialect={"remote_compaction": False})
    thread.run(outputSchema=SCHEMA)
    thread.compact()
    assert updates(model.last)[-1]["text"] == {"format": {"type": "text"}}


def test_a_gateway_that_refuses_updates_gets_the_effort_in_the_request(rig, model):
    model.when(updates, http_error(400, "Invalid value: 'configuration_update'."))
    thread = rig.thread(model="gpt-6.2-sol")
    thread.run()
    thread.run(effort="high")
    assert (model.last.body["reasoning"]["effort"], updates(model.last)) == ("high", [])


@pytest.mark.parametrize("earlier_turns", [0, 1])
@pytest.mark.parametrize("param", ["text.format.schema", "input[4].text.format.schema"])
def test_a_refused_format_fails_only_its_own_turn(rig, model, earlier_turns, param):
    refusal = http(
        400, {"error": {"message": "Invalid schema for response_format 'output'.", "param": param}}
    )
    model.when(lambda request: b"unheard-of" in request.raw, refusal)
    model.script([think("Hm", encrypted_content="sealed"), say("One.")])
    thread = rig.thread(model="gpt-6.2-sol")
    for _ in range(earlier_turns):
        thread.run()
    failed = thread.run(outputSchema={"type": "unheard-of"}, status="failed")
    assert "Invalid schema" in failed.error["message"]
    thread.run()
    mended = len(model.requests)
    rig.restart()
    rig.resume(thread).run()
    assert (len(model.requests), b'"sealed"' in model.last.raw) == (mended + 1, True)


def test_a_refused_effort_fails_only_its_own_turn(rig, model):
    refusal = http(
        400, {"error": {"message": "There is no such effort.", "param": "reasoning.effort"}}
    )
    model.when(lambda request: b"unheard-of" in request.raw, refusal)
    thread = rig.thread(model="gpt-6.2-sol")
    thread.run(effort="unheard-of", status="failed")
    thread.run(effort="high")
    assert (model.last.body["reasoning"]["effort"], updates(model.last)) == ("high", [])


def test_the_first_effort_stays_when_giving_it_up_does_not_help(rig, model):
    thread = rig.thread(model="gpt-6.2-sol").run().thread
    model.script(*[http(400, {"error": {"message": "No.", "param": "metadata"}})] * 2)
    thread.run(effort="high", status="failed")
    thread.run()
    efforts = [each["reasoning"]["effort"] for each in (model.last.body, *updates(model.last))]
    assert efforts == ["medium", "high"]


@pytest.mark.parametrize(("reason", "warned"), [("prefix_mismatch", 1), ("turn_boundary", 0)])
def test_dropped_reasoning_is_noticed(rig, model, reason, warned):
    dropped = [{"type": "reasoning", "id": "rs_1", "action": "removed", "reason": reason}]
    ending = Step(lambda exchange: exchange.conclude("completed", input_transformations=dropped))
    model.script([say("Hi"), ending])
    warnings = rig.thread(model="gpt-6.2-sol").run().sent("warning")
    assert [reason in each["message"] for each in warnings] == [True] * warned


@pytest.mark.parametrize("name", ["gpt-5.5", "gpt-6.2-sol"])
def test_reasoning_that_is_sealed_only_at_the_end_is_sent_back_in_its_place(rig, model, name):
    def seal(exchange):
        exchange.output[0] = exchange.output[0] | {"encrypted_content": "late"}

    model.script([think("Hm", encrypted_content=None), say("So"), call("f", "{}"), Step(seal)])
    rig.thread(model=name).run()
    thought, said, called, _ = model.last.input[-4:]
    assert (thought["encrypted_content"], said["role"], called["name"]) == (
        "late",
        "assistant",
        "f",
    )


def test_items_lose_their_ids_when_their_reasoning_cannot_go_back(rig, model):
    model.script([think("Hm", encrypted_content=None), say("So"), call("f", "{}")])
    rig.thread(model="gpt-6.2-sol").run()
    assert [item for item in model.last.input if "id" in item] == []


@pytest.mark.own_server
@pytest.mark.parametrize(
    ("name", "default", "highest"),
    [("gpt-6.2-sol", "medium", ["max"]), ("gpt-4o", "default", []), ("small", "default", [])],
)
def test_the_effort_that_is_listed_is_the_one_that_is_sent(rig, model, name, default, highest):
    rig.configure(model=name)
    listed = rig.server.request("model/list")["data"][0]
    offered = [each["reasoningEffort"] for each in listed["supportedReasoningEfforts"]]
    assert (listed["defaultReasoningEffort"], offered[-1:]) == (default, highest)
    for effort in (None, default):
        rig.thread().run(effort=effort)
        assert model.last.body.get("reasoning", {}).get("effort", "default") == default
