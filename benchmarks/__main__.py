"""usage: scripts/bench BENCHMARK [ARGUMENT...]

compare [MEASURE...]  Treadle against the peer, on a scripted model
growth [JOB...]       Treadle at ten times the usual size, and beside a flood
recording [JOB...]    what recording for undo, an undo and a large patch cost
worktrees             starting a thread in a worktree, beside `git worktree add`
soak [TURNS]          what 10,000 turns with faults leave behind
real_model            both servers on the embedded model: first token and cache
claude_cache          the share of a long thread that Anthropic's cache rules would serve
tasks [--help]        twenty small tasks on a real model, beside a bare loop
"""

import os
import sys
from importlib import import_module

from benchmarks.peer import LOOPBACK_ONLY

WITH_PEER = ("compare", "real_model")

name, *arguments = sys.argv[1:] or [""]
if name not in (*WITH_PEER, "claude_cache", "growth", "recording", "soak", "tasks", "worktrees"):
    sys.exit(__doc__)
benchmark = import_module(f"benchmarks.{name}")
# The peer calls out when it starts, so it gets no network but loopback.
if name in WITH_PEER and "TREADLE_BENCH_ISOLATED" not in os.environ:
    if name == "real_model":
        benchmark.starter()
    os.environ["TREADLE_BENCH_ISOLATED"] = "1"
    os.execvp("unshare", [*LOOPBACK_ONLY, sys.executable, "-m", "benchmarks", *sys.argv[1:]])
benchmark.main(arguments)
