"""Putting masks in place of known secrets. Pure.

A mask such as `[secret:API_KEY]` stands for exactly one text, so masking can be undone. Another
spelling is `[secret:API_KEY:url]`, and another value of the same key `[secret:API_KEY#2]`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

from app_server.model.items import CallOutput, Message, ModelItem, Text
from app_server.secrets.recognition import Secret
from app_server.secrets.spellings import spellings

# The closing bracket is optional, since a command may have escaped it.
MASK = re.compile(r"\[secret:([\w.-]+)(?::\w+)?(?:#\d+)?\]?")
LONGEST_LEAD = 200

Item = TypeVar("Item", bound=ModelItem)


class Spelling(NamedTuple):
    text: str
    mask: str
    secret: Secret


class Span(NamedTuple):
    start: int
    end: int
    mask: str


class Masks:
    def __init__(self, spelled: Iterable[Spelling] = ()) -> None:
        self.spellings = tuple(spelled)
        self._names = {each.secret.name for each in self.spellings}

    def extended(self, secrets: Iterable[Secret]) -> "Masks":
        """With these secrets too. A text that has a mask keeps it."""
        known = {(each.text, each.secret.lead): each for each in self.spellings}
        taken = {each.mask for each in self.spellings}
        for secret in secrets:
            for form, text in spellings(secret):
                if (text, secret.lead) not in known:
                    label = f"{secret.name}:{form}" if form else secret.name
                    mask, number = f"[secret:{label}]", 1
                    while mask in taken:
                        mask = f"[secret:{label}#{(number := number + 1)}]"
                    taken.add(mask)
                    known[text, secret.lead] = Spelling(text, mask, secret)
        return Masks(known.values())

    def only(self, wanted: Callable[[Spelling], bool]) -> "Masks":
        return Masks(filter(wanted, self.spellings))

    def apply(self, text: str, before: str = "") -> str:
        """`before` is what came right before `text`, in which a secret may have begun."""
        whole, at, pieces = before + text, len(before), []
        for start, end, mask in self.spans(whole):
            if end > at:
                pieces += [whole[at:start], mask]
                at = end
        return "".join([*pieces, whole[at:]])

    def in_item(self, item: Item) -> Item:
        if not isinstance(item, Message | CallOutput):
            return item
        content = [
            Text(text=self.apply(part.text)) if isinstance(part, Text) else part
            for part in item.content
        ]
        return cast(Item, item.model_copy(update={"content": content}))

    def in_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.in_json(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.in_json(each) for each in value]
        return self.apply(value) if isinstance(value, str) else value

    def written_in(self, text: str) -> list[str]:
        """The masks in `text`, also those of values that their keys no longer have."""
        return [found[0] for found in MASK.finditer(text) if found[1] in self._names]

    def spans(self, text: str) -> Iterator[Span]:
        """Where the secrets are, in order. One that lies within another, or in a mask, is none."""
        found = [span for each in self.spellings if each.text in text for span in _find(each, text)]
        if found:
            found += [Span(*x.span(), x[0]) for x in MASK.finditer(text) if x[1] in self._names]
        reached = 0
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if span.end > reached:
                reached = span.end
                yield span


def _find(spelling: Spelling, text: str) -> Iterator[Span]:
    lead, end = spelling.secret.lead, 0
    while (start := text.find(spelling.text, end)) >= 0:
        end = start + len(spelling.text)
        if lead is None or (
            not text[end : end + 1].isalnum()
            and re.search(rf"(?:{lead})\Z", text[max(start - LONGEST_LEAD, 0) : start])
        ):
            yield Span(start, end, spelling.mask)
