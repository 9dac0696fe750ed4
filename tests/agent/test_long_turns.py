"""Turns that outgrow the model's window."""

import itertools

import pytest

from protocol.conformance.replies import Hold, call, compacted, http_error, run, say, think, usage
from tests.agent.histories import assert_valid
from tests.embedded import use_embedded
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server

WINDOW = 8192
TASK = "Count to five hundred."


def asks_for_summary(request):
    return "replaced by a summary" in request.last_text


def overflow():
    return http_error(400, "Your input exceeds the context window.", code="context_length_exceeded")


@pytest.mark.parametrize("counts_tokens", first_or_all([True, False]))
@pytest.mark.parametrize("calls", first_or_all([80, 500]))
def test_many_calls_finish_in_a_small_window(rig, calls, counts_tokens):
    rig.configure(model_context_window=WINDOW)
    rig.write("AGENTS.md", "Count carefully.")
    numbers = itertools.count(1)

    def reply(request):
        counting = [] if counts_tokens else [usage(None)]
        if len(request.raw) // 4 > WINDOW:
            return overflow()
        if asks_for_summary(request):
            return [*counting, say("Counting is under way.")]
        number = next(numbers)
        if number == 1:
            plan = {"plan": [{"step": "Count up", "status": "in_progress"}]}
            return [*counting, call("update_plan", plan)]
        if number > calls + 1:
            return [*counting, say("Counted.")]
        return [*counting, run(f"seq -s, {number} {number + 40}")]

    rig.model.always(reply)
    thread = rig.thread(sandbox="workspace-write")
    turn = thread.run(TASK)

    assert turn.text == "Counted."
    assert [item["exitCode"] for item in turn.items("commandExecution")] == [0] * calls
    assert len(turn.items("contextCompaction")) > calls // 100
    assert thread.turns()[0]["items"] == turn.items()
    for request in rig.model.requests[1:]:
        assert len(request.raw) // 4 <= WINDOW
        assert_valid(request)
        for kept in (TASK, "Count carefully.", "<permissions instructions>", "<cwd>", "Count up"):
            assert kept in request.raw.decode()


def test_a_message_too_large_for_the_window_does_not_spoil_the_thread(rig):
    rig.model.always(lambda request: overflow() if len(request.raw) > 40_000 else say("Noted."))
    thread = rig.thread()
    thread.run("The code word is heron.")

    failed = thread.run("x" * 100_000, status="failed")
    assert failed.error["codexErrorInfo"] == "contextWindowExceeded"

    assert thread.run("Go on.").text == "Noted."
    assert "x" * 1000 not in rig.model.last.text
    assert "heron" in rig.model.last.text


def test_a_model_that_writes_no_summary_keeps_its_latest_steps(rig):
    thread = rig.thread()
    rig.model.script(run("echo marker"), say("It printed."), run("ls"), run("ls"))
    thread.run()

    assert "no summary" in thread.compact().sent("warning")[0]["message"]
    assert rig.model.last.body["tool_choice"] == "none"
    thread.run()
    assert "echo marker" in rig.model.last.text
    assert rig.model.last.outputs == []


def test_another_provider_gets_what_an_encrypted_compaction_stood_for(rig):
    sealed = {"type": "compaction", "encrypted_content": "sealed"}
    rig.configure_provider(name="OpenAI")
    rig.configure(model_providers={"other": {"name": "other", "base_url": rig.model.url}})
    rig.model.always(compacted(sealed), path="/responses/compact")
    thread = rig.thread()
    thread.run("The code word is heron.")
    thread.compact()
    thread.run()
    assert rig.model.last.input[0] == sealed
    assert "heron" not in rig.model.last.text

    rig.resume(thread, modelProvider="other", model="gpt-5.5").run()
    assert sealed not in rig.model.last.input
    assert "heron" in rig.model.last.text


def test_the_request_outlasts_a_providers_list_that_keeps_only_part_of_it(rig):
    steer = {"role": "user", "content": [{"type": "input_text", "text": "In French."}]}
    sealed = {"type": "compaction", "encrypted_content": "sealed"}
    rig.configure_provider(name="OpenAI")
    rig.model.always(compacted(steer | {"type": "message"}, sealed), path="/responses/compact")
    rig.model.script(say("One", Hold()), overflow())
    turn = rig.thread().begin(TASK)
    turn.wait("item/agentMessage/delta")
    turn.steer("In French.")

    turn.finish().item("contextCompaction")
    said = rig.model.last.messages("user")
    assert (said.count(TASK), said.count("In French.")) == (1, 1)


@pytest.mark.parametrize("helps", [True, False])
def test_a_repair_of_the_history_stays_only_if_it_helped(rig, helps):
    def has_reasoning():
        return any(item["type"] == "reasoning" for item in rig.model.last.input)

    refusal = http_error(
        400, "The encrypted content could not be verified.", code="invalid_encrypted_content"
    )
    thread = rig.thread()
    rig.model.script([think("Hm."), say("One.")], refusal, say("Two.") if helps else refusal)
    thread.run()

    thread.run(status="completed" if helps else "failed")
    assert not has_reasoning()
    thread.run()
    assert has_reasoning() != helps


@pytest.mark.big
def test_the_real_model_carries_on_after_a_compaction(rig):
    use_embedded(rig, context_window=4096)
    rig.write("notes.txt", "The heron stands in the shallows.\n")
    thread = rig.thread()
    thread.run("Say hello.")

    assert thread.compact().items("contextCompaction")
    turn = thread.run("Run `cat notes.txt` and tell me what it says.")
    assert "heron" in turn.items("commandExecution")[0]["aggregatedOutput"]
    assert turn.text
