"""Bounded output keeps its two ends and names the lines between, whatever the chunks."""

import random
import re

import pytest

from app_server.excerpts import Capture, excerpt, shorten

NOTE = re.compile(r"\[\.\.\. (part of )?lines? (\d+)-?(\d*) of (\d+) left out; (\d+) bytes.*\]\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nb\nc\nd\n", "a\nb\nc\nd\n"),
        ("a\nbb\ncc\ndd\ne\n", "a\n[... lines 2-4 of 5 left out; 13 bytes in all. ...]\ne\n"),
        ("one\ntwo\nsix", "one\n[... line 2 of 3 left out; 11 bytes in all. ...]\nsix"),
        ("0123456789", "0123\n[... part of line 1 of 1 left out; 10 bytes in all. ...]\n6789"),
        ("a\nbcd€€efg\n", "a\nbc\n[... part of line 2 of 2 left out; 15 bytes in all. ...]\nefg\n"),
    ],
)
def test_only_a_line_that_is_longer_than_the_room_is_split(text, expected):
    assert shorten(text, 8) == expected


def test_the_note_names_exactly_the_lines_that_are_not_shown_whole():
    generator = random.Random(1)
    for _ in range(3000):
        chunks = [
            "".join(generator.choices("ab\n\né€😀", k=generator.randint(0, 12)))
            for _ in range(generator.randint(0, 9))
        ]
        head_bytes, tail_bytes, limit = (generator.randint(4, 80) for _ in range(3))
        capture, whole = Capture(head_bytes, tail_bytes), "".join(chunks)
        for chunk in chunks:
            capture.add(chunk, len(chunk.encode()))
        shown, size = excerpt(capture.kept(), limit), len(whole.encode())
        if not (note := NOTE.search(shown)):
            assert (shown, size <= limit) == (whole, True)
            continue
        head, tail = shown[: note.start()], shown[note.end() :]
        lines, first, last = whole.splitlines(True), int(note[2]), int(note[3] or note[2])
        before, after = "".join(lines[: first - 1]), "".join(lines[last:])
        assert (int(note[4]), int(note[5])) == (len(lines), size)
        assert len((head + tail).encode()) <= limit + 1
        if note[1]:
            assert head.startswith(before)
            assert tail.endswith(after)
            assert lines[first - 1].startswith(head.removeprefix(before).removesuffix("\n"))
            assert lines[last - 1].endswith(tail.removesuffix(after))
        else:
            assert (head, tail) == (before, after)
