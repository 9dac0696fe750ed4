"""Expectations about errors, prompts and stored turns that several areas share."""

import json
from collections.abc import Sequence
from itertools import pairwise

from .exchange import ModelRequest
from .expect import Json, expect, expect_equal, expect_in, show

UNKNOWN_ID = "01900000-0000-7000-8000-000000000000"


def expect_refusal(error: Json, fragment: str) -> None:
    """The error that clients recognise by its text, with the code -32600."""
    expect_in(fragment, error["message"])
    expect_equal(error["code"], -32600)


def expect_prefixes(requests: Sequence[ModelRequest]) -> None:
    """Each request repeats the one before it exactly, down to the order of members, and adds."""
    expect(len(requests) > 1, "at least two model requests", len(requests))
    for number, (before, after) in enumerate(pairwise(requests), 2):
        for name in ("model", "instructions", "tools"):
            old, new = before.body.get(name), after.body.get(name)
            same = json.dumps(old) == json.dumps(new)
            expect(same, f"request {number} to keep `{name}` as {show(old)}", new)
        grown = len(after.input) >= len(before.input)
        expect(grown, f"request {number} to keep {len(before.input)} items", after.input)
        for position, (old, new) in enumerate(zip(before.input, after.input, strict=False)):
            same = json.dumps(old) == json.dumps(new)
            expect(same, f"request {number} to keep input[{position}] as {show(old)}", new)


def appended(requests: Sequence[ModelRequest]) -> ModelRequest:
    """The last request, with only the input that it added to the one before."""
    before, after = requests[-2:]
    body = json.dumps({"input": after.input[len(before.input) :]})
    return ModelRequest(after.method, after.target, after.headers, body.encode(), after.client_port)


def words(item: Json) -> str:
    """What a message says. Any other item is named by its type."""
    if item["type"] == "userMessage":
        return "".join(part.get("text", "") for part in item["content"])
    return str(item["text"] if item["type"] == "agentMessage" else item["type"])


def dialogue(turns: Sequence[Json]) -> list[list[str]]:
    return [[words(item) for item in turn["items"]] for turn in turns]
