import json
import random

import pytest

from app_server.framing import (
    MAX_DEPTH,
    BadLineError,
    LineSplitter,
    Oversized,
    decode,
    encode,
    to_json,
)

AWKWARD = 'a"\\{}[]:,\r\n\t\x00\x0b\x0c\x1c\x85\u2028\u2029é😀 '


def nested(depth):
    return b'{"id":7,"params":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (b'{"a":1}\r', {"a": 1}),
        (b'\xef\xbb\xbf{"a":1}', {"a": 1}),
        (b'"caf\xe9"', "caf\ufffd"),
        (rb'{"\ud83d":"x\uDE00y"}', {"\ufffd": "x\ufffdy"}),
        (rb'"\ud83d\ude00 \ud83d"', "😀 \ufffd"),
        (rb'"\\ud83d"', "\\ud83d"),
        (nested(MAX_DEPTH), json.loads(nested(MAX_DEPTH))),
    ],
)
def test_decode(line, value):
    assert decode(line) == value


@pytest.mark.parametrize(
    ("line", "code", "request_id"),
    [
        (b'{"id":1,', -32700, None),
        (b'{"a":NaN}', -32700, None),
        (b"1" * 5000, -32700, None),
        (nested(MAX_DEPTH + 1), -32600, 7),
        (nested(100_000), -32600, 7),
        (Oversized(b'{"jsonrpc":"2.0", "id": "a b", "method'), -32600, "a b"),
        (Oversized(b'{"params":{"id":3,'), -32600, None),
    ],
    ids=range(7),
)
def test_refusals(line, code, request_id):
    with pytest.raises(BadLineError) as raised:
        decode(line)
    assert (raised.value.code, raised.value.id) == (code, request_id)


@pytest.mark.parametrize("seed", range(20))
def test_any_chunking_gives_the_same_lines(seed):
    chance = random.Random(seed)
    lines = [bytes(chance.choices(b"ab \r\xff", k=chance.randrange(30))) for _ in range(50)]
    data = b"\n".join(lines) + b"\n"
    cuts = sorted(chance.choices(range(len(data)), k=40))
    splitter = LineSplitter(limit=20)

    found = []
    for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
        found += splitter.feed(data[start:end])

    kept = [line for line in lines if len(line) > 20 or line.strip()]
    assert found == [Oversized(line[:20]) if len(line) > 20 else line for line in kept]


@pytest.mark.parametrize("seed", range(20))
def test_what_is_sent_is_one_line_to_any_reader(seed):
    text = "".join(random.Random(seed).choices(AWKWARD, k=60))
    line = encode(b'"text":' + to_json(text), versioned=False)

    assert len(line.decode().splitlines()) == 1
    assert decode(line) == {"text": text}


@pytest.mark.parametrize("seed", range(20))
def test_a_mangled_line_is_refused_or_can_be_sent_on(seed):
    chance = random.Random(seed)
    for _ in range(200):
        line = bytearray(rb'{"id":1,"params":{"input":[{"text":"\ud83d\ude00\u00e9\n"}],"n":1e3}}')
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(line))
            line[at : at + chance.randrange(7)] = chance.choice([b"", b'"', b"\\", b"[", b"\xff"])
        try:
            value = decode(bytes(line))
        except BadLineError:
            continue
        assert json.loads(json.dumps(value, ensure_ascii=False).encode()) == value
