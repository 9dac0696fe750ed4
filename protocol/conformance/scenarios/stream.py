"""From the model's stream to items"""

from ..checks import words
from ..expect import expect_equal, expect_in, expect_like, expect_order
from ..replies import Hold, call, event, run, say, search, think
from ..rig import Rig
from ..rules import scenario


@scenario("SSE-1", "core")
def text_is_forwarded_as_it_comes(rig: Rig) -> None:
    """A text delta reaches the client while the response is still open."""
    rig.model.script(say("Hello, ", hold := Hold(), "world"))
    turn = rig.thread().begin()
    expect_equal(turn.wait("item/agentMessage/delta").params["delta"], "Hello, ")
    hold.release()
    expect_equal((turn.finish().deltas(), turn.text), (["Hello, ", "world"], "Hello, world"))


@scenario("SSE-2", "core")
def each_message_is_an_item(rig: Rig) -> None:
    """Each message of a response is an item of its own, with the model's id and phase."""
    first = say("Thinking aloud", id="msg_1", phase="commentary")
    rig.model.script([first, say("The answer", id="msg_2", phase="final_answer")])
    expected = [
        {"id": "msg_1", "text": "Thinking aloud", "phase": "commentary"},
        {"id": "msg_2", "text": "The answer", "phase": "final_answer"},
    ]
    expect_like(rig.thread().run().items("agentMessage"), expected)


@scenario("SSE-3", "core")
def reasoning_is_streamed_by_part(rig: Rig) -> None:
    """Reasoning is an item. Each part of its summary is announced and then streamed at once."""
    rig.model.script([think(["Fir", hold := Hold(), "st"], "Second"), say("Hi")])
    turn = rig.thread().begin()
    first = turn.wait("item/reasoning/summaryTextDelta")
    expect_like(first.params, {"delta": "Fir", "summaryIndex": 0})
    hold.release()
    expect_equal(turn.finish().item("reasoning")["summary"], ["First", "Second"])
    part = ("item/reasoning/summaryPartAdded", "item/reasoning/summaryTextDelta")
    expect_order(turn.outline, "+reasoning", *part, *part, "-reasoning", "+agentMessage")


@scenario("SSE-4", "core")
def raw_reasoning_is_streamed(rig: Rig) -> None:
    """Raw reasoning text, as open models give it, is streamed and kept as the item's `content`."""
    rig.model.script([think(text="Let me see."), say("Hi")])
    turn = rig.thread().run()
    expect_equal(turn.deltas("item/reasoning/textDelta"), ["Let me see."])
    expect_like(turn.item("reasoning"), {"summary": [], "content": ["Let me see."]})


@scenario("SSE-5", "core")
def a_web_search_is_an_item(rig: Rig) -> None:
    """A search that the provider ran is a `webSearch` item, and stays in the model's history."""
    rig.model.script([search("treadle lathe"), say("Found")])
    thread = rig.thread()
    action = {"type": "search", "query": "treadle lathe"}
    expect_like(thread.run().item("webSearch"), {"query": "treadle lathe", "action": action})
    thread.run()
    expect_in("web_search_call", [item.get("type") for item in rig.model.last.input])


@scenario("SSE-6", "core")
def unknown_events_are_passed_over(rig: Rig) -> None:
    """Events of an unknown type are ignored."""
    novelty = event("response.hologram.delta", item_id="x", delta="boo")
    rig.model.script([novelty, say("a", novelty, "b"), event("keepalive")])
    expect_equal([words(item) for item in rig.thread().run().items()], ["Go.", "ab"])


@scenario("SSE-7", "core")
def output_items_return_as_input(rig: Rig) -> None:
    """A response's items are appended to `input` in order: reasoning with its
    `encrypted_content`, messages with their phase, and calls, each answered under its `call_id`."""
    reasoning = think("Hm", encrypted_content="sealed")
    rig.model.script([reasoning, say("On it", phase="commentary"), run("echo $((6*7))", "c1")])
    rig.thread().run()
    expected = [
        {"type": "reasoning", "encrypted_content": "sealed", "summary": [{"text": "Hm"}]},
        {"role": "assistant", "phase": "commentary"},
        {"type": "function_call", "call_id": "c1"},
        {"type": "function_call_output", "call_id": "c1"},
    ]
    expect_like(rig.model.last.input[-4:], expected)
    expect_equal(rig.model.last.messages("assistant"), ["On it"])
    expect_in("42\n", rig.model.last.output("c1"))


@scenario("SSE-8", "core")
def the_loop_runs_until_no_call_is_left(rig: Rig) -> None:
    """The model is asked again after every response that has calls, with all their outputs in
    the calls' order. A response with no call ends the turn."""
    several = [run(f"echo out-{name}", name) for name in ("a", "b", "c")]
    rig.model.script(several, run("echo out-d", "d"), say("All four."))
    expect_equal(rig.thread().run().text, "All four.")
    expect_equal([len(request.outputs) for request in rig.model.requests], [0, 3, 4])
    expect_order("".join(rig.model.last.outputs), "out-a", "out-b", "out-c", "out-d")


@scenario("SSE-9", "core")
def a_bad_call_goes_back_to_the_model(rig: Rig) -> None:
    """A call to an unknown tool, or with arguments that cannot be read, is answered with an error
    for the model, and the turn goes on."""
    unknown, broken = call("teleport", {}, call_id="c1"), call("view_image", "{oops", call_id="c2")
    rig.model.script(unknown, broken, say("Sorry."))
    expect_equal(rig.thread().run().text, "Sorry.")
    expect_in("teleport", rig.model.last.output("c1"))
    expect_in("argument", rig.model.last.output("c2").lower())
