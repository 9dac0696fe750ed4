"""Streams as real servers bend them, and the items that they must give."""

import json
import random
from itertools import pairwise

import anyio
import httpx
import pytest

from app_server.model.dialects import Dialect
from app_server.model.events import Delta, ModelError, Usage
from app_server.model.faults import ReportedError
from app_server.model.stream import read_stream
from app_server.model.wires.base import Target
from app_server.model.wires.chat_reader import ChatReader
from app_server.model.wires.responses_reader import ResponseReader
from tests.model.streams import chunk, items, mangle, piece, read, sse


def event(kind, **members):
    return {"type": f"response.{kind}", **members}


def added(item, **members):
    return event("output_item.added", item=item, **members)


def done(item, **members):
    return event("output_item.done", item=item, **members)


def text(delta, **members):
    return event("output_text.delta", delta=delta, **members)


def arguments(delta, **members):
    return event("function_call_arguments.delta", delta=delta, **members)


def completed(*output, **members):
    return event("completed", response={"output": output, **members})


def message(words=None, **members):
    content = [] if words is None else [{"type": "output_text", "text": words}]
    return {"type": "message", "role": "assistant", "content": content, **members}


def call(call_id, arguments="", **members):
    return {
        "type": "function_call",
        "call_id": call_id,
        "name": "f",
        "arguments": arguments,
    } | members


def thought(summary=(), content=(), sealed=None):
    return {"summary": list(summary), "content": list(content), "sealed": sealed}


CHARGED = {"prompt_tokens": 9, "cost": 0.25, "cost_details": {"upstream_inference_cost": 5}}
REASONING = {"type": "reasoning", "id": "rs"}
RESPONSES = {
    "only the final list": ([completed(message("hi"), call("a", "{}"))], ["hi", ("a", "f", "{}")]),
    "only deltas": ([text("h"), text("i"), event("completed", response={"output": None})], ["hi"]),
    "only [DONE] at the end": ([text("hi"), "[DONE]"], ["hi"]),
    "a done item with no text": ([text("hi"), done(message()), completed()], ["hi"]),
    "a final text that differs": ([text("hj"), completed(message("hi"))], ["hi"]),
    "an empty message in the final list": ([completed(message(""))], []),
    "a refusal": (
        [completed(message(content=[{"type": "refusal", "refusal": "No."}]))],
        ["No."],
    ),
    "an id that changes with every event": (
        [
            added(message(id="1"), output_index=0),
            text("hi", item_id="2", output_index=0),
            done(message("hi", id="3"), output_index=0),
            completed(message("hi", id="4")),
        ],
        ["hi"],
    ),
    "one id for every item": (
        [
            added(call("a", id="x"), output_index=0),
            added(call("b", id="x"), output_index=1),
            arguments("1", item_id="x", output_index=0),
            arguments("2", item_id="x", output_index=1),
            completed(),
        ],
        [("a", "f", "1"), ("b", "f", "2")],
    ),
    "interleaved calls with only call ids": (
        [
            *(added(call(name)) for name in "ab"),
            *(arguments(part, item_id=name) for part, name in zip("1234", "abab", strict=True)),
            *(done(call(name)) for name in "ab"),
            completed(),
        ],
        [("a", "f", "13"), ("b", "f", "24")],
    ),
    "events sent twice": (
        [*[added(call("a"))] * 2, *[done(call("a", "{}"))] * 2, completed(call("a", "{}"))],
        [("a", "f", "{}")],
    ),
    "a final list with other call ids": (
        [done(call("a", "{}")), completed(call("z", "{}"))],
        [("a", "f", "{}")],
    ),
    "a call that only the final list has": (
        [done(call("b", "2")), completed(call("a", "1"), call("b", "2"))],
        [("b", "f", "2"), ("a", "f", "1")],
    ),
    "arguments only in their own done event": (
        [added(call("a")), event("function_call_arguments.done", arguments="{}"), completed()],
        [("a", "f", "{}")],
    ),
    "arguments as an object": ([completed(call("a", {"n": 1}))], [("a", "f", '{"n":1}')]),
    "arguments cut short": ([completed(call("a", '{"cm'))], [("a", "f", '{"cm')]),
    "an empty object before the real arguments": (
        [completed(call("a", '{} {"n":1}'))],
        [("a", "f", '{"n":1}')],
    ),
    "namespaces": (
        [completed(call("a", "{}", namespace="mcp__s"), call("b", "{}", namespace="treadle"))],
        [("a", "mcp__s__f", "{}"), ("b", "f", "{}")],
    ),
    "a partial early copy of sealed reasoning": (
        [
            added(REASONING | {"encrypted_content": "par"}),
            event("reasoning_summary_text.delta", delta="One", summary_index=0),
            event("reasoning_summary_text.delta", delta="Two", summary_index=1),
            done(REASONING),
            completed(),
        ],
        [thought(["One", "Two"])],
    ),
    "raw reasoning that stays open until the end": (
        [
            added(REASONING | {"encrypted_content": ""}),
            event("reasoning_text.delta", delta="Hm", item_id="rs"),
            text("hi"),
            completed(),
        ],
        [thought(content=["Hm"]), "hi"],
    ),
    "items that nobody asked for go back to nobody": (
        [completed({"type": "compaction", "encrypted_content": "x"}, {"type": "hologram"})],
        [("p", "compaction"), ("", "hologram")],
    ),
    "noise": (
        [text("a"), "{oops", "null", "", event("x"), text(7), text("b"), completed()],
        ["ab"],
    ),
    "a surrogate pair split over deltas": (
        [text("\ud83d"), text("\ude00"), completed(message("😀"))],
        ["😀"],
    ),
}

