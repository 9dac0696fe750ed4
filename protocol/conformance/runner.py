"""Plays scenarios against a server command, each on a rig of its own and within a time limit."""

import contextlib
import threading
import time
import traceback
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from .expect import MismatchError
from .invariants import Violation, check_rig
from .rig import Rig
from .rules import Level, Rule, Scenario
from .schemas import Schema

# How long a server that has failed a scenario gets to exit before it is killed.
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
    command: Sequence[str]
    schemas: Sequence[Schema]
    levels: Collection[Level]  # of the invariants to check
    time_limit: float
    _rigs: set[Rig] = field(default_factory=set)

    def run_all(self, scenarios: Sequence[Scenario], jobs: int) -> Generator[Outcome, None, None]:
        """Outcomes as they come. Closing the iterator ends the servers that are running."""
        pool = ThreadPoolExecutor(jobs)
        try:
            for done in as_completed([pool.submit(self.run, each) for each in scenarios]):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for rig in list(self._rigs):
                rig.abandon(InterruptedError("the run was stopped"))
                rig.kill()
            pool.shutdown()

    def run(self, scenario: Scenario) -> Outcome:
        outcome, began = Outcome(scenario.rule, scenario.name), time.monotonic()
        with Rig(self.command) as rig:
            self._rigs.add(rig)
            outcome.failure = self._play(scenario, rig)
            self._rigs.discard(rig)
            violations = check_rig(rig, self.schemas)
        outcome.violations = [each for each in violations if each.rule.level in self.levels]
        outcome.seconds = time.monotonic() - began
        return outcome

    def _play(self, scenario: Scenario, rig: Rig) -> str | None:
        failures: list[str] = []

        def play() -> None:
            try:
                scenario.play(rig)
                rig.close()
            except Exception as fault:
                failures.append(_describe(next(iter(rig.model.faults), fault), scenario, rig))

        player = threading.Thread(target=play, daemon=True)
        player.start()
        player.join(self.time_limit)
        if player.is_alive():
            rig.abandon(TimeoutError(f"still waiting at the time limit of {self.time_limit:g} s"))
            player.join(GRACE)
            failures.append(f"expected: an end within {self.time_limit:g} s\n  actual: none")
        if failures:
            _wind_down(rig)
        return failures[0] if failures else None


def _wind_down(rig: Rig) -> None:
    """Let the servers exit in good order if they will, so that the invariants see all they say."""

    def close() -> None:
        with contextlib.suppress(Exception):
            rig.close()

    closer = threading.Thread(target=close, daemon=True)
    closer.start()
    closer.join(GRACE)
    rig.kill()


def _describe(fault: Exception, scenario: Scenario, rig: Rig) -> str:
    # Any other exception, such as a KeyError for a missing member, is a finding too.
    lines = [str(fault) if isinstance(fault, MismatchError) else f"  actual: {fault!r}"]
    for frame in traceback.extract_tb(fault.__traceback__):
        if frame.filename == scenario.play.__code__.co_filename:
            lines.append(f"      at: {scenario.area}.py:{frame.lineno}: {frame.line}")
    for server in rig.servers[-1:]:
        lines.append(server.transcript.around())
        lines += [f"  stderr: {line}" for line in server.stderr.splitlines()[-10:]]
    return "\n".join(lines)
