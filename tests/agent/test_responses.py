"""Odd responses leave both views of the thread valid."""

from protocol.conformance.replies import run, say, think, usage
from tests.agent.histories import assert_valid


def test_reasoning_that_led_to_an_empty_message_is_not_sent_alone(rig):
    rig.model.script([think("Nothing to add."), say("\n")])
    thread = rig.thread().run().thread
    thread.run()

    assert_valid(rig.model.last)
    assert [item for item in rig.model.last.input if item["type"] == "reasoning"] == []


def test_ids_that_a_provider_repeats_stay_apart_across_a_compaction(rig):
    rig.configure(model_auto_compact_token_limit=50_000)
    first, second = run("echo one", "call_0"), run("echo two", "call_0")
    rig.model.script([first, usage(60_000)], say("A summary."), second)

    ids = [item["id"] for item in rig.thread().run().items("commandExecution")]
    assert len(set(ids)) == len(ids) == 2
