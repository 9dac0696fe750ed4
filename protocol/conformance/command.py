"""The command line of `treadle conformance`."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Collection, Generator, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from . import reports
from .client_invariants import CLIENT_INVARIANTS
from .evidence import Evidence
from .invariants import SERVER_INVARIANTS, calls_have_one_output
from .rules import LEVELS, Level, Scenario
from .runner import Outcome, Runner
from .scenarios import all_scenarios
from .schemas import OwnTypes, Schema, SchemaFolder
from .transcript import Transcript

VIOLATIONS_SHOWN = 5  # for each invariant, of a recorded conversation


def main(argv: list[str]) -> int:
    """Returns 0 if all passed and 1 if any failed. Exits with 2 for a mistake in the arguments."""
    parser = _parser()
    options = parser.parse_args(argv)
    levels: Sequence[Level] = options.level or LEVELS
    began = time.monotonic()
    try:
        schemas: list[Schema] = [SchemaFolder(options.schema) if options.schema else OwnTypes()]
        if options.transcript:
            if options.server or options.only or options.list:
                parser.error("--transcript checks a file: it takes no server, --only or --list")
            outcomes, total = _check_transcript(options.transcript, schemas, levels)
        else:
            scenarios = _select(options.only, levels)
            if options.list:
                print("\n".join(f"{s.rule.id:10} {s.rule.level:7} {s.name}" for s in scenarios))
                return 0
            up_to = LEVELS[: max(map(LEVELS.index, levels)) + 1]
            runner = Runner(
                _resolve(options.server), schemas, up_to, options.timeout, options.fresh
            )
            outcomes, total = runner.run_all(scenarios, options.jobs), len(scenarios)
        for path in filter(None, (options.json, options.junit)):
            path.write_text("")  # Fail now, not after the run.
    except (OSError, ValueError) as fault:
        parser.error(str(fault))
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    finished = _follow(outcomes, total)
    signal.signal(signal.SIGTERM, usual)
    print(reports.findings(finished))
    print(reports.summary(finished, time.monotonic() - began))
    for path, render in ((options.json, reports.as_json), (options.junit, reports.as_junit)):
        if path:
            path.write_text(render(finished), encoding="utf-8")
    if len(finished) < total:
        print(f"Stopped with {total - len(finished)} scenarios left.", file=sys.stderr)
        return 130
    return 0 if all(outcome.passed for outcome in finished) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle conformance",
        usage="%(prog)s [options] (-- SERVER COMMAND... | --transcript FILE)",
        description="Check a server, or both sides of a recorded conversation, against the "
        "protocol's numbered rules. No model or key is needed.",
    )
    add = parser.add_argument
    add("server", nargs="*", help="the command that starts the server on stdio")
    add("--level", action="append", choices=LEVELS, help="check only this level; repeatable")
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help="a rule (STEER-2), an area (STEER), a scenario's name or a glob; repeatable",
    )
    add("--list", action="store_true", help="list the selected scenarios, and run none")
    add("--schema", type=Path, metavar="DIR", help="validate against this generated JSON Schema")
    add("--timeout", type=_positive, default=60, metavar="SECONDS", help="per scenario (60)")
    jobs = min((os.cpu_count() or 1) + 1, 8)
    add("--jobs", type=_positive, default=jobs, metavar="N", help=f"scenarios at once ({jobs})")
    add("--fresh", action="store_true", help="start a new server for every scenario")
    add("--json", type=Path, metavar="FILE", help="write a JSON report")
    add("--junit", type=Path, metavar="FILE", help="write a JUnit report")
    add("--transcript", type=Path, metavar="FILE", help="check what `treadle tap` recorded")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _select(patterns: list[str], levels: Collection[Level]) -> list[Scenario]:
    def names(scenario: Scenario, pattern: str) -> bool:
        rule = scenario.rule
        known = (rule.id, rule.number[0], scenario.name, *scenario.name.split("."))
        return any(fnmatchcase(name.lower(), pattern.lower()) for name in known)

    scenarios = [each for each in all_scenarios() if each.rule.level in levels]
    for pattern in patterns:
        if not any(names(each, pattern) for each in scenarios):
            raise ValueError(f"no scenario at {' or '.join(levels)} level matches {pattern!r}")
    return [each for each in scenarios if any(names(each, p) for p in patterns or ["*"])]


def _resolve(command: list[str]) -> list[str]:
    """Servers start in a scratch folder, so paths relative to this one are made absolute."""
    if not command:
        raise ValueError("give the server's command after --, such as: -- treadle app-server")
    if not shutil.which("git"):
        raise ValueError("git is not on PATH, and each scenario's workspace is a git repository")
    program = shutil.which(command[0])
    if program is None:
        raise ValueError(f"{command[0]}: no such program")
    arguments = [os.path.abspath(word) if _is_path(word) else word for word in command[1:]]
    return [os.path.abspath(program), *arguments]


def _is_path(word: str) -> bool:
    """A folder counts only if spelled as a path: `-m server` names a module, even beside one."""
    return os.path.isfile(word) or (os.path.isdir(word) and ("/" in word or word in (".", "..")))


def _check_transcript(
    path: Path, schemas: Sequence[Schema], levels: Collection[Level]
) -> tuple[Generator[Outcome, None, None], int]:
    evidence = Evidence(Transcript.load(path), schemas)
    if not evidence.transcript.messages:
        raise ValueError(f"{path} holds no messages")
    outcomes = [
        Outcome(
            each.rule,
            each.faults.__name__,
            violations=list(islice(each.violations(evidence), VIOLATIONS_SHOWN)),
        )
        for each in (*CLIENT_INVARIANTS, *SERVER_INVARIANTS)
        # A recording has no requests to the model.
        if each.rule.level in levels and each is not calls_have_one_output
    ]
    return (outcome for outcome in outcomes), len(outcomes)


def _follow(outcomes: Generator[Outcome, None, None], total: int) -> list[Outcome]:
    """Print progress, and return the outcomes, or those before a Ctrl-C, in the rules' order."""
    finished: list[Outcome] = []
    with suppress(KeyboardInterrupt), closing(outcomes):
        for outcome in outcomes:
            finished.append(outcome)
            print(reports.progress_line(outcome, len(finished), total), flush=True)
    return sorted(finished, key=lambda outcome: outcome.rule.number)
