"""A command's output as the model reads it, so that no cut leaves half of a secret showing.

Matching less than a whole secret would let a command find one out letter by letter, by printing
guesses. So that is done only for secrets which the command could read anyway.
"""

import re
from itertools import takewhile
from operator import eq
from pathlib import Path

from app_server.excerpts import Capture, Kept
from app_server.sandbox.access import Access
from app_server.secrets.masks import LONGEST_LEAD, Masks, Spelling

SHORTEST_HELD = 4  # Fewer characters are too often the end of an ordinary word.
SHORTEST_PART = 20
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


class UnreadOutput:
    def __init__(self, head_bytes: int, tail_bytes: int, access: Access) -> None:
        self._room = head_bytes, tail_bytes
        self._access = access
        self._capture = Capture(*self._room)
        self._before = ""  # The end of what has been read.

    def add(self, text: str, size: int) -> None:
        self._capture.add(text, size)

    def read(self, masks: Masks, *, more_to_come: bool) -> Kept:
        """What has come since the last read."""
        kept, self._capture = self._capture.kept(), Capture(*self._room)
        ends = [
            _without_colour_in_secrets(x, masks) for x in (kept.start, kept.end) if x is not None
        ]
        longest = max((len(each.text) for each in masks.spellings), default=0)
        before, remembered = self._before, longest + LONGEST_LEAD
        if more_to_come and (unfinished := self._unfinished_secret(before + ends[-1], masks)):
            held = ends[-1][-len(unfinished) :]  # Its first characters may have been read.
            ends[-1] = ends[-1].removesuffix(held)
            self._capture.add(held, len(held.encode()))
        self._before = (before + ends[-1][-remembered:])[-remembered:]
        shown = self._mask(ends[0], masks, before)
        if len(ends) == 1:
            return Kept(shown, kept.size)
        # The capture's own cut may have split a secret, so the text next to it goes too.
        at, tail = max(len(shown) - longest, 0), self._mask(ends[1], masks)
        lost_lines = kept.lost_lines + shown.count("\n", at) + tail.count("\n", 0, longest)
        return Kept(shown[:at], kept.size, tail[longest:], lost_lines)

    def _mask(self, text: str, masks: Masks, before: str = "") -> str:
        """Also where the command has printed only the start of a long token, as `cut` does."""
        text = masks.apply(text, before)
        for each in masks.spellings:
            start = each.text[:SHORTEST_PART]
            if _is_token(each) and start in text and self._is_readable(each):
                first, *others = text.split(start)
                rest = each.text[SHORTEST_PART:]
                after = (other[sum(takewhile(bool, map(eq, other, rest))) :] for other in others)
                text = f"[secret:{each.secret.name}:part]".join([first, *after])
        return text

    def _unfinished_secret(self, text: str, masks: Masks) -> str:
        """The end of `text`, if it is how a secret begins."""
        rest = text[max((span.end for span in masks.spans(text)), default=0) :]
        held = ""
        for each in masks.spellings:
            at = max(len(rest) - len(each.text), -1)
            while (at := rest.find(each.text[:SHORTEST_HELD], at + 1)) >= 0:
                if each.text.startswith(rest[at:]) and self._is_readable(each):
                    held = max(held, rest[at:], key=len)
        return held

    def _is_readable(self, spelling: Spelling) -> bool:
        file = spelling.secret.file
        return not self._access.confined or bool(file and self._access.can_read(Path(file)))


def _is_token(spelling: Spelling) -> bool:
    """URLs and private keys begin as others of their kind do."""
    text = spelling.text
    return (
        text == spelling.secret.value
        and len(text) > SHORTEST_PART
        and not re.search(r"\s|://", text)
    )


def _without_colour_in_secrets(text: str, masks: Masks) -> str:
    """`grep --color` puts its codes in the middle of a value."""
    plain = _COLOUR.sub("", text)
    return plain if plain != text and any(masks.spans(plain)) else text
