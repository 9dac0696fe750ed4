"""How long a thread takes to start in a worktree, beside `git worktree add`."""

import time
from collections.abc import Sequence
from statistics import median

from benchmarks.measuring import PROSE, TREADLE, bench_rig, ms, print_table, time_request
from protocol.conformance.rig import Rig

FILES = 20_000
SAMPLES = 5


def main(_: Sequence[str]) -> None:
    with bench_rig(TREADLE) as rig:
        make_repository(rig)
        rig.start(treadle={"worktrees": True})
        rig.thread()
        start = {"cwd": rig.workspace, "treadle": {"worktree": True}}
        pairs = [(time_request(rig, "thread/start", **start), _add(rig, n)) for n in range(SAMPLES)]
    ours, gits = map(median, zip(*pairs, strict=True))
    row = f"start a thread in a worktree of {FILES:,} files (ms)", ours, gits, ours / gits
    print_table(("Measure", "Treadle", "`git worktree add`", "Ratio"), [row])


def make_repository(rig: Rig) -> None:
    """Files of 2 kB, packed as in a clone, and one uncommitted change."""
    rig.git("config", "gc.auto", "0")
    for number in range(FILES):
        rig.write(f"src/{number // 20}/{number}.txt", f"{number}\n" + f"{PROSE}\n" * 25)
    rig.git("add", ".")
    rig.git("commit", "--quiet", "-m", "Files")
    rig.git("repack", "-adq")
    rig.write("README.md", "An uncommitted change.\n")


def _add(rig: Rig, number: int) -> float:
    began = time.monotonic()
    rig.git("worktree", "add", "--quiet", "--detach", str(rig.outside / str(number)))
    return ms(began, time.monotonic())
