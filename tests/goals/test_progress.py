"""Which calls count as progress toward a goal."""

import pytest

from app_server.goals.progress import MOST_IDLE_CALLS, Progress
from app_server.model.items import Call, CallOutput, Text


def count(progress, name, arguments, text, failed=False):
    output = CallOutput(call_id="c", content=[Text(text=text)], failed=failed)
    progress.count_call(Call(call_id="c", name=name, arguments=arguments), output)


@pytest.mark.parametrize(
    ("first", "second", "is_progress"),
    [
        (("shell", "a", "ok"), ("shell", "b", "ok"), True),
        (("shell", "a", "batch 4 of 90"), ("shell", "a", "batch 5 of 90"), True),
        (("shell", "a", "1 failed", True), ("shell", "a", "ok"), True),
        (("shell", '{"a":1}', "ok"), ("shell", '{"a": 1}', "ok"), False),
        (("shell", "a", "ok"), ("shell", "b", "no", True), False),
        (("shell", "a", "3 passed in 0.91s"), ("shell", "a", "3 passed in 1m2.5s"), False),
        (("shell", "a", "ok"), ("shell", "a", "Wall time: 1.2 seconds\nok"), False),
        (("shell", "a", "T10:00:01 at 0x7f1"), ("shell", "a", "T10:02:44 at 0x7e9"), False),
        (
            ("shell", "a", "9000 bytes in all. Read it in /t/long-output-0a1b2c3d.txt"),
            ("shell", "a", "9001 bytes in all. Read it in /t/long-output-e4f5a6b7.txt"),
            False,
        ),
        (("update_plan", "a", "Plan updated"), ("update_plan", "b", "Plan updated"), False),
    ],
)
def test_a_second_call(first, second, is_progress):
    progress = Progress()
    for each in (first, second):
        count(progress, *each)
        progress.count_turn()
    assert (progress.idle_turns == 0) == is_progress


@pytest.mark.parametrize(("name", "stalls"), [("shell", True), ("write_stdin", False)])
def test_a_turn_that_never_ends_stalls_unless_it_waits(name, stalls):
    progress = Progress()
    for _ in range(MOST_IDLE_CALLS):
        count(progress, name, "a", "ok")
    assert progress.stall is None
    count(progress, name, "a", "ok")
    assert bool(progress.stall) == stalls
