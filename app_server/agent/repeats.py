"""Noticing a model that makes one failing call again and again."""

import json
from collections import Counter

from app_server.model.events import ModelError
from app_server.model.items import Call

TOLD_AT, STOPPED_AT = 3, 8


class Repeats:
    def __init__(self) -> None:
        self._failures: Counter[tuple[str, str]] = Counter()
        self._tried: set[tuple[str, str]] = set()  # All that failed since a change succeeded.

    def count(self, call: Call, *, failed: bool, may_have_changed: bool) -> str:
        """Returns what to add to the call's output."""
        key = call.name, _canonical(call.arguments)
        # A command that fails may still have changed what made the others fail. It is given that
        # credit only once, or else two failing commands could take turns for ever.
        if may_have_changed and not (failed and key in self._tried):
            self._failures.clear()
        if not failed:
            self._failures.pop(key, None)
            if may_have_changed:
                self._tried.clear()
            return ""
        self._tried.add(key)
        self._failures[key] += 1
        if (times := self._failures[key]) < TOLD_AT:
            return ""
        return (
            f"\n[This same call has now failed {times} times, with nothing changed in between. "
            "Do something else, or tell the user what stops you.]"
        )

    def check(self) -> None:
        for (name, _), times in self._failures.most_common(1):
            if times >= STOPPED_AT:
                raise ModelError(
                    f"The turn was stopped, since the model made the same failing call to {name} "
                    f"{times} times. Tell it what to do instead, or use another model."
                )


def _canonical(arguments: str) -> str:
    """The layout of the JSON does not count. White space in a value does: it may be the fix."""
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments.strip()
