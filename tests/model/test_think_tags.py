"""An answer's opening `<think>` block is reasoning, on every wire and however it is cut."""

import random
from itertools import pairwise

import pytest

from app_server.model.events import Delta
from app_server.model.wires.anthropic_reader import AnthropicReader
from app_server.model.wires.chat_reader import ChatReader
from app_server.model.wires.responses_reader import ResponseReader
from protocol.conformance.replies import say
from tests.model.streams import chat_says, chunk, items, read, sse

STREAMS = {
    ChatReader: (lambda text: chunk(content=text), chunk("stop")),
    ResponseReader: (
        lambda text: {"type": "response.output_text.delta", "delta": text},
        {"type": "response.completed"},
    ),
    AnthropicReader: (
        lambda text: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}},
        {"type": "message_stop"},
    ),
}


@pytest.mark.parametrize("reader", STREAMS)
@pytest.mark.parametrize(
    ("text", "thought", "answer"),
    [
        ("<think>Hm</think>\n\nHi", "Hm", "Hi"),
        ("\n<think>a < b </thin</think>c </think>", "a < b </thin", "c </think>"),
        ("<think>Never closed</thi", "Never closed</thi", None),
        ("<think>Hm</think>\n", "Hm", None),
        ("Write <think>x</think> there", None, "Write <think>x</think> there"),
        ("<thinker> is a tag", None, "<thinker> is a tag"),
        (" <thi", None, " <thi"),
    ],
)
def test_any_cutting_gives_the_same_items(reader, text, thought, answer):
    delta, ending = STREAMS[reader]
    expected = [{"summary": [], "content": [thought], "sealed": None}] if thought else []
    for seed in range(12):
        chance = random.Random(seed)
        cuts = sorted(chance.sample(range(1, len(text)), chance.randrange(len(text))))
        pieces = [text[a:b] for a, b in pairwise([0, *cuts, len(text)])]
        events, _ = read(sse(*map(delta, pieces), ending), reader)
        assert items(events) == expected + ([answer] if answer else [])
        for kind, whole in (("reasoning", thought), ("text", answer)):
            shown = [x.text for x in events if isinstance(x, Delta) and x.kind == kind]
            assert "".join(shown) == (whole or "")


def test_the_thought_is_shown_as_reasoning_and_goes_back_in_its_tags(rig, model):
    rig.configure_provider(wire_api="chat")
    model.always(chat_says("<think>Hm</think>\n\nHi"), "/chat/completions")
    turn = rig.thread(model="small").run()
    assert (turn.item("reasoning")["content"], turn.text) == (["Hm"], "Hi")
    turn.thread.run()
    said = model.requests_to("/chat/completions")[-1].body["messages"][2]
    assert said == {"role": "assistant", "content": "<think>Hm</think>\n\nHi"}


def test_a_model_that_never_thinks_in_tags_may_write_them(rig, model):
    model.script(say("<think>Hm</think>"))
    assert rig.thread(model="gpt-5.5").run().text == "<think>Hm</think>"
