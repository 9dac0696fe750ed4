"""Names, schemas, results and news, as pure functions."""

import random
import re

import pytest

from app_server.mcp import catalogue
from app_server.mcp.catalogue import Listing
from app_server.mcp.results import result_parts
from app_server.model.declarations import function_spec, legal_name
from app_server.model.dialects import Dialect
from app_server.model.items import Image, Text, message
from app_server.secrets.masks import Masks
from app_server.tools.outputs import fit


@pytest.mark.parametrize(
    ("server", "tool", "pattern"),
    [
        ("docs", "get-page", "mcp__docs__get-page"),
        ("docs", "a__b", "mcp__docs__a__b"),
        ("docs", "a.b", "mcp__docs__a_b_#"),
        ("my docs", "read", "mcp__my_docs__read_#"),
        ("a__b", "c", "mcp__a__b__c_#"),
        ("s" * 80, "read", f"mcp__{'s' * 44}__read_#"),
        ("docs", "x" * 80, f"mcp__docs__{'x' * 44}_#"),
    ],
)
def test_names(server, tool, pattern):
    assert re.fullmatch(pattern.replace("#", "[0-9a-f]{8}"), legal_name("mcp", server, tool))


def test_any_names_become_legal_distinct_and_traceable():
    rng = random.Random(6)
    pieces = ["a", "b", "_", "__", ".", "-", "é", " ", "x" * 9, "y" * 40]

    def word():
        return "".join(rng.choices(pieces, k=rng.randint(1, 4)))

    pairs = {(word(), word()) for _ in range(5000)}
    names = {legal_name("mcp", *pair): pair for pair in pairs}
    assert len(names) == len(pairs)
    for name, (server, _) in names.items():
        assert re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name)
        assert catalogue.may_belong(name, server)


def test_a_schema_gains_only_what_providers_insist_on():
    data = {"type": "array"}  # As a default it is data, not a schema.
    given = {"properties": {"a": {"anyOf": [{"type": ["array", "null"]}], "default": data}}}
    mended = {"anyOf": [{"type": ["array", "null"], "items": {}}], "default": {"type": "array"}}
    assert function_spec("t", "", given).parameters == {
        "type": "object",
        "properties": {"a": mended},
    }
    assert function_spec("t", "", None).parameters == {"type": "object", "properties": {}}


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (['{"a": 1}'], {"a": 1}, '{"a": 1}'),
        (["42"], {"result": 42}, "42"),
        (["hi"], {"result": "hi"}, "hi"),
        (["One match."], {"a": "é"}, 'One match.\n{"a": "é"}'),
        ([], None, "(no output)"),
    ],
)
def test_a_structured_result_is_shown_once(texts, structured, shown):
    content = [{"type": "text", "text": text} for text in texts]
    parts = result_parts({"content": content, "structuredContent": structured})
    assert fit(parts, Dialect(), Masks()) == [Text(text=shown)]


def test_a_model_without_eyes_is_told_of_an_image():
    parts = [Text(text="Look:"), Image(url="data:image/png;base64,")]
    assert fit(parts, Dialect(images=False), Masks()) == [
        Text(text="Look:\n[1 image(s) cannot be shown to you.]")
    ]


def test_news_leaves_the_model_up_to_date_and_is_never_repeated():
    rng = random.Random(29)

    def listing(server):
        names = rng.sample("abcdefgh", rng.randint(0, 6))
        tools = [{"name": name, "description": rng.choice(["old", "</new>"])} for name in names]
        return Listing(server, [catalogue.entry(server, tool) for tool in tools], rng.choice("xy"))

    for _ in range(100):
        budget = rng.choice([0, 400, 900, 100_000])
        fixed, transcript = catalogue.offered([listing("s"), listing("t")], budget), []
        for _ in range(4):
            listings = [listing("s"), listing("t")]
            seen = catalogue.known(fixed, transcript)
            if news := catalogue.news(listings, seen, budget, complete=True):
                transcript.append(message("developer", news))
            seen = catalogue.known(fixed, transcript)
            assert catalogue.news(listings, seen, budget, complete=True) is None
            present = {entry.spec.name: entry for each in listings for entry in each.entries}
            for name, entry in present.items():
                summed_up = seen.get(f"summary of {entry.server}", {}).get("names", [])
                assert seen.get(name) == entry.record or name in summed_up
            assert {name for name in seen if "parameters" in seen[name]} <= set(present)
