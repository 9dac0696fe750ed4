"""Give a hunk's new lines the file's white space, where the hunk misquoted it.

The quoted lines, set beside the file's, show how the patch's white space differs. New lines are
corrected in the same way. Where two corrections are equally likely there is no answer.
"""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from app_server.workspace.patch.blocks import depth_of, first_filled, indent_of
from app_server.workspace.patch.syntax import Run

_OPENERS = (":", "{", "(", "[")
_GAP = re.compile(r"(?<=\S)\s+(?=\S)")

# The indentation of one line: as the patch quotes it, and as the file has it.
_Pair = tuple[str, str]
# The indentation that new lines get, for each one that they are written with.
_Reading = dict[str, str]


def respaced(run: Run, quoted: list[str], texts: Sequence[str], start: int) -> list[str] | None:
    """The run's new lines as they belong in `texts`, where its hunk matched at `start`."""
    found = list(texts[start : start + len(quoted)])
    if found == quoted or not any(text.strip() for text in run.new):
        return run.new
    replaced = found[run.offset : run.offset + len(run.old)]
    new = _with_own_gaps(_without_padding(run.new, quoted, found), run.old, replaced)
    reading = _reading(run, quoted, texts, start)
    if new is None or reading is None:
        return None
    if all(written == own for written, own in reading.items()):
        return new
    return [
        reading[indent_of(text)] + text.removeprefix(indent_of(text)) if text.strip() else ""
        for text in new
    ]


def _without_padding(new: list[str], quoted: list[str], found: list[str]) -> list[str]:
    """Drop trailing space that every line of the patch has, and the file's do not all have."""
    tails = {text.removeprefix(text.rstrip()) for text in quoted + new if text.strip()}
    padding = tails.pop()
    if tails or all(line.endswith(padding) for line in found if line.strip()):
        return new
    return [text.removesuffix(padding) for text in new]


def _with_own_gaps(new: list[str], old: list[str], replaced: list[str]) -> list[str] | None:
    """Where a rewritten line repeats the misquoted gaps between words, put the file's back."""
    new = list(new)
    for offset, (text, line) in enumerate(zip(old, replaced, strict=True)):
        written, own = _GAP.findall(text), _GAP.findall(line)
        if written == own or len(written) != len(own):
            continue
        if len(new) == len(old) and _GAP.findall(new[offset]) == written:
            pieces = zip(_GAP.split(new[offset]), [*own, ""], strict=True)
            new[offset] = "".join(word + gap for word, gap in pieces)
        elif ("\t" in "".join(own)) != any("\t" in gap for at in new for gap in _GAP.findall(at)):
            return None  # A tab between words often separates fields.
    return new


def _reading(run: Run, quoted: list[str], texts: Sequence[str], start: int) -> _Reading | None:
    pairs = {
        offset: (indent_of(text), indent_of(texts[start + offset]))
        for offset, text in enumerate(quoted)
        if text.strip()
    }
    indents = [indent_of(text) for text in run.new if text.strip()]
    as_written = {indent: indent for indent in indents}
    everywhere = list(pairs.values())
    if all(written == own for written, own in everywhere):
        return as_written
    replaced = [pair for at, pair in pairs.items() if 0 <= at - run.offset < len(run.old)]
    above = [pair for at, pair in pairs.items() if at < run.offset]
    below = [pair for at, pair in pairs.items() if at >= run.offset]
    nearby = replaced or above[-1:] + below[:1]
    if _is_only_context_wrong(indents, everywhere, replaced, texts):
        return as_written
    if _has_lost_indentation(run, everywhere, replaced):
        return None
    # The whole hunk is the better witness, unless it contradicts itself.
    translated = _translate(indents, everywhere if _is_orderly(everywhere) else nearby, texts)
    readings = [each for each in (translated, as_written) if each]
    first = indents[0]
    if not translated and _is_orderly(everywhere) and _is_in_patch_style(indents, everywhere):
        return None
    if level := {own for written, own in replaced[:1] or nearby if written == first}:
        # The new lines start level with a quoted line, so they do in the file too.
        misquoted = {written for written, _ in everywhere} - {own for _, own in everywhere}
        readings = [
            reading
            for reading in readings
            if {reading[first]} == level and all(reading.get(each) != each for each in misquoted)
        ]
        return readings[0] if readings else None
    # Either the new lines share the fault of the quoted ones, or they alone are right.
    readings = [each for each in readings if _can_start(each[first], texts, start + run.offset)]
    return readings[0] if readings and readings[0] == readings[-1] else None


