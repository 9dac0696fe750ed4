"""`treadle exec`: one task in the terminal, as a client of a server in the same process.

The answer goes to stdout, and all else to stderr.
"""

import argparse
import json
import os
import select
import sys
from pathlib import Path
from typing import get_args

import anyio

from app_server.cli.exec.session import FAILED, Task, run_task
from app_server.cli.exec.terminal import Terminal
from app_server.config.load import load_config
from app_server.home import find_home
from app_server.logs import log_to_file
from app_server.model.embedded.weights import WeightsError, fetch_weights, require_extra
from app_server.model.events import ModelError
from app_server.model.providers import EMBEDDED_ID, NO_MODEL, is_configured
from app_server.server import Server
from app_server.text import decode
from protocol.errors import RpcError
from protocol.policy import SandboxMode

STDOUT_CLOSED = 141  # As a shell reports SIGPIPE.
MAX_TASK_BYTES = 1 << 20
STDIN_SECONDS = 3
STARTER_NOTE = (
    "It shows the plumbing and cannot code. For a capable model, set a provider's API key, "
    "run `treadle login`, or pass --oss."
)


def main(argv: list[str], overrides: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.cd and not options.cd.is_dir():
        parser.error(f"--cd: {options.cd} is not a folder")
    terminal = Terminal()
    text = _task_text(parser, options.task, terminal)
    cwd = (options.cd or Path()).resolve()
    overrides = [*overrides, *options.config]
    if options.profile:
        overrides.append(f"profile={json.dumps(options.profile)}")
    server = Server(find_home(), overrides)
    log_to_file(server.home)
    try:
        provider = _choose_provider(options, server, cwd, terminal)
        task = Task(
            text=text,
            cwd=cwd,
            move=options.cd is not None,
            model=options.model,
            provider=provider,
            sandbox=options.sandbox,
            resume=options.resume,
            as_json=options.json,
        )
        return anyio.run(run_task, server, task, terminal)
    except (RpcError, ModelError, WeightsError) as error:
        terminal.error(str(error))
        return FAILED
    except BrokenPipeError:
        # Python flushes stdout once more on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return STDOUT_CLOSED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle exec",
        description="Run one task. The answer goes to stdout, and the agent's work to stderr.",
    )
    add = parser.add_argument
    add("task", nargs="?", metavar="TASK", help="what to do; piped input is added to it")
    add("-m", "--model", help="the model to use")
    add("--oss", action="store_true", help="use a local server: `oss_provider`, by default Ollama")
    add("-s", "--sandbox", choices=get_args(SandboxMode), help="what commands may touch")
    add("-C", "--cd", type=Path, metavar="DIR", help="work in this folder")
    add("--resume", metavar="ID|last", help="continue a thread, or this folder's latest")
    add("--json", action="store_true", help="print the server's messages, one JSON object a line")
    add("-p", "--profile", metavar="NAME", help="use this config profile")
    add("-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="override a key")
    return parser


def _task_text(parser: argparse.ArgumentParser, argument: str | None, terminal: Terminal) -> str:
    if argument in (None, "-"):
        parts, read = [], sys.stdin is not None and (argument == "-" or not sys.stdin.isatty())
    else:
        parts, read = [str(argument)], _has_piped_input(terminal)
    if read:
        if len(data := sys.stdin.buffer.read(MAX_TASK_BYTES + 1)) > MAX_TASK_BYTES:
            parser.error("stdin holds more than 1 MiB")
        parts.append(decode(data))
    text = "\n\n".join(part for part in parts if part.strip())
    if not text:
        parser.error("give a task, as an argument or on stdin")
    return text


def _has_piped_input(terminal: Terminal) -> bool:
    """A script may hand down a pipe that nobody writes to or closes, so the wait is bounded."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    if select.select([sys.stdin], [], [], STDIN_SECONDS)[0]:
        return True
    terminal.note(f"Nothing came on stdin in {STDIN_SECONDS} seconds, so it is not read.")
    return False


def _choose_provider(
    options: argparse.Namespace, server: Server, cwd: Path, terminal: Terminal
) -> str | None:
    """The provider to name, if not the configured one. The embedded model is fetched here."""
    home, config = server.home, load_config(server, cwd)
    provider = config.oss_provider if options.oss else None
    # A named model or a stored thread says that the user means a particular one.
    if not (provider or options.model or options.resume or is_configured(config, home)):
        try:
            require_extra()
        except WeightsError as error:
            raise WeightsError(f"{NO_MODEL}\n\n{error}") from None
        provider = EMBEDDED_ID
        terminal.note("No provider or credentials are set up, so this runs on the embedded model.")
        if not (config.local and config.local.model):
            terminal.note(STARTER_NOTE)
    if (provider or config.model_provider) == EMBEDDED_ID:
        fetch_weights(config.local.model if config.local else None, home.folder("models"))
    return provider
