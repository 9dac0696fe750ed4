"""Compare and merge files line by line, with no I/O.

A line includes its line end, and only LF ends one. Time stays near linear in a file's size.
"""

import difflib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import pairwise
from typing import NamedTuple

from app_server.workspace.encodings import encoding_of

_CONTEXT = 3
_BLOCK = 4096
_GONE = -1
# difflib can take cubic time, so it gets only regions with at most this many pairs of lines.
_SMALL_REGION = 40_000


class Region(NamedTuple):
    """The old lines `start:end` became the new lines `new_start:new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def split_lines(data: bytes) -> list[bytes]:
    return BytesIO(data).readlines()


def changed_regions(old: list[bytes], new: list[bytes]) -> list[Region]:
    """List the regions that differ, in order."""
    changed = []
    pending = [Region(0, len(old), 0, len(new))]
    while pending:
        start, end, new_start, new_end = pending.pop()
        while start < end and new_start < new_end and old[start] == new[new_start]:
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        left, right = old[start:end], new[new_start:new_end]
        if not left and not right:
            continue
        if len(left) * len(right) <= _SMALL_REGION:
            opcodes = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
            changed += [
                Region(start + a, start + b, new_start + c, new_start + d)
                for tag, a, b, c, d in opcodes
                if tag != "equal"
            ]
        elif landmarks := _landmarks(left, right):
            points = [(-1, -1), *landmarks, (len(left), len(right))]
            pending += [
                Region(start + a + 1, start + b, new_start + c + 1, new_start + d)
                for (a, c), (b, d) in pairwise(points)
                if b - a > 1 or d - c > 1
            ]
        else:
            changed.append(Region(start, end, new_start, new_end))
    return sorted(changed)


def _landmarks(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Find the longest run, in order, of lines that each side has once, as patience diff does."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if new_counts[line] == 1}
    pairs = {
        places[line]: index
        for index, line in enumerate(old)
        if old_counts[line] == 1 and line in places
    }
    tails: list[int] = []
    previous: dict[int, int] = {}
    for place in pairs:
        length = bisect_left(tails, place)
        previous[place] = tails[length - 1] if length else -1
        tails[length : length + 1] = [place]
    run = []
    place = tails[-1] if tails else -1
    while place >= 0:
        run.append((pairs[place], place))
        place = previous[place]
    return run[::-1]


def unified_hunks(before: bytes, after: bytes) -> str:
    """Render a unified diff without its file header."""
    start, end = _shared_ends(before, after)
    old, new = (split_lines(side[start : len(side) - end]) for side in (before, after))
    above = before.count(b"\n", 0, start)
    out: list[bytes] = []
    for group in _near_each_other(changed_regions(old, new)):
        lead = min(group[0].start, _CONTEXT)
        trail = min(len(old) - group[-1].end, _CONTEXT)
        old_range = _range(above + group[0].start - lead, above + group[-1].end + trail)
        new_range = _range(above + group[0].new_start - lead, above + group[-1].new_end + trail)
        out.append(f"@@ -{old_range} +{new_range} @@\n".encode())
        position = group[0].start - lead
        for region in group:
            out += _marked(b" ", old[position : region.start])
            out += _marked(b"-", old[region.start : region.end])
            out += _marked(b"+", new[region.new_start : region.new_end])
            position = region.end
        out += _marked(b" ", old[position : position + trail])
    diff = b"".join(out)
    return diff.decode(encoding_of(diff) or "utf-8", "replace")


def _shared_ends(before: bytes, after: bytes) -> tuple[int, int]:
    """How many bytes at the start and at the end are whole lines that a diff would not show."""
    shortest, start, end = min(len(before), len(after)), 0, 0
    while start + _BLOCK <= shortest and before.startswith(after[start : start + _BLOCK], start):
        start += _BLOCK
    while start + end + _BLOCK <= shortest and before.endswith(
        after[len(after) - end - _BLOCK : len(after) - end], 0, len(before) - end
    ):
        end += _BLOCK
    for _ in range(_CONTEXT + 1):
        start = before.rfind(b"\n", 0, max(start - 1, 0)) + 1
        end = len(before) - (before.find(b"\n", len(before) - end) + 1 or len(before))
    return start, end


def _near_each_other(regions: list[Region]) -> list[list[Region]]:
    groups: list[list[Region]] = []
    for region in regions:
        if groups and region.start - groups[-1][-1].end <= 2 * _CONTEXT:
            groups[-1].append(region)
        else:
            groups.append([region])
    return groups


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Make both sides' changes to `base`, or give None if they overlap or touch.

    Among blank or repeated lines, one change can be read as being in several places. If the two
    sides were only compared with the base, a change that both have could be made twice. So a line
    counts as unchanged only where comparing the sides with each other says so too.
    """
    if b"\0" in base or b"\0" in ours or b"\0" in theirs:
        return None
    old, left, right = map(split_lines, (base, ours, theirs))
    across = _places(left, right)
    merged: list[bytes] = []
    start = left_start = right_start = 0
    ends = zip(_places(old, left), _places(old, right), strict=True)
    for end, (left_end, right_end) in enumerate(ends):
        if _GONE in (left_end, right_end) or across[left_end] != right_end:
            continue
        was, one, other = old[start:end], left[left_start:left_end], right[right_start:right_end]
        if one != was and other not in (was, one):
            return None
        merged += other if one == was else one
        merged += old[end : end + 1]
        start, left_start, right_start = end + 1, left_end + 1, right_end + 1
    return b"".join(merged)


def _places(old: list[bytes], new: list[bytes]) -> Sequence[int]:
    """Where each old line is among the new ones, and lastly where their end is."""
    places, position = array("q"), 0
    for start, end, new_start, new_end in changed_regions(old, new):
        places.extend(range(position, new_start))
        places.extend([_GONE] * (end - start))
        position = new_end
    places.extend(range(position, len(new) + 1))
    return places


def lines_apart(one: bytes, other: bytes) -> int:
    """How many lines a diff of the two would mark."""
    regions = changed_regions(split_lines(one), split_lines(other))
    return sum(x.end - x.start + x.new_end - x.new_start for x in regions)
