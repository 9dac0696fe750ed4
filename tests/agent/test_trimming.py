"""Histories are written as words: u user, a assistant, r reasoning, cN call, oN output, x context.

A word with a `!` is large, and `_` is an assistant's message of one space.
"""

import pytest

from app_server.agent.history import Record
from app_server.agent.trimming import made_valid, shrunk
from app_server.model.items import Call, CallOutput, Reasoning, Text, message


def record(word):
    text = word + "." * (30_000 if "!" in word else 1000)
    match word[0]:
        case "c":
            return Record(item=Call(call_id=word[1], name="tool", arguments=text))
        case "o":
            return Record(item=CallOutput(call_id=word[1], content=[Text(text=text)]))
        case "r":
            return Record(item=Reasoning(summary=[text]))
        case "a":
            return Record(item=message("assistant", text))
        case "_":
            return Record(item=message("assistant", " "))
        case "x":
            return Record(item=message("user", text), topic="environment")
    return Record(item=message("user", text), topic="request", turn="t")


def words(records):
    def word(item):
        if isinstance(item, Call | Reasoning):
            return item.arguments if isinstance(item, Call) else item.summary[0]
        return item.content[0].text

    return " ".join(word(each.item).rstrip(".") for each in records)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("x u1 c1 o1 c2 o2 c3 o3 a1", "x u1 c3 o3 a1"),
        ("x u1 r c1 c2 o1 o2 r a1 u2 a2", "x u1 a1 u2 a2"),
        ("x u1 a1 u2 a2 u3", "x a2 u3"),
        ("x u1 c1 o1 a1 u2!", "x u1 c1 o1 a1"),
        ("x u1 c1 o1 c2 o2! a1", "x u1 c1 o1 a1"),
        ("x", ""),
    ],
)
def test_shrunk(given, kept):
    assert words(shrunk([record(word) for word in given.split()])) == kept


@pytest.mark.parametrize(
    ("given", "valid"),
    [
        ("u r c1 c2 o2 o1 r a", "u r c1 c2 o2 o1 r a"),
        ("u c1 u2", "u c1 aborted u2"),
        ("u o1 a", "u a"),
        ("c1 c1 o1 o1", "c1 o1"),
        ("u r u2 r", "u u2"),
        ("c1 r o1", "c1 o1"),
        ("u r _ u2", "u   u2"),
    ],
)
def test_made_valid(given, valid):
    assert words(made_valid([record(word) for word in given.split()])) == valid
