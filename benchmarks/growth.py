"""Treadle at the usual size and at ten times it, and beside a thread that floods."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from benchmarks.measuring import (
    DELTA,
    PROSE,
    TREADLE,
    bench_rig,
    fill,
    ms,
    paced,
    print_table,
    resident_mb,
    time_request,
    to_first_delta,
    wait_for_end,
    warm_thread,
)
from protocol.conformance.replies import Hold, Reply, run, say
from protocol.conformance.rig import Rig
from protocol.conformance.threads import Thread, user_input

Figures = dict[str, float]


def history(rig: Rig, scale: int) -> Figures:
    """1 MB of history"""
    fill(rig, thread := warm_thread(rig), megabytes=scale)
    turn = median(to_first_delta(thread.run()) for _ in range(11))
    return {"turn to first delta (ms)": turn} | _reopen(rig, thread)


def compacted(rig: Rig, scale: int) -> Figures:
    """a thread of 20 MB, compacted as it grew"""
    thread = warm_thread(rig)
    rig.model.when("More.", say(PROSE * (200_000 // len(PROSE))))
    for _ in range(100 * scale):
        thread.run("More.")
        rig.model.traffic.clear()
    return _reopen(rig, thread)


def _reopen(rig: Rig, thread: Thread) -> Figures:
    rig.restart()
    warm_thread(rig)
    before = resident_mb(rig)
    resume = time_request(rig, "thread/resume", threadId=thread.id, excludeTurns=True)
    return {
        "resume without turns (ms)": resume,
        "first turn after that (ms)": to_first_delta(Thread(rig.server, thread.opened).run()),
        "memory added (MB)": resident_mb(rig) - before,
    }


def threads(rig: Rig, scale: int) -> Figures:
    """1,000 stored threads"""
    rig.configure(thread_unload_delay_secs=0)
    for number in range(1000 * scale):
        (thread := rig.thread()).run(f"Topic number {number}.")
        thread.request("thread/unsubscribe")
        rig.model.traffic.clear()
    rig.restart()
    warm_thread(rig)

    def typical(method: str, **params: object) -> float:
        return median(time_request(rig, method, **params) for _ in range(11))

    return {
        "list 50 (ms)": typical("thread/list", limit=50),
        "search (ms)": typical("thread/search", searchTerm="number 77"),
        "memory (MB)": resident_mb(rig),
    }


def concurrent(rig: Rig, scale: int) -> Figures:
    """10 turns at once, each a command and 200 deltas"""
    warm_thread(rig)
    many = [rig.thread() for _ in range(10 * scale)]
    rig.model.always(lambda request: say(*["word "] * 200) if request.outputs else run("true"))
    start = time.monotonic()
    for thread in many:
        rig.server.post("turn/start", threadId=thread.id, input=user_input("Go."))
    ends = [rig.server.wait("turn/completed", threadId=thread.id) for thread in many]
    if any(end.params["turn"]["status"] != "completed" for end in ends):
        raise RuntimeError("a turn failed")
    return {
        "until all end (ms)": ms(start, max(end.at for end in ends)),
        "memory (MB)": resident_mb(rig),
    }


def repository(rig: Rig, scale: int) -> Figures:
    """a repository of 20,000 files"""
    for number in range(20_000 * scale):
        rig.write(f"src/{number // 2000}/{number // 50}/file_{number}.py", f"x = {number}\n")
    rig.git("add", ".")
    # Packing and writing back what was just made would compete with the first samples.
    rig.git("-c", "gc.auto=0", "commit", "--quiet", "-m", "Grow")
    os.sync()
    figures = {}
    for title, extensions in (("a command", {}), ("with undo", {"undo": True})):
        rig.start(treadle=extensions)
        thread = warm_thread(rig)
        figures[f"{title} (ms)"] = median(_command_ms(rig, thread) for _ in range(11))
    query = {"query": "file777", "roots": [rig.workspace]}
    figures["first file search (ms)"] = time_request(rig, "fuzzyFileSearch", **query)
    figures["next file search (ms)"] = time_request(rig, "fuzzyFileSearch", **query)
    return figures | {"memory (MB)": resident_mb(rig)}


def _command_ms(rig: Rig, thread: Thread) -> float:
    rig.model.script(run("date +%N > stamp.txt"))
    thread.run()
    asked, answered = rig.model.requests[-2:]
    return ms(asked.answered_at or 0, answered.received_at)


JOBS: dict[str, Callable[[Rig, int], Figures]] = {
    "history": history,
    "compacted": compacted,
    "threads": threads,
    "concurrent": concurrent,
    "repository": repository,
}


def main(names: Sequence[str]) -> None:
    chosen = [job for name, job in JOBS.items() if name in names or not names]
    if chosen:
        rows = (row for job in chosen for row in _rows(job))
        print_table(("Usual size", "Measure", "Usual", "Ten times"), rows)
    if "flood" in names or not names:
        print()
        print_table(("Beside a flood of", "Delta lag, median", "worst", "Stop, worst"), _floods())


def _rows(job: Callable[[Rig, int], Figures]) -> Iterator[Sequence[object]]:
    results = []
    for scale in (1, 10):
        with bench_rig(TREADLE) as rig:
            results.append(job(rig, scale))
    for index, title in enumerate(results[0]):
        yield "" if index else job.__doc__, title, results[0][title], results[1][title]


def _floods() -> Iterator[Sequence[object]]:
    floods: dict[str, Reply] = {"deltas": say(*["word "] * 300_000), "command output": run("yes")}
    for title, flood in floods.items():
        lags, stops = [], []
        for _ in range(5):
            with bench_rig(TREADLE) as rig:
                lag, stop = _beside(rig, flood)
            lags += lag
            stops.append(stop)
        yield title, median(lags), max(lags), max(stops)


def _beside(rig: Rig, flood: Reply) -> tuple[list[float], float]:
    """The lag of another thread's paced deltas, and how long it then takes to stop, in ms."""
    quiet, loud = warm_thread(rig), rig.thread()
    sent: list[float] = []
    hold = Hold()
    rig.model.when("Flood.", flood)
    rig.model.when("Speak.", say(*paced(40, 0.01, sent), hold))
    speaking = quiet.begin("Speak.")
    flooding = loud.begin("Flood.")
    hold.wait_reached()
    stop = rig.server.post("turn/interrupt", threadId=quiet.id, turnId=speaking.id)
    ended = wait_for_end(rig, stop)
    speaking.finish("interrupted")
    flooding.interrupt()  # It fails if the flood was already over.
    arrived = [each.at for each in speaking.messages if each.method == DELTA]
    return list(map(ms, sent, arrived)), ms(stop.at, ended.at)
