"""`treadle exec`: one task in the terminal, as a client of a server in the same process.

The answer goes to stdout, and all else to stderr.
"""

import sys

import anyio

from app_server.cli import STDOUT_CLOSED
from app_server.cli.exec.options import Options, UsageError, parse_options
from app_server.cli.exec.session import FAILED, run_task
from app_server.cli.exec.task import Task, read_task
from app_server.cli.exec.terminal import Terminal
from app_server.config.load import load_config
from app_server.home import find_home
from app_server.logs import log_to_file
from app_server.model.embedded.weights import WeightsError, fetch_weights, require_extra
from app_server.model.events import ModelError
from app_server.model.providers import EMBEDDED_ID, NO_MODEL, is_configured
from app_server.server import Server
from app_server.workspace.git_state import find_checkout
from protocol.errors import RpcError

BAD_ARGUMENTS = 2
STARTER_NOTE = (
    "It shows the plumbing and cannot code. For a capable model, set a provider's API key, "
    "run `treadle login`, or pass --oss."
)
# Codex's SDK matches the first five words.
OUTSIDE_GIT = (
    "Not inside a trusted directory: {} is in no git repository. "
    "To run there, add --skip-git-repo-check."
)


def main(argv: list[str], overrides: list[str]) -> int:
    terminal = Terminal()
    if sys.stdout is None:
        terminal.error("stdout is closed. To discard the answer, send it to /dev/null.")
        return STDOUT_CLOSED
    try:
        options = parse_options(argv)
        terminal = Terminal(options.color, may_ask=options.output != "json")
        return _run(read_task(options, terminal), overrides, terminal)
    except UsageError as error:
        terminal.error(f"{error}\nSee `treadle exec --help`.")
        return BAD_ARGUMENTS
    except (RpcError, ModelError, WeightsError) as error:
        terminal.error(str(error))
        return FAILED


def _run(task: Task, overrides: list[str], terminal: Terminal) -> int:
    options = task.options
    if _needs_git(options) and not find_checkout(task.cwd):
        raise RpcError(OUTSIDE_GIT.format(task.cwd))
    home = find_home()._replace(
        reads_config=not options.ignore_user_config, reads_rules=not options.ignore_rules
    )
    server = Server(home, [*overrides, *options.overrides])
    # Editors list what a person ran, but not the many threads of a program.
    if options.output == "json":
        server.thread_source = "exec"
    log_to_file(home)
    return anyio.run(run_task, server, task, _choose_provider(task, server, terminal), terminal)


def _needs_git(options: Options) -> bool:
    return options.follows_codex and not (options.skip_git_repo_check or options.bypass)


def _choose_provider(task: Task, server: Server, terminal: Terminal) -> str | None:
    """The provider to name, if not the configured one. The embedded model is fetched here."""
    options, home, config = task.options, server.home, load_config(server, task.cwd)
    provider = options.local_provider or (config.oss_provider if options.oss else None)
    # A named model or a stored thread says that the user means a particular one.
    if not (provider or options.model or options.continues or is_configured(config, home)):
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
