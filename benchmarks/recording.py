"""What recording for undo adds to a command, and what undo and a patch cost."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.measuring import TREADLE, bench_rig, ms, print_table, time_request, warm_thread
from protocol.conformance.replies import patch, run
from protocol.conformance.rig import Rig
from protocol.conformance.threads import Thread, Turn

FILES = 20_000
WRITE_MANY = (
    f"mkdir out; cd out; for d in $(seq {FILES // 200}); do mkdir $d; "
    "for f in $(seq 200); do echo $d $f > $d/$f; done; done"
)

Rows = Iterator[tuple[str, float]]


def idle(rig: Rig) -> Rows:
    threads = _without_and_with_undo(rig)
    times = [[_command(rig, thread, "true")[0] for thread in threads] for _ in range(101)]
    yield "a command that writes nothing (ms)", median(pair[0] for pair in times)
    yield "with undo (ms)", median(pair[1] for pair in times)


def many(_: Rig) -> Rows:
    """Each sample has a server and a workspace of its own, which stay until the last is taken."""
    commands: list[float] = []
    turns: list[float] = []
    with ExitStack() as rigs:
        for extensions in ({}, {"undo": True}) * 5:
            rig = rigs.enter_context(bench_rig(TREADLE))
            rig.start(treadle=extensions)
            thread = warm_thread(rig)
            began = time.monotonic()
            took, turn = _command(rig, thread, WRITE_MANY)
            commands.append(took)
            turns.append(ms(began, time.monotonic()))
        yield f"a command that writes {FILES:,} files (ms)", median(commands[::2])
        yield "with undo (ms)", median(commands[1::2])
        yield "its whole turn, on a model that answers at once (ms)", median(turns[::2])
        yield "with undo (ms)", median(turns[1::2])
        paths = sorted(rig.workspace.glob("out/*/*"))[::10]
        ids = {"threadId": thread.id, "turnId": turn.id}
        yield (
            f"undo of {len(paths):,} of them by name (ms)",
            time_request(rig, "treadle/turn/undo", **ids, paths=paths),
        )


def memory(rig: Rig) -> Rows:
    file = rig.write("big.py", "".join(f"value_{n} = compute({n}, 'x')\n" for n in range(600_000)))
    rig.write("small.py", "x = 1\n")
    rig.start(treadle={"undo": True})
    thread = warm_thread(rig)
    rig.model.script(patch("*** Update File: small.py\n@@\n-x = 1\n+x = 2"))
    thread.run()
    process = Path(f"/proc/{rig.server.process.pid}")
    (process / "clear_refs").write_text("5")  # The peak starts again from here.
    before = _peak_bytes(process)
    rig.model.script(
        patch("*** Update File: big.py\n@@\n-value_77777 = compute(77777, 'x')\n+y = 1")
    )
    began = time.monotonic()
    if thread.run().item("fileChange")["status"] != "completed":
        raise RuntimeError("the patch failed")
    size = file.stat().st_size
    yield f"a one-line patch to {size >> 20} MiB (ms)", ms(began, time.monotonic())
    yield "its peak memory, in sizes of the file", (_peak_bytes(process) - before) / size


def _without_and_with_undo(rig: Rig) -> list[Thread]:
    threads = []
    for extensions in ({}, {"undo": True}):
        rig.start(treadle=extensions)
        threads.append(warm_thread(rig))
    return threads


def _command(rig: Rig, thread: Thread, script: str) -> tuple[float, Turn]:
    rig.model.script(run(script, yield_time_ms=60_000))
    turn = thread.run()
    asked, answered = rig.model.requests[-2:]
    return ms(asked.answered_at or 0, answered.received_at), turn


def _peak_bytes(process: Path) -> int:
    return 1024 * int((process / "status").read_text().partition("VmHWM:")[2].split()[0])


JOBS: dict[str, Callable[[Rig], Rows]] = {"idle": idle, "many": many, "memory": memory}


def main(names: Sequence[str]) -> None:
    print_table(("Measure", "Treadle"), _rows(names or list(JOBS)))


def _rows(names: Sequence[str]) -> Rows:
    for name in names:
        with bench_rig(TREADLE) as rig:
            yield from JOBS[name](rig)
