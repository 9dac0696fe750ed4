"""Treadle and the peer, sampled turn about, on a scripted model that answers at once.

A measure is a generator: it sets up a server, then yields one sample each time it is asked.
"""

import itertools
import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks.measuring import (
    SETTLE_SECONDS,
    TREADLE,
    bench_rig,
    deltas,
    fill,
    ms,
    paced,
    peer,
    print_table,
    resident_mb,
    time_request,
    to_first_delta,
    wait_for_end,
    warm_thread,
)
from protocol.conformance.agents import parent, part, spawn, wait
from protocol.conformance.exchange import Exchange
from protocol.conformance.replies import Hold, Reply, Step, patch, run, say, usage
from protocol.conformance.rig import Rig

Samples = Iterator[float]

BURST, PER_CHUNK = 20_000, 100
REST_SECONDS = 0.1  # Between samples, so that one server's tidying up is not charged to the other.


def warm_turn(rig: Rig) -> Samples:
    thread = warm_thread(rig)
    while True:
        yield to_first_delta(thread.run())


def new_thread(rig: Rig) -> Samples:
    warm_thread(rig)
    while True:
        start = time.monotonic()
        yield ms(start, deltas(rig.thread().run())[0])


def long_history(rig: Rig) -> Samples:
    fill(rig, thread := warm_thread(rig), megabytes=1)
    while True:
        yield to_first_delta(thread.run())


def _tool_round(rig: Rig, calls: Iterator[Reply], item: str) -> Samples:
    thread = warm_thread(rig)
    for call in calls:
        rig.model.script(call)
        if (status := thread.run().item(item)["status"]) != "completed":
            raise RuntimeError(f"the {item} is {status}")
        asked, answered = rig.model.requests[-2:]
        yield ms(asked.answered_at or 0, answered.received_at)


def command(rig: Rig) -> Samples:
    return _tool_round(rig, itertools.repeat(run("echo hello")), "commandExecution")


def edit(rig: Rig) -> Samples:
    rig.write("count.txt", "0\n")
    body = "*** Update File: count.txt\n@@\n-{}\n+{}"
    return _tool_round(rig, (patch(body.format(n, n + 1)) for n in itertools.count()), "fileChange")


