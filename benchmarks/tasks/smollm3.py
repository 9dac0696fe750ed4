"""Fetches SmolLM3-3B, converts it to four bits, and serves it at temperature 0 without thinking."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx

from app_server.model.embedded import conversion
from app_server.model.embedded.weights import download, fetch_once
from benchmarks.real_model import MODELS
from benchmarks.tasks.attempt import MAX_TOKENS_IN_A_STEP, Endpoint

NAME = "smollm3-3b"
WINDOW = 16_384
_REPOSITORY, _REVISION = "HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
_FILES = ["config.json", "tokenizer.json", "chat_template.jinja"]
_FILES += [f"model-0000{shard}-of-00002.safetensors" for shard in (1, 2)]


@contextmanager
def serving(threads: int, program: str | None) -> Iterator[Endpoint]:
    """`program` is a `llama-server`. Without one, this module is run to serve with the wheel."""
    weights, key = fetch_once(MODELS / NAME, _build), secrets.token_urlsafe()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = {
        "LLAMA_API_KEY": key,
        "LLAMA_ARG_MODEL": weights,
        "LLAMA_ARG_ALIAS": NAME,
        "LLAMA_ARG_HOST": "127.0.0.1",
        "LLAMA_ARG_PORT": port,
        "LLAMA_ARG_THREADS": threads,
        "LLAMA_ARG_CTX_SIZE": WINDOW,
        "LLAMA_ARG_N_PARALLEL": 1,
        "LLAMA_ARG_N_PREDICT": MAX_TOKENS_IN_A_STEP,
    }
    command = [program, "--temp", "0"] if program else [sys.executable, "-m", __name__]
    env = os.environ | {name: str(value) for name, value in settings.items()}
    url, log = f"http://127.0.0.1:{port}/v1", MODELS / f"{NAME}.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output) as child,
    ):
        try:
            while not _is_ready(url):
                if child.poll() is not None:
                    sys.exit(f"llama.cpp could not start. Its log is {log}.")
                time.sleep(0.5)
            yield Endpoint(url, NAME, key)
        finally:
            child.kill()


def _is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health").is_success
    return False


def _serve_with_wheel() -> None:
    import xllamacpp

    params, env = xllamacpp.CommonParams(), os.environ
    params.model.path, params.model_alias = env["LLAMA_ARG_MODEL"], {NAME}
    params.hostnames, params.port = [env["LLAMA_ARG_HOST"]], int(env["LLAMA_ARG_PORT"])
    params.api_keys, params.ui = [env["LLAMA_API_KEY"]], False
    params.n_ctx, params.n_parallel = WINDOW, 1
    params.n_predict, params.sampling.temp = MAX_TOKENS_IN_A_STEP, 0.0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(env["LLAMA_ARG_THREADS"])
    _server = xllamacpp.Server(params)  # It serves for as long as it is held.
    signal.pause()


def _build(staging: Path) -> None:
    print(f"Downloading {_REPOSITORY} (6.2 GB, Apache-2.0), once.", file=sys.stderr)
    download(_REPOSITORY, _REVISION, _FILES, staging / "checkpoint")
    print("Converting it for llama.cpp.", file=sys.stderr)
    _convert(conversion.Checkpoint(staging / "checkpoint"), staging / f"{NAME}.gguf")
    shutil.rmtree(staging / "checkpoint")


def _convert(checkpoint: conversion.Checkpoint, target: Path) -> None:
    writer = gguf.GGUFWriter(target, "smollm3")
    conversion.describe_network(writer, checkpoint)
    writer.add_feed_forward_length(checkpoint.config["intermediate_size"])
    conversion.describe_tokenizer(writer, checkpoint, "smaug-bpe")
    writer.add_chat_template(_template(checkpoint.folder))
    conversion.write_tensors(writer, _tensors(checkpoint), "Q4_0")


def _template(folder: Path) -> str:
    theirs = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    opening = theirs[: theirs.rindex("{#", 0, theirs.index("main loop"))]
    ours = Path(__file__).with_suffix(".jinja").read_text(encoding="utf-8")
    return ours.replace("{#- gap -#}", opening)


def _tensors(checkpoint: conversion.Checkpoint) -> Iterator[tuple[str, conversion.Tensor]]:
    yield from checkpoint.common_tensors()
    for layer in range(checkpoint.config["num_hidden_layers"]):
        for part in ("gate", "up", "down"):
            yield f"blk.{layer}.ffn_{part}", checkpoint.weight(f"layers.{layer}.mlp.{part}_proj")


if __name__ == "__main__":
    _serve_with_wheel()
