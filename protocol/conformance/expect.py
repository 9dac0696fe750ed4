"""Expectations that report what was expected against what was seen, with or without pytest."""

import json
import time
from collections.abc import Callable, Container, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

# Every wait is for a condition, so this bounds only how long a failure takes to show.
PATIENCE = 90.0


class MismatchError(AssertionError):
    """The server did something other than what a rule says."""

    def __init__(self, expected: str, actual: str) -> None:
        super().__init__(f"expected: {expected}\n  actual: {actual}")
        self.expected, self.actual = expected, actual


def expect(holds: object, expected: str, actual: object = "it is not so") -> None:
    if not holds:
        raise MismatchError(expected, show(actual))


def expect_equal(actual: object, expected: object) -> None:
    expect(actual == expected, show(expected), actual)


def expect_like(actual: object, pattern: object) -> None:
    expect(matches(actual, pattern), f"a value like {show(pattern)}", actual)


def expect_in(part: object, whole: Container[Any]) -> None:
    expect(part in whole, f"to find {show(part)}", whole)


def expect_not_in(part: object, whole: Container[Any]) -> None:
    expect(part not in whole, f"not to find {show(part)}", whole)


def expect_order(whole: str | list[str], *parts: str) -> None:
    """`parts` occur in the text or list in this order, with anything between them."""
    position = -1
    for part in parts:
        expect(part in whole[position + 1 :], f"in this order: {show(parts)}", whole)
        position = whole.index(part, position + 1)


def only(values: Iterable[T], what: str = "value") -> T:
    found = list(values)
    expect(len(found) == 1, f"exactly one {what}", found)
    return found[0]


def eventually(probe: Callable[[], T | None], what: str, patience: float = PATIENCE) -> T:
    """Poll for something that no message announces, such as a file or the end of a process."""
    deadline = time.monotonic() + patience
    while not (found := probe()):
        expect(time.monotonic() < deadline, what, f"still waiting after {patience:g} s")
        time.sleep(0.02)
    return found


def matches(value: object, pattern: object) -> bool:
    """Equality, except that an object may have more members than its pattern names."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            key in value and matches(value[key], part) for key, part in pattern.items()
        )
    if isinstance(pattern, list):
        return (
            isinstance(value, list)
            and len(value) == len(pattern)
            and all(map(matches, value, pattern))
        )
    return value == pattern


def show(value: object, limit: int = 3000) -> str:
    text = json.dumps(value, default=repr, ensure_ascii=False)
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {len(text) - limit} more … {text[-limit // 2 :]}"
    return printable(text)


def printable(text: str) -> str:
    """With escapes for what could drive a terminal or could not be encoded."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