USAGE = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
CHAT = {
    "text": ([chunk(content="h"), chunk(content="i"), chunk("stop"), USAGE, "[DONE]"], ["hi"]),
    "no [DONE]": ([chunk("stop", content="hi")], ["hi"]),
    "no finish reason": ([chunk(content="hi"), "[DONE]"], ["hi"]),
    "reasoning, text and calls": (
        [
            chunk(reasoning_content="Hm"),
            chunk(content="hi"),
            chunk(tool_calls=[piece(0, "a", name="f"), piece(1, "b", name="g", arguments="[")]),
            chunk(tool_calls=[piece(0, arguments="{}"), piece(1, arguments="]")]),
            chunk("tool_calls"),
        ],
        [thought(content=["Hm"]), "hi", ("a", "f", "{}"), ("b", "g", "[]")],
    ),
    "reasoning straight before a call": (
        [chunk(reasoning="Hm"), chunk("stop", tool_calls=[piece(0, "a", name="f", arguments="1")])],
        [thought(content=["Hm"]), ("a", "f", "1")],
    ),
    "an empty object before the real arguments": (
        [
            chunk(tool_calls=[piece(0, "a", name="f", arguments="{}")]),
            *(chunk(tool_calls=[piece(0, arguments=n)]) for n in ('{"n":', "{}}")),
            "[DONE]",
        ],
        [("a", "f", '{"n":{}}')],
    ),
    "an empty object, and then the name again with the real arguments": (
        [
            chunk(tool_calls=[piece(0, "a", name="f", arguments="{}")]),
            *(chunk(tool_calls=[piece(0, name="f", arguments=n)]) for n in ('{"n":', "1}")),
            "[DONE]",
        ],
        [("a", "f", '{"n":1}')],
    ),
    "an empty object after the real arguments": (
        [
            *(chunk(tool_calls=[piece(0, "a", name="f", arguments=n)]) for n in ('{"n":1}', "{}")),
            "[DONE]",
        ],
        [("a", "f", '{"n":1}')],
    ),
    "thinking as a part of the content": (
        [
            chunk(
                "stop", content=[{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"text": "hi"}]
            )
        ],
        [thought(content=["Hm"]), "hi"],
    ),
    "another word for a whole answer": ([chunk("EOS", content="hi")], ["hi"]),
    "one index for every call": (
        [*(chunk(tool_calls=[piece(0, n, name="f", arguments="{}")]) for n in "ab"), "[DONE]"],
        [("a", "f", "{}"), ("b", "f", "{}")],
    ),
    "the name and id repeated in every piece": (
        [*(chunk(tool_calls=[piece(0, "a", name="f", arguments=n)]) for n in "{}"), "[DONE]"],
        [("a", "f", "{}")],
    ),
}
CASES = [pytest.param(ResponseReader, *case, id=name) for name, case in RESPONSES.items()]
CASES += [pytest.param(ChatReader, *case, id=f"chat: {name}") for name, case in CHAT.items()]


@pytest.mark.parametrize(("kind", "events", "expected"), CASES)
def test_items(kind, events, expected):
    assert items(read(sse(*events), kind)[0]) == expected


def test_text_that_was_not_streamed_becomes_a_last_delta():
    events, _ = read(sse(text("Hel"), completed(message("Hello"))))
    assert [event.text for event in events if isinstance(event, Delta)] == ["Hel", "lo"]


def test_calls_with_no_id_or_the_same_one_get_their_own():
    events, _ = read(sse(completed(call("a", "1"), call("a", "2"), call(None, "3"))))
    assert len({call_id for call_id, _, _ in items(events)}) == 3


