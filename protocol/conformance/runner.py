"""Plays scenarios against a server command, each within a time limit."""

import contextlib
import subprocess
import threading
import time
import traceback
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Self

from .expect import MismatchError, printable
from .invariants import Violation, check_rig
from .rig import Rig
from .rules import Level, Rule, Scenario
from .schemas import Schema
from .server import Launch
from .sharing import SharedRig

# How long a server that has run out of time gets to exit before it is killed.
GRACE = 5.0


@dataclass
class Outcome:
    rule: Rule
    name: str
    seconds: float = 0
    failure: str | None = None  # how the scenario's own rule was broken
    violations: list[Violation] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.failure is None and not self.violations

    @property
    def kept_its_rule(self) -> bool:
        return self.failure is None and all(each.rule != self.rule for each in self.violations)


@dataclass
class Runner:
    """Use it in a `with`, which ends the servers that scenarios share."""

    command: Sequence[str]
    schemas: Sequence[Schema]
    levels: Collection[Level]  # of the invariants to check
    time_limit: float
    fresh: bool = False  # whether every scenario gets a rig of its own
    launch: Launch = subprocess.Popen
    _busy: set[Rig] = field(default_factory=set)
    _idle: SimpleQueue[SharedRig] = field(default_factory=SimpleQueue)
    _stopping: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while not self._idle.empty():
            self._idle.get().__exit__()

    def run_all(self, scenarios: Sequence[Scenario], jobs: int) -> Generator[Outcome, None, None]:
        """Outcomes as they come. Closing the iterator ends the servers that are running."""
        with self, ThreadPoolExecutor(jobs) as pool:
            try:
                for done in as_completed([pool.submit(self.run, each) for each in scenarios]):
                    yield done.result()
            finally:
                self._stopping = True
                pool.shutdown(wait=False, cancel_futures=True)
                for rig in list(self._busy):
                    rig.abandon(InterruptedError("the run was stopped"))

    def run(self, scenario: Scenario) -> Outcome:
        began = time.monotonic()
        outcome = None if self.fresh else self._run_shared(scenario)
        if outcome is None:
            with Rig(self.command, self.launch) as rig:
                outcome = self._judge(scenario, rig)
        outcome.seconds = time.monotonic() - began
        return outcome

    def _run_shared(self, scenario: Scenario) -> Outcome | None:
        """None if the scenario turns out to need a rig of its own."""
        try:
            rig = self._idle.get_nowait()
        except Empty:
            rig = SharedRig(self.command, self.launch).__enter__()
        with contextlib.ExitStack() as discard:
            discard.push(rig)
            outcome, outgrown = self._judge(scenario, rig), rig.outgrown
            if not rig.abandoned and (outgrown or outcome.failure is None):
                with contextlib.suppress(OSError):  # A folder that cannot be emptied.
                    rig.renew()
                    discard.pop_all()
                    self._idle.put(rig)
        return None if outgrown else outcome

    def _judge(self, scenario: Scenario, rig: Rig) -> Outcome:
        self._busy.add(rig)
        if self._stopping:
            rig.abandon(InterruptedError("the run was stopped"))
        failure = self._play(scenario, rig)
        self._busy.discard(rig)
        violations = [v for v in check_rig(rig, self.schemas) if v.rule.level in self.levels]
        return Outcome(scenario.rule, scenario.name, failure=failure, violations=violations)

    def _play(self, scenario: Scenario, rig: Rig) -> str | None:
        failures: list[str] = []

        def play() -> None:
            try:
                scenario.play(rig)
                rig.close()
            except BaseException as fault:  # Whatever else ended this thread would pass as success.
                failures.append(_describe(next(iter(rig.model.faults), fault), scenario, rig))
                # An orderly exit lets the invariants see all that the servers had to say.
                with contextlib.suppress(Exception):
                    rig.close()

        # On its own thread, since a scenario may be stuck where no deadline reaches: in a write.
        player = threading.Thread(target=play, daemon=True)
        player.start()
        deadline = time.monotonic() + self.time_limit
        while player.is_alive() and not rig.abandoned:
            player.join(0.1)
            if time.monotonic() > deadline:
                limit = f"the time limit of {self.time_limit:g} s"
                rig.abandon(TimeoutError(f"still waiting at {limit}"))
        player.join(GRACE)
        if player.is_alive():
            failures.append(f"expected: the scenario to end\n  actual: {rig.abandoned}")
            rig.kill()
        return failures[0] if failures else None


def _describe(fault: BaseException, scenario: Scenario, rig: Rig) -> str:
    # Any other exception, such as a KeyError for a missing member, is a finding too.
    lines = [str(fault) if isinstance(fault, MismatchError) else f"  actual: {fault!r}"]
    for frame in traceback.extract_tb(fault.__traceback__):
        if frame.filename == scenario.play.__code__.co_filename:
            lines.append(f"      at: {scenario.area}.py:{frame.lineno}: {frame.line}")
    for server in rig.servers[-1:]:
        lines.append(server.transcript.around())
        lines += [f"  stderr: {printable(line)}" for line in server.stderr.splitlines()[-10:]]
    return "\n".join(lines)
