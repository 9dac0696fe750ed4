"""The entry point. Each subcommand is a module, and only the chosen one is imported."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module

from app_server.cli import INTERRUPTED, STDOUT_CLOSED, VERSION, discard_output, first_cause

# The module of each subcommand, and its line in the help.
SUBCOMMANDS = {
    "app-server": ("serve", "serve an editor over stdio or a socket"),
    "exec": ("exec", "run one task in the terminal"),
    "undo": ("undo", "take back the file changes of the last turn"),
    "worktree": ("worktree", "list, apply, keep or discard the worktrees of threads"),
    "import": ("import_threads", "bring in threads from Codex"),
    "login": ("login", "store an API key, or sign in with ChatGPT"),
    "logout": ("logout", "forget the stored credentials"),
    "doctor": ("doctor", "check the sandbox, the config and the provider"),
    "hooks": ("hooks", "list the hooks of this folder, or trust them"),
    "cache": ("cache", "discard what commands have added to the sandbox's tool caches"),
    "conformance": ("conformance", "test a server, or a transcript, against the protocol"),
    "tap": ("tap", "record the conversation between a client and a server"),
}

USAGE = """\
usage: treadle [-c KEY=VALUE]... COMMAND [ARGUMENT...]

commands:
{commands}

options:
  -c, --config KEY=VALUE  override a config.toml key, before or after the command
  -V, --version           print the version
  -h, --help              print this, or after a command, its help"""


def main() -> int:
    # Loading makes many objects and no garbage, so collect rarely. A server ends this once warm.
    gc.set_threshold(500_000)
    try:
        status = _run(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except* KeyboardInterrupt:
        status = INTERRUPTED
    except* OSError as group:
        status = _explain(first_cause(group))
    finally:
        gc.freeze()  # The process is about to end, and a last collection would only delay that.
    return status


def _run(arguments: list[str]) -> int:
    overrides = []
    while arguments and arguments[0].startswith("-"):
        option = arguments.pop(0)
        if option in ("-V", "--version"):
            print(VERSION)
            return 0
        if option in ("-h", "--help"):
            print(_usage())
            return 0
        if option in ("-c", "--config") and arguments:
            overrides.append(arguments.pop(0))
        elif option.startswith(("--config=", "-c")) and "=" in option:
            overrides.append(option.removeprefix("--config").removeprefix("-c").removeprefix("="))
        elif "exec" in arguments:  # Codex takes the options of `exec` before its name, too.
            arguments.remove("exec")
            arguments[:0] = ["exec", option]
        else:
            return _refuse(f"unknown or incomplete option {option}")
    if not arguments or arguments[0] not in SUBCOMMANDS:
        return _refuse(f"unknown command {arguments[0]}" if arguments else "no command given")
    if sys.platform == "win32":
        return _refuse("on Windows, run Treadle inside WSL: it has no native sandbox there")
    _ignore_python_path()
    module = import_module(f"app_server.cli.{SUBCOMMANDS[arguments[0]][0]}")
    status: int = module.main(arguments[1:], overrides)
    return status


def _explain(error: BaseException) -> int:
    with suppress(OSError):
        print(end="", flush=True)
    discard_output(1)
    if isinstance(error, BrokenPipeError):
        return STDOUT_CLOSED
    try:
        os.getcwd()
    except FileNotFoundError:
        print("treadle: the current folder has been deleted", file=sys.stderr)
    else:
        print(f"treadle: {error}", file=sys.stderr)
    return 1


def _ignore_python_path() -> None:
    """A workspace is often on it, where a command could write a module that we import later."""
    if given := os.environ.get("PYTHONPATH"):
        ours = os.path.abspath(f"{__file__}/../../..")
        foreign = {os.path.abspath(each) for each in given.split(os.pathsep)} - {ours}
        sys.path[:] = [each for each in sys.path if each not in foreign]


def _usage() -> str:
    lines = (f"  {name:<12} {summary}" for name, (_, summary) in SUBCOMMANDS.items())
    return USAGE.format(commands="\n".join(lines))


def _refuse(reason: str) -> int:
    print(f"treadle: {reason}\n\n{_usage()}", file=sys.stderr)
    return 2