def test_usage_is_read_under_the_names_of_both_apis():
    usage = {
        "input_tokens": 9,
        "input_tokens_details": {"cached_tokens": 5, "cache_write_tokens": 4},
        "output_tokens": 3,
        "output_tokens_details": {"reasoning_tokens": 2},
    }
    assert read(sse(completed(usage=usage)))[1] == Usage(9, 5, 4, 3, 2)
    assert read(sse(chunk("stop"), USAGE), ChatReader)[1] == Usage(input=9, output=2)
    assert read(sse(completed(usage={"input_tokens": "many"})))[1] is None


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ({"usage": {"prompt_tokens": 9, "prompt_cache_hit_tokens": 5}}, Usage(9, 5)),
        ({"choices": [{"usage": {"prompt_tokens": 9, "cached_tokens": 5}}]}, Usage(9, 5)),
        ({"x_groq": {"usage": {"prompt_tokens": 9}}}, Usage(9)),
        ({"usage": CHARGED}, Usage(9, cost=0.25)),
        ({"usage": CHARGED | {"is_byok": True}}, Usage(9, cost=5.25)),
        (
            {"usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 30}},
            Usage(9, output=21),
        ),
    ],
)
def test_usage_is_read_where_each_provider_puts_it(ending, expected):
    assert read(sse(chunk("stop"), ending), ChatReader)[1] == expected


@pytest.mark.parametrize("reason", ["length", "content_filter", "recitation", "abort"])
def test_only_a_known_finish_reason_makes_a_whole_answer(reason):
    with pytest.raises(ReportedError) as raised:
        read(sse(chunk(reason, content="Hal"), "[DONE]"), ChatReader)
    assert "stopped before it had finished" in raised.value.text


def test_a_whole_answer_is_not_awaited_for_ever_behind_blank_lines():
    async def blank_lines():
        while True:
            await anyio.sleep(0.01)
            yield b"\n"

    headers, reader = {"content-type": "application/json"}, ChatReader(Target("p", "m", Dialect()))
    response = httpx.Response(200, headers=headers, content=blank_lines())
    with pytest.raises(httpx.ReadTimeout):
        anyio.run(read_stream, response, reader, None, "P", 0.05)


def test_a_cancelled_response_is_not_whole():
    with pytest.raises(ReportedError):
        read(sse(text("Hal"), completed(status="cancelled")))


def test_an_answer_that_is_not_streamed_is_read():
    whole = json.dumps({"output": [message("hi")], "error": None}).encode()
    assert items(read(whole, content_type="application/json")[0]) == ["hi"]
    whole = json.dumps({"choices": [{"message": {"content": "hi"}}]}).encode()
    assert items(read(whole, ChatReader, "application/json")[0]) == ["hi"]


@pytest.mark.parametrize("kind", [ResponseReader, ChatReader])
@pytest.mark.parametrize("body", [b"", sse("[DONE]"), sse(text("Hal"), chunk(content="Hal"))])
def test_a_stream_with_no_ending_is_a_failure(kind, body):
    with pytest.raises(ModelError, match="before the response was complete"):
        read(body, kind)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_chunking_of_the_same_bytes_gives_the_same_events(line_end):
    words = ["é€", "\u2028\x85", "😀", "data: x\n"]
    events = [added(message(id="m")), *map(text, words), done(call("a", "{}", id="c")), completed()]
    lines = (f": ping\nevent: x\ndata:{json.dumps(each, ensure_ascii=False)}" for each in events)
    body = ("\ufeff" + "\n\n".join(lines)).replace("\n", line_end).encode()
    whole = read(body, content_type="text/plain; charset=latin-1")
    assert items(whole[0]) == [("a", "f", "{}"), "".join(words)]
    assert read([bytes([byte]) for byte in body]) == whole
    for seed in range(30):
        cuts = [0, *sorted(random.Random(seed).sample(range(len(body)), 12)), len(body)]
        assert read([body[a:b] for a, b in pairwise(cuts)]) == whole


def test_no_mangling_of_a_stream_breaks_the_order_of_events():
    whole = 0
    for seed in range(1500):
        chance = random.Random(seed)
        kind, cases = chance.choice([(ResponseReader, RESPONSES), (ChatReader, CHAT)])
        (first, _), (second, _) = chance.sample(list(cases.values()), 2)
        mixed = chance.sample(first[:-1] + second[:-1], len(first) + len(second) - 2)
        try:
            read(sse(*(mangle(each, chance) for each in [*mixed, second[-1]])), kind)
            whole += 1
        except (ModelError, ReportedError):
            pass
    assert whole > 1000
