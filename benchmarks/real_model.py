"""Ten turns with a restart after the fifth, for each server, on the embedded model."""

import json
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from app_server.model.embedded.weights import fetch_weights
from benchmarks.measuring import (
    TREADLE,
    bench_rig,
    keep_out_of_tmp,
    peer,
    print_table,
    to_first_delta,
)
from protocol.conformance.expect import Json

MODELS = Path.home() / ".cache" / "treadle-benchmarks"
WORDS = ("apple", "river", "stone", "cloud", "tiger", "piano", "lemon", "forest", "candle", "ocean")


def starter() -> Path:
    MODELS.mkdir(parents=True, exist_ok=True)
    return fetch_weights(None, MODELS)


@contextmanager
def _llama() -> Iterator[Json]:
    """A fresh server, so that neither contestant finds the other's prompts in its cache."""
    key = secrets.token_urlsafe()
    settings = {"source": None, "folder": str(MODELS), "key": key, "context_window": 16_384}
    command = [sys.executable, "-P", "-m", "app_server.model.embedded.serve"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin
        assert child.stdout
        child.stdin.write(json.dumps(settings | {"threads": 2}).encode() + b"\n")
        child.stdin.flush()
        address = json.loads(child.stdout.readline())["address"]
        yield {"base_url": f"{address}/v1", "experimental_bearer_token": key}


def _row(name: str, command: Sequence[str]) -> Sequence[object]:
    with _llama() as provider, bench_rig(command) as rig:
        rig.configure(model="granite", approval_policy="never")
        keep_out_of_tmp(rig)
        rig.configure_provider(**provider)
        thread = rig.thread()
        waits, requests = [], []
        for number, word in enumerate(WORDS):
            if number == len(WORDS) // 2:
                rig.restart()
                thread = rig.resume(thread)
            turn = thread.run(f"Without using a tool, write one short sentence about: {word}.")
            waits.append(to_first_delta(turn))
            requests += [x["tokenUsage"]["last"] for x in turn.sent("thread/tokenUsage/updated")]
    prompt = [each["inputTokens"] for each in requests]
    cached = [each["cachedInputTokens"] for each in requests]
    # What an earlier request had already sent, and so could have come from the cache.
    reusable = sum(prompt[:-1])
    missed = sum(max(0, sent - hit) for sent, hit in zip(prompt, cached[1:], strict=False))
    share = f"{sum(cached[1:]) / sum(prompt[1:]):.1%}"
    return (
        name,
        waits[0],
        median(waits[1:]),
        prompt[0],
        sum(prompt),
        share,
        f"{missed} of {reusable}",
    )


def main(arguments: Sequence[str]) -> None:
    heading = ["", "First token, turn 1 (ms)", "later turns (ms)", "Prompt tokens, first request"]
    heading += ["all requests", "From cache, after the first", "Old tokens computed again"]
    print_table(heading, (_row(*each) for each in (("Treadle", TREADLE), ("Codex", peer()))))
