"""Show the model the part of a file that is most like some lines that it does not have."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from app_server.workspace.patch.matching import NOT_UTF8, Lines, plain

_SHOWN_LINES = 40
_SHOWN_WIDTH = 300


def excerpt(lines: Sequence[str]) -> str:
    return "\n".join(NOT_UTF8.sub("\ufffd", text[:_SHOWN_WIDTH]) for text in lines[:_SHOWN_LINES])


def nearest_lines(lines: Lines, quoted: Sequence[str], within: range, near: int) -> str:
    """Only lines `within` are shown. Of places that are equally alike, the closest to `near` is."""
    if not lines.texts:
        return "The file is empty."
    wanted = [plain(text) for text in quoted]
    order = sorted(within, key=lambda index: abs(index - near))
    start = max(_likeliest_start(lines.plain, wanted, order), within.start)
    first = max(start - 2, within.start)
    shown = lines.texts[first : min(start + len(quoted) + 2, within.stop)]
    return f"The nearest lines, from line {first + 1}, are:\n{excerpt(shown)}"


def _likeliest_start(lines: Sequence[str], wanted: list[str], order: list[int]) -> int:
    """Let each line that the file does have vote for where the hunk starts, the long ones most."""
    offsets = {text: offset for offset, text in enumerate(wanted) if text}
    votes: Counter[int] = Counter()
    for index in order:
        if lines[index] in offsets:
            votes[index - offsets[lines[index]]] += len(lines[index])
    if votes:
        return votes.most_common(1)[0][0]
    longest = max(wanted, key=len)
    # Comparing characters is slow, so words pick the few lines that are worth it.
    words = set(re.findall(r"\w+", longest))
    ranked = sorted(order, key=lambda at: -len(words.intersection(re.findall(r"\w+", lines[at]))))
    matcher = difflib.SequenceMatcher(b=longest[:_SHOWN_WIDTH])

    def likeness(index: int) -> float:
        matcher.set_seq1(lines[index][:_SHOWN_WIDTH])
        return matcher.ratio()

    return max(ranked[:50], key=likeness) - wanted.index(longest)
