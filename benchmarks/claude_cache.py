"""How much of a long thread's input Anthropic would read from its cache.

Treadle's real requests go to a scripted model, which applies the rules that Anthropic documents.
This shows that the marks are well placed. It is not a measurement of the service.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import count

from benchmarks.measuring import TREADLE, bench_rig, print_table
from protocol.conformance.exchange import ModelRequest, new_id
from protocol.conformance.expect import Json, expect
from protocol.conformance.replies import Reply, raw
from protocol.conformance.rig import Rig

REQUESTS, REQUESTS_IN_A_TURN = 40, 8
BYTES_PER_TOKEN = 4
MOST_MARKS, LOOK_BACK = 4, 20
SHORTEST_PREFIX = 4096  # In tokens. It depends on the model, and this is the highest.
READ_PRICE, WRITE_PRICE = 0.1, 1.25  # As shares of the price of input.


class PromptCache:
    """A prefix is stored only where a mark ends it, and found only near a mark. None expires."""

    def __init__(self) -> None:
        self._stored: set[str] = set()

    def usage(self, body: Json) -> Json:
        prefixes = list(_prefixes(body))
        marks = [place for place, (_, _, marked) in enumerate(prefixes) if marked]
        expect(len(marks) <= MOST_MARKS, f"at most {MOST_MARKS} marks", len(marks))
        marks = [place for place in marks if prefixes[place][1] >= SHORTEST_PREFIX]
        near = (x for mark in marks for x in prefixes[max(0, mark - LOOK_BACK + 1) : mark + 1])
        read = max((tokens for digest, tokens, _ in near if digest in self._stored), default=0)
        self._stored.update(prefixes[mark][0] for mark in marks)
        written = prefixes[marks[-1]][1] - read if marks else 0
        return {
            "input_tokens": prefixes[-1][1] - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }


def _prefixes(body: Json) -> Iterator[tuple[str, int, bool]]:
    """After each block: a digest of all so far, its tokens, and whether the block is marked."""
    # A change to one of these voids the messages, but not the tools or the system prompt.
    settings = [body.get(name) for name in ("thinking", "output_config", "tool_choice")]
    blocks = [(body["model"], x) for x in (*body.get("tools", ()), *body.get("system", ()))]
    blocks += [([x["role"], settings], block) for x in body["messages"] for block in x["content"]]
    digest, size = hashlib.sha256(), 0
    for place, block in blocks:
        text = json.dumps({name: it for name, it in block.items() if name != "cache_control"})
        digest.update(json.dumps([place, text]).encode())
        size += len(text)
        yield digest.hexdigest(), size // BYTES_PER_TOKEN, "cache_control" in block


def message_events(blocks: Sequence[Json], usage: Json, stop_reason: str = "") -> list[Json]:
    """A whole message, as the Messages API streams it."""
    opening = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "claude"}
    opening_usage = usage | {"output_tokens": 1}
    events: list[Json] = [
        {"type": "message_start", "message": opening | {"content": [], "usage": opening_usage}}
    ]
    for index, block in enumerate(blocks):
        deltas = [
            {"type": f"{name}_delta", name: block[name]}
            for name in ("text", "thinking", "signature")
            if name in block
        ]
        empty = block | {name: "" for name in ("text", "thinking", "signature") if name in block}
        if "input" in block:
            empty["input"], text = {}, json.dumps(block["input"])
            deltas += [
                {"type": "input_json_delta", "partial_json": x} for x in (text[:5], text[5:])
            ]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": x} for x in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usual = "tool_use" if any("input" in block for block in blocks) else "end_turn"
    ending = {"delta": {"stop_reason": stop_reason or usual}, "usage": {"output_tokens": 50}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


def named_events(events: Sequence[Json]) -> bytes:
    return "".join(f"event: {x['type']}\ndata: {json.dumps(x)}\n\n" for x in events).encode()


def long_thread(rig: Rig, *, marks: bool = True) -> Json:
    """The thread's token counts, as Treadle reports them.

    Five turns read source files. One round in each has twelve calls, which is more blocks than a
    mark looks back. The server is restarted after the third, and the fourth changes the sandbox.
    """
    cache, numbers = PromptCache(), count(1)

    def answer(request: ModelRequest) -> Reply:
        number = next(numbers)
        step = number % REQUESTS_IN_A_TURN
        blocks: list[Json] = [
            {"type": "thinking", "thinking": "What next? " * 40, "signature": new_id("sig")},
            {"type": "text", "text": "I will read on." if step else "That is all of it."},
        ]
        for _ in range({0: 0, 4: 12}.get(step, 1)):
            command = {"command": f"head -n {20 if step == 4 else 100} source.py"}
            blocks.append(
                {"type": "tool_use", "id": new_id("toolu"), "name": "shell", "input": command}
            )
        return raw(named_events(message_events(blocks, cache.usage(request.body))))

    rig.write("source.py", "".join(f"value_{n} = compute({n}, 'argument')\n" for n in range(100)))
    rig.configure(model="claude-sonnet-5-6")
    rig.configure_provider(wire_api="anthropic", dialect={"cache_marks": marks})
    rig.model.always(answer, "/messages")
    thread = rig.thread()
    for number in range(REQUESTS // REQUESTS_IN_A_TURN):
        if number == 3:
            rig.restart()
            thread = rig.resume(thread, sandbox="workspace-write")
        turn = thread.run(f"Study part {number} of the source.")
    made = len(rig.model.requests_to("/messages"))
    expect(made == REQUESTS, f"{REQUESTS} requests", made)
    total: Json = turn.sent("thread/tokenUsage/updated")[-1]["tokenUsage"]["total"]
    return total


def main(arguments: Sequence[str]) -> None:
    rows = []
    for label, marks in (("with marks", True), ("`cache_marks = false`", False)):
        with bench_rig(TREADLE) as rig:
            total = long_thread(rig, marks=marks)
        inputs, read = total["inputTokens"], total["cachedInputTokens"]
        written = total["cacheWriteInputTokens"]
        billed = inputs - read - written + read * READ_PRICE + written * WRITE_PRICE
        rows.append([label, f"{inputs:,}", f"{read / inputs:.1%}", f"{billed / inputs:.1%}"])
    print_table([f"{REQUESTS} requests", "input tokens", "read from cache", "of full price"], rows)
