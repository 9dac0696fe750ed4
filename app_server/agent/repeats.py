"""Noticing a model that makes one failing call again and again."""

from collections import Counter

from app_server.model.events import ModelError
from app_server.model.items import Call

TOLD_AT, STOPPED_AT = 3, 8


class Repeats:
    def __init__(self) -> None:
        self._failures: Counter[tuple[str, str]] = Counter()

    def count(self, call: Call, *, failed: bool, only_reads: bool) -> str:
        """Returns what to add to the call's output."""
        key = call.name, "".join(call.arguments.split())
        if not failed:
            if only_reads:
                self._failures.pop(key, None)
            else:  # It may have changed what made the others fail.
                self._failures.clear()
            return ""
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
