"""10,000 turns with random faults and interrupts, and what the server holds before and after."""

import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import bench_rig, print_table, process_tree, resident_mb
from protocol.conformance.exchange import ModelRequest, new_id
from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, Reply, call, cut, http_error, patch, run, say, think
from protocol.conformance.rig import Rig

TURNS, WARM_UP_TURNS, TURNS_PER_THREAD, CLIENTS = 10_000, 1000, 25, 4
SETTLE_SECONDS = 8  # Past the keep-alive of idle connections.

# The real server, which on SIGUSR1 also writes how many tasks it has.
COUNTING_SERVER = """
import asyncio, signal, sys
from app_server.cli.main import main
signal.signal(signal.SIGUSR1, lambda *_: print(len(asyncio.all_tasks()), file=sys.stderr))
sys.exit(main())
"""

WEIGHTS = {"text": 50, "command": 10, "patch": 10, "bad call": 4, "cut": 1, "busy": 1}
WEIGHTS |= {"refused": 4, "stop stream": 8, "stop command": 4, "steer": 8}


def _reply(request: ModelRequest) -> Reply:
    """The user's message names what happens. A fault passes, sooner or later, when retried."""
    match request.last_text:
        case "command":
            return run("seq 100")
        case "patch":
            return patch(f"*** Add File: {new_id('file')}\n+text")
        case "bad call":
            return call("shell", "{")
        case "cut" if random.random() < 0.7:
            return say("Half", cut())
        case "busy" if random.random() < 0.7:
            return http_error(503, "Busy")
        case "refused":
            return http_error(403, "No")
        case "stop stream" | "steer":
            return say("Half", Hold())
        case "stop command":
            return run("echo started; sleep 60 & sleep 60")
    return [think("Hm."), say(*["word "] * 20)]


def _use_thread(rig: Rig, seed: int) -> Counter[str]:
    thread = rig.thread()
    outcomes: Counter[str] = Counter()
    kinds = random.Random(seed).choices(list(WEIGHTS), list(WEIGHTS.values()), k=TURNS_PER_THREAD)
    for kind in kinds:
        turn = thread.begin(kind)
        if kind in ("stop stream", "steer"):
            turn.wait("item/agentMessage/delta")
        elif kind == "stop command":
            turn.wait("item/commandExecution/outputDelta")
        if kind == "steer":
            turn.steer("text")
        elif kind.startswith("stop"):
            thread.request("turn/interrupt", turnId=turn.id)
        outcomes[turn.finish(None).status] += 1
    thread.request("thread/unsubscribe")
    rig.model.traffic.clear()
    return outcomes


def _play(rig: Rig, seeds: range) -> Counter[str]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(lambda seed: _use_thread(rig, seed), seeds), Counter())


def _holdings(rig: Rig) -> Sequence[object]:
    time.sleep(SETTLE_SECONDS)
    server, pid = rig.server, rig.server.process.pid
    before = server.stderr
    os.kill(pid, signal.SIGUSR1)
    server.request("thread/loaded/list")
    eventually(lambda: server.stderr != before, "the count of tasks")
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return resident_mb(rig), descriptors, server.stderr.split()[-1], len(process_tree(pid)) - 1


def main(arguments: Sequence[str]) -> None:
    turns = int(arguments[0]) if arguments else TURNS
    with bench_rig([sys.executable, "-P", "-c", COUNTING_SERVER, "app-server"]) as rig:
        rig.configure(thread_unload_delay_secs=0)
        rig.model.always(_reply)
        rig.start()
        _play(rig, range(-WARM_UP_TURNS // TURNS_PER_THREAD, 0))
        rows = [(f"after {WARM_UP_TURNS:,} turns to warm up", *_holdings(rig))]
        outcomes = _play(rig, range(turns // TURNS_PER_THREAD))
        rows.append((f"after {turns:,} more", *_holdings(rig)))
        log = rig.read(rig.home / "treadle/logs/server.log")
    print_table(("", "Memory (MB)", "Descriptors", "Tasks", "Child processes"), rows)
    print(f"\nTurns: {dict(outcomes)}. The server's log: {log or 'empty'}.")
