"""Decide where each hunk of a file goes, or refuse it.

A hunk's hints of place (its anchors, its line number, the hunk before it) narrow the search before
the closeness of a match counts. Otherwise one stray space would send it to another function.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from app_server.workspace.patch.blocks import (
    blocks_at,
    depth_of,
    first_filled,
    indent_of,
    opens_block,
    overlapping,
)
from app_server.workspace.patch.matching import Lines, plain
from app_server.workspace.patch.nearest import excerpt, nearest_lines
from app_server.workspace.patch.syntax import Hunk, PatchError

_LISTED_PLACES = 5


class _Choice(NamedTuple):
    """Where a hunk went, and what the model should know of that."""

    hunk_number: int
    start: int
    others: Sequence[int] = ()
    remark: str = ""


class Placer:
    """Places hunks in their order, all against the file's original lines."""

    def __init__(self, lines: Lines, name: str, removed: set[int]) -> None:
        self.lines = lines
        self.name = name
        self.removed = removed  # The caller adds the lines that each hunk takes out.
        self.cursor = 0
        self.after_signpost = False  # The last hunk changed nothing, so it only pointed the way.
        self.choices: list[_Choice] = []

    def place(self, hunk: Hunk) -> int:
        """The index of the hunk's first line."""
        # A heading that the file lacks may be prose, or a long line that git has cut short.
        if hunk.heading and any(self.lines.anchor_matches(hunk.heading)):
            hunk = replace(hunk, anchors=[*hunk.anchors, hunk.heading], heading="")
        blocks = self._blocks(hunk)
        choice = self._match(hunk, blocks) if hunk.quoted else self._insertion(hunk, blocks)
        self.choices.append(choice)
        self.cursor = choice.start + len(hunk.quoted)
        self.after_signpost = all(mark == " " for mark, _ in hunk.lines)
        return choice.start

    def notes(self) -> Iterator[str]:
        """Say where each hunk went that could have gone elsewhere."""
        taken = {choice.start for choice in self.choices}
        for number, index, others, remark in self.choices:
            if free := [other for other in others if other not in taken]:
                remark += f" It also fits at {_listed(free)}, where nothing was changed."
            if remark:
                yield f"{self.name}: hunk {number} went to line {index + 1}.{remark}"

    def _choose(self, index: int, places: Sequence[int] = (), remark: str = "") -> _Choice:
        return _Choice(len(self.choices) + 1, index, places, remark)

    def _blocks(self, hunk: Hunk) -> list[range]:
        """The block of each line that the last anchor may name. Each starts at that line."""
        blocks: list[range] = []
        for anchor in hunk.anchors:
            found = self._inner_anchor(anchor, blocks) if blocks else self._anchor(anchor, hunk)
            blocks = blocks_at(self.lines.texts, found)
        return blocks

    def _anchor(self, anchor: str, hunk: Hunk) -> list[int]:
        found = next(filter(None, self.lines.anchor_matches(anchor)), None)
        if not found:
            raise self._no_anchor(anchor, range(len(self.lines.texts)), "")
        start = self.cursor
        if hunk.line is not None:
            start = min(start, max((at for at in found if at < hunk.line), default=start))
        passed, later = [at for at in found if at < start], [at for at in found if at >= start]
        if not passed or not hunk.quoted or hunk.line is not None:
            return later or passed[-1:]
        # A second hunk in one function names the anchor that the first has passed.
        if self.cursor <= blocks_at(self.lines.texts, passed[-1:])[0].stop:
            return [passed[-1], *later]
        return later or passed

    def _inner_anchor(self, anchor: str, outer: list[range]) -> list[int]:
        groups = list(self.lines.anchor_matches(anchor))
        for found in groups:
            if inside := overlapping(found, 1, [block[1:] for block in outer]):
                return inside
        # Anchors need not nest: one may only come after the other, at the same level.
        texts, first = self.lines.texts, outer[0].start
        for found in groups:
            level = (at for at in found if depth_of(texts[at]) <= depth_of(texts[first]))
            if later := [at for at in level if at >= first]:
                return later
        raise self._no_anchor(anchor, outer[0], f" under line {first + 1}")

    def _insertion(self, hunk: Hunk, blocks: list[range]) -> _Choice:
        """Place a hunk that quotes no line."""
        end = len(self.lines.texts)
        if hunk.at_end:
            return self._choose(end)
        if hunk.line is not None and hunk.follows_line:
            index = min(hunk.line, end)
            if not hunk.heading and (not blocks or any(index - 1 in block for block in blocks)):
                return self._choose(index, remark=" Only its line number placed it.")
        elif blocks:
            places = [block.start + 1 for block in blocks]
            index = min(places, key=lambda place: abs(place - (hunk.line or 0)))
            if not self._breaks_block(hunk, index):
                return self._choose(index, places)
        elif hunk.line is not None:
            if hunk.line >= end:
                return self._choose(end)
        elif not self.after_signpost or self._is_last(self.cursor):
            return self._choose(end)
        raise PatchError(
            f"A hunk for {self.name} has only '+' lines, and it is not clear where they go or how "
            "they are indented. Give the lines above and below them as context, in the same hunk."
        )

    def _breaks_block(self, hunk: Hunk, index: int) -> bool:
        """Say whether new lines lack the file's indentation, as their anchor does."""
        texts = self.lines.texts
        below = depth_of(first_filled(texts, range(index, len(texts))))
        new = [depth_of(text) for _, text in hunk.lines if text.strip()]
        is_loose = indent_of(hunk.anchors[-1]) != indent_of(texts[index - 1])
        return is_loose and bool(new) and max(new[0], new[-1]) < below

    def _match(self, hunk: Hunk, blocks: list[range]) -> _Choice:
        count = len(hunk.quoted)
        matches = [
            index
            for index in self.lines.matches(hunk.quoted)
            if self.removed.isdisjoint(range(index, index + count))
            and (not hunk.at_end or self._is_last(index + count))
        ]
        if hunk.at_end:
            matches = matches[-1:]
        # A hunk may start above a block, since models repeat the anchor as context.
        places = overlapping(matches, count, blocks) if blocks else matches
        later = [at for at in places if at >= self.cursor or at + 1 == hunk.line]
        exact = self._exact(hunk, places)
        if later and exact and exact[-1] < later[0]:
            raise self._ambiguity(places)  # It is either out of order or misquoted.
        if (
            later
            and len(blocks) > 1
            and blocks[0].start < self.cursor <= blocks[0].stop <= later[0]
        ):
            blocks = blocks[1:]  # The hunk is not for the rest of the block of the one before.
        if later or len(exact or places) == 1:
            return self._choose(self._best(hunk, later or places, blocks), places)
        if blocks and places:
            raise self._ambiguity(places)
        if blocks and (below := self._past_block(hunk, blocks[0], matches)):
            remark = f" That is past the block of '@@ {hunk.anchors[-1]}'."
            return self._choose(self._best(hunk, below, blocks), below, remark)
        raise self._mismatch(hunk, blocks)

    def _past_block(self, hunk: Hunk, block: range, matches: list[int]) -> list[int]:
        """An anchor may be just some line above, if the hunk itself shows that it lies further on.

        It does so with a line that the block lacks, and that is context or is at the anchor's
        level. Any other line may be the model's wrong memory of the block.
        """
        known = set(self.lines.plain[block.start : block.stop])
        depth = depth_of(self.lines.texts[block.start])
        marks = [mark for mark, _ in hunk.lines if mark != "+"]

        def shows_its_place(index: int) -> bool:
            return any(
                re.search(r"\w", line)
                and plain(line) not in known
                and (mark == " " or depth_of(line) <= depth)
                for mark, line in zip(marks, self.lines.at(index, len(marks)), strict=True)
            )

        return [index for index in matches if index >= block.stop and shows_its_place(index)]

    def _best(self, hunk: Hunk, places: list[int], blocks: list[range]) -> int:
        """Pick one of the places that the hunk's anchors leave."""
        if len(places) == 1:
            return places[0]
        exact = self._exact(hunk, places)
        if hunk.line is not None:
            return self._by_number(hunk, hunk.line - 1, places, exact)
        if not exact or (len(exact) > 1 and blocks and exact[0] <= blocks[0].start):
            raise self._ambiguity(places)
        passed = [index for index in places if index < exact[0]]
        if passed and (blocks or self.after_signpost):
            # The loose match is nearer to what the model pointed at, so it may be the one meant.
            if blocks and exact[0] >= blocks[0].stop:
                raise self._ambiguity(places)
            is_bounded = bool(blocks) and opens_block(self.lines.texts, blocks[0].start)
            if not is_bounded and any(self._is_indented_alike(hunk, at) for at in passed):
                raise self._ambiguity(places)
        return exact[0]

    def _by_number(self, hunk: Hunk, wanted: int, places: list[int], exact: list[int]) -> int:
        """Models miscount, so a number that is off can choose only between exact matches."""
        if wanted in places and (not exact or self._is_indented_alike(hunk, wanted)):
            return wanted
        best, second = sorted(places, key=lambda index: abs(index - wanted))[:2]
        is_tied = abs(best - wanted) == abs(second - wanted)
        if best not in exact or is_tied or hunk.heading:
            raise self._ambiguity(places)
        return best

    def _exact(self, hunk: Hunk, places: list[int]) -> list[int]:
        quoted = hunk.quoted
        return [index for index in places if self.lines.at(index, len(quoted)) == quoted]

    def _is_indented_alike(self, hunk: Hunk, index: int) -> bool:
        pairs = zip(hunk.quoted, self.lines.at(index, len(hunk.quoted)), strict=True)
        return all(indent_of(text) == indent_of(line) for text, line in pairs if line.strip())

    def _is_last(self, index: int) -> bool:
        """Say whether only blank lines, which a model hardly sees, lie from here to the end."""
        return not first_filled(self.lines.texts, range(index, len(self.lines.texts)))

    def _no_anchor(self, anchor: str, within: range, place: str) -> PatchError:
        nearest = nearest_lines(self.lines, [anchor], within, self.cursor)
        return PatchError(
            f"{self.name} has no line like the anchor '@@ {anchor}'{place}.\n{nearest}"
        )

    def _ambiguity(self, places: list[int]) -> PatchError:
        return PatchError(
            f"A hunk fits {self.name} in more than one place: {_listed(places)}. Give more "
            "context, copy its white space exactly, and do not repeat an '@@' line as context."
        )

    def _mismatch(self, hunk: Hunk, blocks: list[range]) -> PatchError:
        within = range(len(self.lines.texts))
        place, near = " after the previous hunk" if self.cursor else "", self.cursor
        if hunk.line is not None:
            near = hunk.line - 1
        if blocks:
            place = f" after '@@ {hunk.anchors[-1]}'"
            within = blocks[0]
            if hunk.line is not None:
                within = next((block for block in blocks if near in block), within)
            if within.stop < len(self.lines.texts):
                place += f", whose block ends at line {within.stop}"
        if hunk.at_end:
            place, near = " at its end", within.stop
        nearest = nearest_lines(self.lines, hunk.quoted, within, near)
        return PatchError(
            f"{self.name} does not have these lines{place}:\n{excerpt(hunk.quoted)}\n\n{nearest}"
        )


def _listed(indexes: Sequence[int]) -> str:
    numbers = ", ".join(str(index + 1) for index in indexes[:_LISTED_PLACES])
    rest = f" and {len(indexes) - _LISTED_PLACES} more" if len(indexes) > _LISTED_PLACES else ""
    return f"{'lines' if len(indexes) > 1 else 'line'} {numbers}{rest}"
