"""The child process that runs llama.cpp's server.

It reads one JSON line of settings, so that the key is in no argv or environment, and answers
with one line: `{"address": ...}` or `{"error": ...}`. It ends when its stdin closes, which is
also how it learns that its parent was killed.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from app_server.model.embedded.weights import WeightsError, fetch_weights, model_name


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    # llama.cpp prints to stdout, which must carry our answer alone.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watcher = threading.Thread(target=_exit_with_parent)
    watcher.start()
    try:
        server = _start(settings)
        outcome = {"address": server.listening_address}
    except WeightsError as error:
        outcome = {"error": str(error)}
    except Exception as error:
        outcome = {"error": f"llama.cpp could not start: {error}"}
    print(json.dumps(outcome), file=answer, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _start(settings: dict[str, Any]) -> Any:
    weights = fetch_weights(settings["source"], Path(settings["folder"]))
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.model_alias = {model_name(settings["source"])}
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [settings["key"]]
    params.ui = params.endpoint_slots = False
    params.n_ctx = settings["context_window"]
    params.n_parallel = 1
    params.cache_ram_mib = 1024  # Prompts of other threads; llama.cpp would take 8 GiB.
    threads = settings["threads"] or _half_the_processors()
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    if settings["source"] is None:
        params.sampling.temp = 0.0  # A model this small calls tools well only at its surest.
        params.n_predict = 1024  # It may also repeat itself until the window is full.
    return xllamacpp.Server(params)


def _half_the_processors() -> int:
    """llama.cpp's threads spin while they wait for each other, so they crawl on a shared core."""
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, usable // 2)


if __name__ == "__main__":
    main()