def _is_only_context_wrong(
    indents: list[str], everywhere: list[_Pair], replaced: list[_Pair], texts: Sequence[str]
) -> bool:
    if any(written != own for written, own in replaced):
        return False
    # A shift or a change of scale would have shown in a removed line that is indented.
    if any(own for _, own in replaced):
        return True
    if not _lacks_only_marks(everywhere):
        return False
    step = len(_unit_of(texts))
    return bool(replaced) or (step > 1 and all(len(indent) % step == 0 for indent in indents))


def _has_lost_indentation(run: Run, everywhere: list[_Pair], replaced: list[_Pair]) -> bool:
    """Say whether the patch has no indentation at all, though its new lines may need some."""
    new = [text for text in run.new if text.strip()]
    if any(written for written, _ in everywhere) or any(map(indent_of, new)):
        return False
    if any(text.rstrip().endswith(_OPENERS) for text in new[:-1]):
        return True
    if len({own for _, own in everywhere}) == 1:
        return False
    levels = {own for _, own in replaced}
    return levels != {""} and (len(levels) != 1 or len(new) != len(replaced))


def _lacks_only_marks(pairs: list[_Pair]) -> bool:
    """A context line that is written without its mark comes out one space short."""
    return all(own in (written, f" {written}") for written, own in pairs)


def _is_in_patch_style(indents: list[str], pairs: list[_Pair]) -> bool:
    """Say whether new lines may share a fault that runs through the quoted ones.

    They do not if they use the file's tabs where the quotes have spaces, or the reverse.
    """
    if _lacks_only_marks(pairs):
        return False
    new, quoted = set("".join(indents)), set("".join(written for written, _ in pairs))
    is_like_file = set(indents) <= {own for _, own in pairs}
    return not (is_like_file and new and new.isdisjoint(quoted))


def _is_orderly(pairs: Sequence[_Pair]) -> bool:
    """Say whether lines are level or deeper in the patch just where they are so in the file."""
    depths = sorted((depth_of(written), depth_of(own)) for written, own in set(pairs))
    return all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(depths))


def _translate(indents: list[str], pairs: list[_Pair], texts: Sequence[str]) -> _Reading | None:
    if all(written == own for written, own in pairs):
        return {indent: indent for indent in indents}
    if not _is_orderly(pairs):
        return None
    known = dict(pairs)
    if known.keys() >= set(indents):
        return {indent: known[indent] for indent in indents}
    return _extrapolate(indents, known, texts)


def _extrapolate(indents: list[str], known: _Reading, texts: Sequence[str]) -> _Reading | None:
    """Work out levels that no quoted line has, if the patch is evenly shifted or scaled."""
    unit = _unit_of(texts)
    written_with = set("".join([*known, *indents]))
    if not unit or len(written_with) != 1 or len(set("".join([*known.values(), unit]))) != 1:
        return None
    points = sorted((len(written), len(own)) for written, own in known.items())
    widths = sorted({len(indent) for indent in [*known, *indents]})
    steps = {b - a for a, b in pairwise(widths)}
    (x, y), (last_x, last_y) = points[0], points[-1]
    same_character = written_with == {unit[0]}
    if len(points) > 1:
        scale = Fraction(last_y - y, last_x - x)
    else:
        # One level shows no scale, so the patch's smallest step must be one of the file's.
        scale = Fraction(len(unit), min(steps))
        if x * scale != y and not (scale == 1 if same_character else min(steps) in (1, 2, 4)):
            return None
    if any(y + (written - x) * scale != own for written, own in points):
        return None
    # Text that is lined up under a bracket can be shifted, but not scaled.
    if (scale != 1 or not same_character) and any(step * scale != len(unit) for step in steps):
        return None
    result = {indent: y + (len(indent) - x) * scale for indent in indents}
    if min(result.values()) < 0:
        return None
    return {indent: unit[0] * int(width) for indent, width in result.items()}


def _unit_of(texts: Sequence[str]) -> str:
    """What the file most often adds to go one level deeper."""
    indents = [indent_of(text) for text in texts if text.strip()]
    steps = Counter(b.removeprefix(a) for a, b in pairwise(indents) if b != a and b.startswith(a))
    return min(steps, key=lambda step: (-steps[step], len(step)), default="")


def _can_start(indent: str, texts: Sequence[str], index: int) -> bool:
    """Say whether a line with this indentation could come at `index`, after the lines above."""
    above = first_filled(texts, range(index - 1, -1, -1))
    below = first_filled(texts, range(index, len(texts)))
    if depth_of(below) > depth_of(above):
        return indent == indent_of(below)
    if depth_of(indent) > depth_of(above):
        return above.rstrip().endswith(_OPENERS)
    return not indent or any(indent_of(text) == indent for text in texts if text.strip())
