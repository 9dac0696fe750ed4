"""What is particular to Anthropic's Messages API: its stream, its stop reasons and its cache."""

import json
import random

import pytest

from app_server.model.dialects import Dialect
from app_server.model.events import Finished, ModelError, Prompt, Usage
from app_server.model.faults import ReportedError
from app_server.model.items import Call, CallOutput, FunctionSpec, Image, Reasoning, Text, message
from app_server.model.wires.anthropic import AnthropicWire
from app_server.model.wires.anthropic_reader import AnthropicReader
from app_server.model.wires.base import Target
from benchmarks.claude_cache import PromptCache, long_thread, message_events, named_events
from protocol.conformance.replies import cut, http, raw
from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.base import Answer
from tests.model.streams import PIXEL, items, mangle, read

MESSAGES = "/messages"
TEXT = {"type": "text", "text": "hi"}
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "sig"}
REDACTED = {"type": "redacted_thinking", "data": "sealed"}
CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}
COUNTS = {"input_tokens": 3, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 7}


def says(*blocks, stop=""):
    return raw(named_events(message_events(blocks, COUNTS, stop)))


def body_of(*history, tools=(), effort=None, **dialect):
    wire, target = AnthropicWire(), Target("p", "m", Dialect(**dialect), "anthropic")
    rendered = [piece for item in history if (piece := wire.render(item, target))]
    return json.loads(
        wire.request(Prompt("Base", tools, history, "k", effort), rendered, target).body
    )


@pytest.fixture
def claude(rig):
    rig.configure(model="claude-sonnet-5-6")
    rig.configure_provider(wire_api="anthropic")
    rig.model.always(says(TEXT), MESSAGES)
    return rig.model


def test_a_stream_gives_its_blocks_in_order_and_the_whole_prompts_size():
    events = message_events([THINKING, TEXT, REDACTED, {"type": "new"}, CALL], COUNTS)
    events[-2]["usage"] |= {"input_tokens": None, "output_tokens_details": {"thinking_tokens": 9}}
    found, usage = read(named_events(events), AnthropicReader)
    thought = {"summary": ["Hm"], "content": [], "sealed": None}
    assert items(found) == [thought, "hi", thought | {"summary": []}, ("a", "f", '{"n": 1}')]
    assert usage == Usage(input=60, cached=50, cache_write=7, output=50, reasoning=9)


def test_an_answer_that_is_not_streamed_is_read():
    whole = json.dumps({"content": [TEXT, CALL], "stop_reason": "tool_use"}).encode()
    assert items(read(whole, AnthropicReader, "application/json")[0]) == [
        "hi",
        ("a", "f", '{"n":1}'),
    ]


def test_no_mangling_of_a_stream_breaks_the_order_of_events():
    whole = 0
    for seed in range(600):
        chance = random.Random(seed)
        *events, last = message_events([THINKING, TEXT, REDACTED, CALL, CALL], COUNTS)
        if seed % 2:
            chance.shuffle(events)
        body = "".join(f"data: {json.dumps(mangle(x, chance))}\n\n" for x in [*events, last])
        try:
            read(body.encode(), AnthropicReader)
            whole += 1
        except (ModelError, ReportedError):
            pass
    assert whole > 400


def test_thinking_goes_back_untouched_and_in_its_place_unless_it_is_unsigned():
    blocks = [THINKING | {"thinking": ""}, TEXT, REDACTED, THINKING | {"signature": ""}, CALL]
    events, _ = read(
        named_events(message_events(blocks, COUNTS)), AnthropicReader, wire="anthropic"
    )
    history = [event.item for event in events if isinstance(event, Finished)]
    assert body_of(*history)["messages"][0]["content"] == [*blocks[:3], CALL]
    assert body_of(Reasoning(content=["Hm"], encrypted="x", provider="p"))["messages"] == []


def test_results_come_first_and_an_error_holds_only_text():
    picture = Image(url=PIXEL["url"])
    failed = CallOutput(call_id="a.1", content=[picture], failed=True)
    silent = CallOutput(call_id="a:1", content=[Text(text=" ")])
    calls = [Call(call_id=x.call_id, name="f", arguments="{") for x in (failed, silent)]
    made, answered = (x["content"] for x in body_of(*calls, failed, silent)["messages"])
    assert made[0]["id"] != made[1]["id"]
    assert made[0]["input"] == {"invalid_arguments": "{"}
    assert [block["type"] for block in answered] == ["tool_result", "tool_result", "image"]
    assert (answered[0]["is_error"], answered[0]["content"][0]["type"]) == (True, "text")
    assert answered[1] == {"type": "tool_result", "tool_use_id": made[1]["id"]}


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://pictures.example/a.png", "url"),
        ("data:image/jpg;base64,AAAA", "base64"),
        ("data:image/svg+xml;base64,AAAA", None),
    ],
)
def test_an_image_is_sent_in_a_form_that_is_taken(url, kind):
    said = message("user", "").model_copy(update={"content": [Image(url=url)]})
    (block,) = body_of(said)["messages"][0]["content"]
    assert block.get("source", {}).get("type") == kind


