import random

import pytest

from app_server.config.keys import join_key, line_of, merge, parse_override, split_key


@pytest.mark.parametrize(
    ("flag", "table"),
    [
        ('model="m"', {"model": "m"}),
        ("model=gpt-5.5", {"model": "gpt-5.5"}),
        (" model = two words ", {"model": "two words"}),
        ("a.b=true", {"a": {"b": True}}),
        ("a=[1, 'x']", {"a": [1, "x"]}),
        ("a={b=1}", {"a": {"b": 1}}),
        ("url=http://h/v1?a=b#c", {"url": "http://h/v1?a=b#c"}),
        (
            'projects."/a.b=c".trust_level=trusted',
            {"projects": {"/a.b=c": {"trust_level": "trusted"}}},
        ),
        ("mcp_servers.my server.command=x", {"mcp_servers": {"my server": {"command": "x"}}}),
        (r'path="C:\Users"', {"path": r"C:\Users"}),
        ("a=", {"a": ""}),
        ("a=1\nb=2", {"a": "1\nb=2"}),
    ],
)
def test_override(flag, table):
    assert parse_override(flag) == table


@pytest.mark.parametrize("flag", ["", "model", "=1", "a..b=1", 'a."b=1', "a.=1"])
def test_malformed_override(flag):
    with pytest.raises(ValueError, match="key=value"):
        parse_override(flag)


def test_any_key_survives_joining_and_splitting():
    chance = random.Random(1)
    for _ in range(500):
        parts = [
            "".join(chance.choices("ab.\"'\\= é/\n😀", k=chance.randrange(5)))
            for _ in range(chance.randint(1, 4))
        ]
        assert split_key(join_key(parts)) == parts


def test_merge_joins_tables_replaces_lists_and_skips_nulls():
    lower = {"t": {"a": 1, "b": [1]}, "x": 1}
    assert merge(lower, {"t": {"b": [2], "c": None}, "x": None}) == {
        "t": {"a": 1, "b": [2]},
        "x": 1,
    }
    assert lower == {"t": {"a": 1, "b": [1]}, "x": 1}


@pytest.mark.parametrize(
    ("key", "line"),
    [
        ("url", 2),
        ("s.one.url", 4),
        ('s."t.wo".url', 6),
        ("s.one.absent", 3),
        ("i.x", 1),
        ("no", None),
    ],
)
def test_line_of(key, line):
    text = 'i = {x = 1}\nurl = 1\n[s.one] # c\nurl = 2\n[s]\n"t.wo".url = 3\n'
    assert line_of(text, split_key(key)) == line
