"""Where a model's window and price come from, and who is told of the cost."""

import pytest

from protocol.conformance.replies import Hold, http, say, usage
from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.chat import OpenRouter

pytestmark = pytest.mark.shared_server

PRICE = {"input": 2, "output": 10, "cached": 0.5}


def reported(turn):
    return turn.sent("thread/tokenUsage/updated")[-1]


@pytest.mark.parametrize(
    ("name", "configured", "listed", "window"),
    [
        ("kimi-k3", 50_000, 60_000, 50_000),
        ("kimi-k3", None, 60_000, 60_000),
        ("moonshotai/kimi-k3", None, None, 1_048_576),
        ("unheard-of", None, None, 128_000),
    ],
)
def test_the_window_is_configs_then_listed_then_published(rig, name, configured, listed, window):
    rig.configure(model=name, model_context_window=configured)
    rig.model.always(http(200, {"data": [{"id": name, "context_length": listed}]}), "/v1/models")
    thread = rig.thread()
    turns = [thread.run(), thread.run()]
    assert [reported(turn)["tokenUsage"]["modelContextWindow"] for turn in turns] == [window] * 2
    warnings = [each["message"] for turn in turns for each in turn.sent("warning")]
    assert ["model_context_window" in each for each in warnings] == [True] * (name == "unheard-of")


def test_a_resumed_thread_is_not_compacted_for_a_window_that_is_only_the_default(rig, model):
    model.script([usage(300_000), say("One.")])
    thread = rig.thread(model="kimi-k3").run().thread
    rig.restart()
    assert rig.resume(thread).run().items("contextCompaction") == []


def test_the_output_limit_is_asked_for_and_left_room_for(rig, model):
    rig.configure(model_context_window=100_000, model_dialects={"*": {"max_output": 20_000}})
    model.script([usage(85_000), say("One.")])
    thread = rig.thread().run().thread
    assert model.last.body["max_output_tokens"] == 20_000
    assert thread.run().items("contextCompaction")


def test_the_cost_adds_up_across_restarts_for_clients_that_ask(rig, model):
    rig.configure_provider(dialect={"price": PRICE})
    model.always([usage(10_000, 1_000, cached=4_000), say("Done.")])
    turn = rig.thread().run()
    assert "treadle" not in reported(turn)

    server = rig.restart(treadle={"cost": True})
    thread = rig.resume(turn.thread)
    assert server.wait("thread/tokenUsage/updated").params["treadle"]["costUsd"] == 0.024
    assert reported(thread.run())["treadle"] == {"costUsd": 0.048, "partial": False}


def test_a_cost_that_leaves_something_out_says_so(rig, model):
    rig.configure(model_dialects={"gpt-5.6*": {"price": PRICE}})
    model.always([usage(10_000, 1_000), say("Done.")])
    rig.start(treadle={"cost": True})
    thread = rig.thread()
    assert "treadle" not in reported(thread.run())
    assert reported(thread.run(model="gpt-5.6-luna"))["treadle"] == {
        "costUsd": 0.03,
        "partial": True,
    }


@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_a_request_that_was_stopped_makes_the_cost_partial(rig, model, earlier_turns):
    rig.configure_provider(dialect={"price": PRICE})
    model.always([usage(10_000, 1_000), say("Done.")])
    rig.start(treadle={"cost": True})
    thread = rig.thread()
    for _ in range(earlier_turns):
        thread.run()
    model.script(say("So far", Hold()))
    turn = thread.begin()
    turn.wait("item/agentMessage/delta")
    turn.interrupt()
    assert reported(thread.run())["treadle"]["partial"]


def test_a_price_in_the_providers_list_is_used(rig, model):
    pricing = {"prompt": "0.000002", "completion": "0.00001"}
    model.always(http(200, {"data": [{"id": "small", "pricing": pricing}]}), "/v1/models")
    model.always([usage(10_000, 1_000), say("Done.")])
    rig.start(treadle={"cost": True})
    assert reported(rig.thread(model="small").run())["treadle"]["costUsd"] == pytest.approx(0.03)


@pytest.mark.own_server
def test_what_openrouter_says_it_charged_is_the_cost(rig, stand_in):
    stand_in(OpenRouter)
    rig.start(treadle={"cost": True})
    assert reported(rig.thread().run())["treadle"]["costUsd"] == 0.0125


@pytest.mark.own_server
def test_a_published_price_tells_the_cache_from_other_input(rig, stand_in):
    stand_in(Anthropic)
    rig.start(treadle={"cost": True})
    thread = rig.thread()
    thread.run("word " * 5000)
    last = reported(thread.run())
    total = last["tokenUsage"]["total"]
    read, written = total["cachedInputTokens"], total["cacheWriteInputTokens"]
    assert read + written == total["inputTokens"] > written > 0
    expected = (read * 0.1 + written * 2.5 + total["outputTokens"] * 10) / 1e6
    assert last["treadle"]["costUsd"] == pytest.approx(expected)
