"""Twenty small tasks on a real model, for a bare loop, for Treadle, and for any other server."""

import argparse
import json
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.measuring import TREADLE, bench_rig, keep_out_of_tmp, print_table
from benchmarks.tasks.attempt import Attempt, Endpoint
from benchmarks.tasks.bare_loop import run_bare_loop
from benchmarks.tasks.catalog import TASKS, Task
from benchmarks.tasks.servers import run_on_server
from benchmarks.tasks.workspace import lay_out, passes
from protocol.conformance.rig import Rig

Harness = Callable[[Rig, str], Attempt]
Result = tuple[bool, Attempt]


def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    tasks = [task for task in TASKS if task.name in (options.task or [task.name])]
    with ExitStack() as stack:
        endpoint = _endpoint(options, stack)
        harnesses: dict[str, Harness] = {"treadle": run_on_server}
        if endpoint:
            harnesses = {"bare": partial(run_bare_loop, endpoint), **harnesses}
        harnesses = {k: v for k, v in harnesses.items() if options.only in (None, k)}
        if options.server:
            harnesses[shlex.join(options.server)] = run_on_server
        results: dict[str, list[Result]] = {}

        def rows() -> Iterator[Sequence[object]]:
            for number, (name, harness) in enumerate(harnesses.items()):
                command = TREADLE if name in ("bare", "treadle") else options.server
                with bench_rig([*command, *(f"--config={x}" for x in options.config)]) as rig:
                    _connect(rig, endpoint, options.env)
                    for task in tasks:
                        results.setdefault(name, []).append(result := _try(rig, harness, task))
                        _keep(options.transcripts, f"{number}-{task.name}", result[1])
                        yield name, task.name, *_sums([result])

        measures = ("Passed", "Steps", "Input tokens", "Output tokens")
        print_table(("Harness", "Task", *measures), rows())
    print()
    print_table(("Harness", *measures), ((name, *_sums(each)) for name, each in results.items()))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench tasks", description=__doc__)
    add = parser.add_argument
    add("--task", action="append", choices=[x.name for x in TASKS], help="run only these")
    add("--only", choices=("bare", "treadle"), help="leave out the other")
    add("--transcripts", type=Path, metavar="FOLDER", help="keep what was said and done")
    add("--threads", type=int, default=1, help="for SmolLM3; give it no core that is busy")
    add("--llama-server", metavar="PROGRAM", help="serves SmolLM3, in place of the wheel")
    add("--url", help="an OpenAI-compatible API, in place of SmolLM3")
    add("--model", default="smollm3-3b", help="the model to ask for there")
    add("--key", metavar="VARIABLE", help="the variable that holds its key")
    add(
        "-c",
        dest="config",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for the servers; `model_provider` replaces SmolLM3, and leaves out the bare loop",
    )
    add("--env", action="append", default=[], help="a variable to pass on to the servers")
    add("server", nargs="*", help="after `--`: the command of one more server")
    options = parser.parse_args(arguments)
    if unset := [name for name in (options.key, *options.env) if name and name not in os.environ]:
        parser.error(f"${unset[0]} is not set")
    return options


def _endpoint(options: argparse.Namespace, stack: ExitStack) -> Endpoint | None:
    if options.url:
        key = os.environ[options.key] if options.key else "none"
        return Endpoint(options.url.rstrip("/"), options.model, key)
    if any(each.partition("=")[0].strip() == "model_provider" for each in options.config):
        return None
    from benchmarks.tasks.smollm3 import serving

    return stack.enter_context(serving(options.threads, options.llama_server))


def _connect(rig: Rig, endpoint: Endpoint | None, variables: Sequence[str]) -> None:
    keep_out_of_tmp(rig)
    rig.env |= {name: os.environ[name] for name in variables}
    rig.configure(model=endpoint and endpoint.model)
    if endpoint:
        rig.configure_provider(base_url=endpoint.url, experimental_bearer_token=endpoint.key)


def _try(rig: Rig, harness: Harness, task: Task) -> Result:
    lay_out(rig, task)
    attempt = harness(rig, task.request)
    return passes(rig, task, attempt.answer), attempt


def _keep(folder: Path | None, name: str, attempt: Attempt) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(asdict(attempt), indent=1))


def _sums(results: Sequence[Result]) -> Sequence[str]:
    counts = [(x.steps, x.input_tokens, x.output_tokens) for _, x in results]
    passed = sum(passed for passed, _ in results)
    return f"{passed} of {len(results)}", *(f"{sum(x):,}" for x in zip(*counts, strict=True))