def test_a_schema_loses_the_combinators_at_its_root_but_not_their_properties():
    schema = {"type": "object", "oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}
    spec = FunctionSpec(name="f", description="", parameters=schema)
    sent = body_of(tools=[spec])["tools"][0]["input_schema"]
    assert ("oneOf" in sent, list(sent["properties"])) == (False, ["a", "b"])


@pytest.mark.parametrize(
    ("dialect", "effort", "thinking"),
    [
        ({"thinking": "budget"}, "low", {"type": "enabled", "budget_tokens": 4096}),
        (
            {"thinking": "budget", "max_output": 4000},
            "max",
            {"type": "enabled", "budget_tokens": 3000},
        ),
        ({"thinking": "budget", "max_output": 1000}, "high", None),
        ({"thinking": "budget"}, "none", None),
        ({"thinking": "adaptive"}, "max", {"type": "adaptive", "display": "summarized"}),
        ({}, "high", None),
    ],
)
def test_effort(dialect, effort, thinking):
    body = body_of(effort=effort, **dialect)
    assert body.get("thinking") == thinking
    assert body.get("output_config") == (
        {"effort": "max"} if "display" in (thinking or ()) else None
    )


def test_the_list_is_read_to_its_end_and_says_how_each_model_thinks(rig, stand_in):
    stand_in(Anthropic)
    sonnet, haiku = rig.server.request("model/list")["data"]
    assert (sonnet["id"], sonnet["defaultReasoningEffort"]) == ("claude-sonnet-5-6", "high")
    offered = [
        [x["reasoningEffort"] for x in it["supportedReasoningEfforts"]] for it in (sonnet, haiku)
    ]
    assert offered == [["low", "medium", "high", "xhigh", "max"], ["none", "low", "medium", "high"]]


@pytest.mark.parametrize(
    ("stop", "told"), [("max_tokens", "max_output"), ("refusal", "refusal"), ("new", "new")]
)
def test_an_answer_that_is_not_whole_fails_the_turn_and_runs_no_call(rig, claude, stop, told):
    claude.script(says(TEXT, CALL, stop=stop), path=MESSAGES)
    thread = rig.thread()
    assert told in thread.run(status="failed").error["message"]
    thread.run()
    assert claude.requests_to(MESSAGES)[-1].body["messages"][1]["content"] == [TEXT]


def test_a_paused_answer_is_sent_back_to_be_continued(rig, claude):
    claude.script(says(TEXT | {"text": "First"}, stop="pause_turn"), path=MESSAGES)
    assert [item["text"] for item in rig.thread().run().items("agentMessage")] == ["First", "hi"]
    roles = [each["role"] for each in claude.requests_to(MESSAGES)[-1].body["messages"]]
    assert roles == ["user", "assistant", "user"]


def test_a_window_that_fills_in_mid_answer_leads_to_compaction(rig, claude):
    claude.script(says(TEXT, stop="model_context_window_exceeded"), path=MESSAGES)
    assert rig.thread().run().items("contextCompaction")


def test_nothing_of_an_answer_that_is_asked_for_again_is_sent_back(rig, claude):
    lost = [THINKING, TEXT | {"text": "Lost"}]
    begun = raw(named_events(message_events(lost, COUNTS)[:-2]))
    busy = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    thread = rig.thread()
    for failure in (
        [begun, cut()],
        [begun, raw(named_events([busy]))],
        says(*lost, stop="schema_enforcement_failed"),
        http(529, busy),
    ):
        claude.script(failure, path=MESSAGES)
        assert [error["willRetry"] for error in thread.run().sent("error")] == [True]
    assert b"Lost" not in claude.requests_to(MESSAGES)[-1].raw


def test_thinking_that_is_tied_to_other_tools_is_dropped_and_images_stay(rig, stand_in):
    provider = stand_in(Anthropic)
    provider.demands_thinking = False
    provider.answers.append(Answer(commands=["true"]))
    thread = rig.thread()
    thread.run([{"type": "text", "text": "See?"}, PIXEL])
    thread = rig.resume(thread, config={"features": {"view_image": False}})
    thread.run()
    thread.run()
    assert provider.refusals == ["The thinking block is bound to a different conversation."]
    assert b'"type":"image"' in provider.requests[-1].raw


def test_a_bearer_token_is_not_sent_as_a_key(rig, claude):
    rig.configure_provider(experimental_bearer_token="a-token")
    rig.thread().run()
    headers = claude.requests_to(MESSAGES)[0].headers
    assert (headers["authorization"], "x-api-key" in headers) == ("Bearer a-token", False)


def test_nine_tenths_of_a_long_thread_are_read_from_the_cache(rig):
    total = long_thread(rig)
    assert total["cachedInputTokens"] >= 0.9 * total["inputTokens"]


def test_the_cache_rules_can_miss():
    def body(blocks, marked, **members):
        content = [{"type": "text", "text": f"{n} " * 3000} for n in range(blocks)]
        content[marked] |= {"cache_control": {"type": "ephemeral"}}
        return {"model": "m", "messages": [{"role": "user", "content": content}], **members}

    def hits(later):
        cache = PromptCache()
        cache.usage(body(5, -1))
        return cache.usage(later)["cache_read_input_tokens"] > 0

    assert hits(body(10, -1))
    assert not hits(body(30, -1))
    assert not hits(body(10, 3))
    assert not hits(body(10, -1, output_config={"effort": "low"}))