def burst(rig: Rig) -> Samples:
    def flood(exchange: Exchange) -> None:
        place = {"item_id": "msg", "output_index": 0, "content_index": 0}
        kind = "response.output_text.delta"
        event = f"event: {kind}\ndata: {json.dumps({'type': kind, **place, 'delta': 'word '})}\n\n"
        for _ in range(BURST // PER_CHUNK):
            exchange.send_bytes(event.encode() * PER_CHUNK)

    warm_thread(rig)
    while True:
        rig.model.script(say(Step(flood), id="msg"))
        turn = rig.thread().begin()
        wait_for_end(rig, turn.request)
        yield ms(turn.request.at, deltas(turn.finish())[BURST - 1])


def paced_lag(rig: Rig) -> Samples:
    thread = warm_thread(rig)
    while True:
        sent: list[float] = []
        rig.model.script(say(*paced(40, 0.005, sent)))
        yield median(itertools.starmap(ms, zip(sent, deltas(thread.run()), strict=True)))


def resume(rig: Rig) -> Samples:
    """In a warm process that has not loaded the thread, with all its turns in the reply."""
    fill(rig, thread := rig.thread(), megabytes=1)
    while True:
        rig.restart()
        warm_thread(rig)
        yield time_request(rig, "thread/resume", threadId=thread.id)


def listing(rig: Rig) -> Samples:
    for _ in range(200):
        (thread := rig.thread()).run()
        thread.request("thread/unsubscribe")
    rig.restart()
    warm_thread(rig)
    while True:
        yield time_request(rig, "thread/list", limit=50)


def memory(threads: int, *replies: Reply) -> Callable[[Rig], Samples]:
    def measure(rig: Rig) -> Samples:
        while True:
            rig.start()
            rig.model.script(*replies)
            for _ in range(threads):
                rig.thread().run()
            time.sleep(SETTLE_SECONDS)
            size = resident_mb(rig)
            rig.server.close()
            yield size

    return measure


def sub_agents(rig: Rig) -> Samples:
    """Each starts from the parent's 200 kB of context, runs a command, and is in mid-response."""
    for attempt in itertools.count():
        rig.start()
        fill(rig, thread := parent(rig), megabytes=0.2)
        rig.model.script(run("true"))
        thread.run()
        time.sleep(SETTLE_SECONDS)
        before, holds = resident_mb(rig), {f"Task {attempt}.{n}": Hold() for n in range(6)}
        for task, hold in holds.items():
            part(rig, task, [usage(1000), run("true")], say("Half", hold))
        spawns = [spawn(task, fork_context=True) for task in holds]
        rig.model.script([usage(1000), *spawns], wait(0))
        thread.begin()
        for hold in holds.values():
            hold.wait_reached()
        time.sleep(SETTLE_SECONDS)
        added = resident_mb(rig) - before
        rig.server.kill()
        yield added


def first_request(rig: Rig) -> Samples:
    rig.thread().run()
    yield len(rig.model.last.raw) / 1000


def _launches(rig: Rig) -> Iterator[float]:
    """Yields the time of each spawn, once the server has shaken hands. The home is not new."""
    warm_thread(rig)
    while True:
        rig.server.close()
        start = time.monotonic()
        rig.start()
        yield start


def handshake(rig: Rig) -> Samples:
    for start in _launches(rig):
        replied = rig.server.transcript.sent_by("server")[0].at
        rig.server.close()
        yield ms(start, replied)


def cold_turn(rig: Rig) -> Samples:
    for start in _launches(rig):
        turn = rig.thread().run()
        rig.server.close()
        yield ms(start, deltas(turn)[0])


def exec_task(rig: Rig) -> Samples:
    warm_thread(rig)
    rig.server.close()
    command = [rig.command[0], "exec", "Go."]
    while True:
        start = time.monotonic()
        done = subprocess.run(
            command, cwd=rig.workspace, env=rig.env, input=b"", capture_output=True
        )
        if done.stdout.strip() != b"Done.":
            raise RuntimeError(f"exec did not answer: {done.stderr.decode()}")
        yield ms(start, time.monotonic())


class Measure(NamedTuple):
    title: str
    samples: Callable[[Rig], Samples]
    repeats: int
    target: float  # The highest ratio to the peer's figure.
    unit: str = ""  # If this is set, the target is Treadle's own figure, in this unit.


MEASURES = {
    "turn": Measure("`turn/start` to first delta, warm (ms)", warm_turn, 31, 0.15),
    "thread": Measure("`thread/start` to first delta (ms)", new_thread, 31, 0.15),
    "history": Measure("the same turn with 1 MB of history (ms)", long_history, 31, 0.25),
    "command": Measure("sandboxed command: response to next request (ms)", command, 31, 0.3),
    "patch": Measure("the same for a patch (ms)", edit, 31, 0.15),
    "burst": Measure("a burst of 20,000 deltas, 100 to an HTTP chunk (ms)", burst, 7, 0.3),
    "lag": Measure("lag of a delta paced at 5 ms (ms)", paced_lag, 11, 1.25),
    "resume": Measure("resume a 1 MB thread (ms)", resume, 5, 0.25),
    "list": Measure("list 50 of 200 threads (ms)", listing, 31, 0.1),
    "memory": Measure("memory with 1 thread (MB)", memory(1), 3, 0.5),
    "memory50": Measure("memory with 50 threads (MB)", memory(50), 3, 0.5),
    "memory-command": Measure("memory after a command (MB)", memory(1, run("true")), 3, 0.5),
    "agents": Measure("memory added by six sub-agents at work (MB)", sub_agents, 3, 10, " MB"),
    "size": Measure("size of the first request (kB)", first_request, 1, 0.3),
    "spawn": Measure("spawn to `initialize` reply (ms)", handshake, 21, 2),
    "cold": Measure("spawn to first delta (ms)", cold_turn, 21, 2),
    "exec": Measure("`exec`, from spawn to exit (ms)", exec_task, 21, 2.5),
}


def main(names: Sequence[str]) -> None:
    heading = "Measure", "Treadle", "Codex", "Ratio", "Target"
    print_table(heading, (_row(MEASURES[name]) for name in names or MEASURES))


def _row(measure: Measure) -> Sequence[object]:
    with ExitStack() as stack:
        sources = [measure.samples(stack.enter_context(bench_rig(x))) for x in (TREADLE, peer())]
        taken: list[list[float]] = [[], []]
        for _ in range(measure.repeats):
            for source, samples in zip(sources, taken, strict=True):
                samples.append(next(source))
                time.sleep(REST_SECONDS)
    ours, theirs = map(median, taken)
    verdict = "met" if (ours if measure.unit else ours / theirs) <= measure.target else "missed"
    target = f"{measure.target:g}{measure.unit}, {verdict}"
    return measure.title, ours, theirs, f"{ours / theirs:.2f}", target
