"""Tell from indentation alone where a function, a class or another block of lines ends.

No language is parsed, so a doubt is settled by letting the block run on.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

_INDENT = re.compile(r"[^\S\f]*")
# A line like this can stand level with a block's first line and still be part of the block.
_CONTINUATION = re.compile(
    r"[)\]}]|[^\w/*]*$|(else|elif|except|finally|catch|where)\b|(public|protected|private)\s*:"
)
# So can a comment or a directive, at any level.
_ASIDE = re.compile(r"#|//|/\*|\*/|\*.*\*/$")
# These only begin like a comment: `#footer {` in CSS, or `#run() {` in JavaScript.
_NAME_WITH_HASH = re.compile(r"#(?!else\b|endif\b)\w[\w-]*(.*\{\s*(/[/*].*)?)?$")


def indent_of(line: str) -> str:
    indent = _INDENT.match(line)
    assert indent
    return indent[0]


def depth_of(line: str) -> int:
    return len(indent_of(line).expandtabs())


def first_filled(lines: Sequence[str], indexes: range) -> str:
    """The first line at these indexes that is not blank, or else an empty one."""
    return next((lines[index] for index in indexes if lines[index].strip()), "")


def opens_block(lines: Sequence[str], index: int) -> bool:
    below = first_filled(lines, range(index + 1, len(lines)))
    return depth_of(below) > depth_of(lines[index]) or below.strip() == "{"


def blocks_at(lines: Sequence[str], starts: Sequence[int]) -> list[range]:
    """From each of these lines to the next block that is not inside its own.

    A line that opens no block stands for all that is below it.
    """
    blocks = []
    ends: dict[int, int] = {}  # By depth, so that many starts do not each search the same lines.
    for start in starts:
        depth, end = depth_of(lines[start]), len(lines)
        if opens_block(lines, start):
            if ends.get(depth, 0) <= start:
                ends[depth] = _next_block(lines, start + 1, depth)
            end = ends[depth]
        blocks.append(range(start, end))
    return blocks


def overlapping(starts: Sequence[int], length: int, blocks: Sequence[range]) -> list[int]:
    """The starts from which `length` lines reach into one of the blocks, which are in order."""
    firsts = [block.start for block in blocks]
    reach = [0, *accumulate((block.stop for block in blocks), max)]
    return [start for start in starts if start < reach[bisect_left(firsts, start + length)]]


def _next_block(lines: Sequence[str], start: int, depth: int) -> int:
    for index in range(start, len(lines)):
        is_outside = depth_of(lines[index]) <= depth
        if is_outside and not _continues_block(lines, index) and opens_block(lines, index):
            return index
    return len(lines)


def _continues_block(lines: Sequence[str], index: int) -> bool:
    line = lines[index].strip()
    if not _ASIDE.match(line):
        return bool(_CONTINUATION.match(line))
    brace_below = "".join(lines[index + 1 : index + 2]).strip() == "{"
    return not _NAME_WITH_HASH.match(line + "{" * brace_below)
