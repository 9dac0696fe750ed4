"""Telling work that gets somewhere from work that goes round in circles. Pure.

Progress is a call that succeeds, and that was not made before with the same result. So a command
may be repeated for as long as its output changes, but talk, failures and bookkeeping do not count.
"""

import re

from app_server.model.items import Call, CallOutput, Text

MOST_IDLE_TURNS = 3
MOST_IDLE_CALLS = 50

_BOOKKEEPING = ("update_plan", "get_goal", "create_goal", "update_goal")
_WAITING = ("write_stdin", "wait_agent")  # A long build is silent for many of these.
# What differs between two runs of a command that did the same thing.
_NOISE = re.compile(
    r"^Wall time: .*\n|session ID \d+|\b0x[0-9a-f]+|(?<!\d)\d\d:\d\d:\d\d(\.\d+)?"
    r"|\d+ bytes in all|long-output-\w+"
    r"|\b(\d+m)?\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b",
    re.MULTILINE,
)


class Progress:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._idle_calls = 0
        self._advanced = False  # In the present turn.
        self.idle_turns = 0

    def count_call(self, call: Call, output: CallOutput) -> None:
        result = (
            _NOISE.sub("", x.text) if isinstance(x, Text) else repr(x) for x in output.content
        )
        counts = not output.failed and call.name not in _BOOKKEEPING
        if not (counts and self.count_step(call.name, "".join(call.arguments.split()), *result)):
            self._idle_calls += call.name not in _WAITING

    def count_step(self, *description: str) -> bool:
        """Returns whether the step was new."""
        if (fingerprint := hash(description)) in self._seen:
            return False
        self._seen.add(fingerprint)
        self._advanced, self._idle_calls = True, 0
        return True

    def count_turn(self) -> None:
        self.idle_turns = 0 if self._advanced else self.idle_turns + 1
        self._advanced = False

    @property
    def stall(self) -> str | None:
        """What shows that the work is stuck, if it is."""
        if self.idle_turns >= MOST_IDLE_TURNS:
            return (
                f"in {self.idle_turns} turns in a row the model only talked, or made calls that "
                "failed or gave the same results as before"
            )
        if self._idle_calls >= MOST_IDLE_CALLS:
            return f"{self._idle_calls} calls in a row failed or gave the same results as before"
        return None
