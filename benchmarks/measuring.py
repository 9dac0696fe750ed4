"""What the benchmarks share: the two servers, a clock on their transcripts, and /proc."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.peer import installed_peer
from protocol.conformance.exchange import Exchange
from protocol.conformance.replies import Step, pause, run, say, usage
from protocol.conformance.rig import Rig
from protocol.conformance.threads import Thread, Turn
from protocol.conformance.transcript import Message

TREADLE = [str(Path(sys.executable).with_name("treadle")), "app-server"]
DELTA = "item/agentMessage/delta"
PROSE = "The quick brown fox jumps over the lazy dog, and then it thinks about why it did. "

# Servers go on loading after their first reply. A warm figure must not overlap with that.
SETTLE_SECONDS = 1.5


def peer() -> list[str]:
    if not (program := installed_peer()):
        sys.exit("The peer is not installed: run this through scripts/bench.")
    return [str(program), "app-server"]


@contextmanager
def bench_rig(command: Sequence[str]) -> Iterator[Rig]:
    """A trusted git workspace with the workspace-write sandbox, on `gpt-5.5`."""
    with Rig(command) as rig:
        rig.configure(sandbox_mode="workspace-write")
        rig.trust()
        rig.write("README.md", "A project.\n")
        rig.git("add", ".")
        rig.git("commit", "--quiet", "-m", "Start")
        yield rig


def keep_out_of_tmp(rig: Rig) -> None:
    """For a real model, which nobody is watching. The rig has a $TMPDIR of its own."""
    rig.configure(sandbox_workspace_write={"exclude_slash_tmp": True})


def warm_thread(rig: Rig) -> Thread:
    thread = rig.thread()
    rig.model.script(run("true"))
    thread.run()
    time.sleep(SETTLE_SECONDS)
    return thread


def fill(rig: Rig, thread: Thread, megabytes: float) -> None:
    """Grow a thread by turns of 20 kB, whose reported size never calls for a compaction."""
    rig.model.always([usage(1000), say("Done.")])
    for _ in range(round(50 * megabytes)):
        rig.model.script([usage(1000), say(PROSE * (19_000 // len(PROSE)))])
        thread.run(PROSE * (1000 // len(PROSE)))
    rig.model.traffic.clear()


def paced(count: int, seconds: float, sent: list[float]) -> list[str | Step]:
    """Chunks for `say`, which note in `sent` when each leaves the model."""

    def send(exchange: Exchange) -> None:
        sent.append(time.monotonic())
        exchange.flush()

    one: list[str | Step] = ["word ", Step(send), pause(seconds)]
    return [pause(0.05), *one * count]


def deltas(turn: Turn) -> list[float]:
    """When each of a turn's text deltas reached the client."""
    return [message.at for message in turn.messages if message.method == DELTA]


def wait_for_end(rig: Rig, since: Message) -> Message:
    """The next turn's end. Parsing each line of a flood would make this client the slowest part."""
    return rig.server.wait_until(lambda each: b"turn/completed" in each.line, "an end", since.index)


def to_first_delta(turn: Turn) -> float:
    return ms(turn.request.at, deltas(turn)[0])


def time_request(rig: Rig, method: str, **params: object) -> float:
    request = rig.server.post(method, **params)
    reply = rig.server.reply_to(request)
    if "result" not in reply.data:
        raise RuntimeError(f"{method} failed: {reply.data}")
    return ms(request.at, reply.at)


def ms(start: float, end: float) -> float:
    return (end - start) * 1000


def process_tree(pid: int) -> list[int]:
    found = [pid]
    for each in found:
        for children in Path(f"/proc/{each}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def resident_mb(rig: Rig) -> float:
    """The resident memory of the server and all its descendants."""
    total = 0
    for pid in process_tree(rig.server.process.pid):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith("VmRSS:"))
    return total / 1024


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time, since rows are slow to come."""
    print("| " + " | ".join(heading) + " |\n" + "|-" * len(heading) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
