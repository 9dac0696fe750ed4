"""`treadle undo`: take back the last turn that changed files in this project, or redo it."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

import anyio

from app_server.cli.exec.terminal import Terminal
from app_server.cli.options import add_config_option
from app_server.home import find_home
from app_server.server import Server
from app_server.store.store import ThreadBusyError
from app_server.store.timeline import text_of
from app_server.threads.views import View
from app_server.workspace.checkpoints.restore import Order, Outcome
from app_server.workspace.git_state import find_checkout
from app_server.workspace.paths import ClientPaths, real_entry
from app_server.workspace.presentation import git_diff
from protocol.errors import RpcError

_NAMED_ONLY = "may not be the agent's, so left alone unless named"
_ONLY_COPY = "may be the only copy of a file that is gone, so left alone"


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle undo",
        description="Take back the last turn that changed files in this project. Run it again "
        "for the turn before. Your own later edits are kept.",
    )
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="only these files or folders")
    add("--redo", action="store_true", help="bring back what was last undone")
    add("-n", "--dry-run", action="store_true", help="show the diff, and change nothing")
    add("-C", "--cd", type=Path, default=Path(), metavar="DIR", help="work in this folder")
    add_config_option(add)
    options = parser.parse_args(argv)
    if not options.cd.is_dir():
        parser.error(f"--cd: {options.cd} is not a folder")
    cwd = options.cd.resolve()
    paths = {str(real_entry(cwd / path)) for path in options.paths} or None
    server = Server(find_home(), [*overrides, *options.config])
    return anyio.run(_run, server, cwd, Order([], paths, options.redo, preview=options.dry_run))


async def _run(server: Server, cwd: Path, order: Order) -> int:
    terminal, threads = Terminal(), server.threads
    async with server.running():
        try:
            thread_id, turn_id = await threads.undo.latest_turn(cwd, order.paths, redo=order.redo)
            outcome = await threads.undo.restore(thread_id, replace(order, turn_ids=[turn_id]))
            title = _title(await threads.view(thread_id), turn_id)
        except RpcError as error:
            advice = "; wait for its work to end" if isinstance(error, ThreadBusyError) else ""
            terminal.error(f"{error}{advice}")
            return 1
    terminal.line(f"{'Redo' if order.redo else 'Undo'}: {title}")
    client_paths = ClientPaths(cwd)
    for label, paths in _sections(outcome).items():
        for path in paths:
            terminal.line(client_paths.relative(path), prefix=f"  {label}: ")
    restored = set(outcome.restored)
    shown = [change for change in outcome.planned if order.preview or change.path in restored]
    top = Path(checkout.root) if (checkout := find_checkout(cwd)) else cwd
    for change in shown:
        terminal.answer(git_diff(change, top))
    if outcome.conflicts and not order.redo:
        terminal.note("To pass over a conflict and reach an earlier turn, name that turn's files.")
    return 1 if outcome.conflicts or not (outcome.restored or shown) else 0


def _sections(outcome: Outcome) -> dict[str, list[Path]]:
    explained = {*outcome.doubtful, *outcome.only_copies}
    return {
        "restored": outcome.restored,
        "changed since, so left alone": outcome.conflicts,
        _NAMED_ONLY: outcome.doubtful,
        _ONLY_COPY: outcome.only_copies,
        "already removed or renamed": outcome.missing,
        "not covered": [path for path in outcome.skipped if path not in explained],
    }


def _title(view: View, turn_id: str) -> str:
    """The start of what the user asked for."""
    entries = view.log.read("item", turn=turn_id, limit=2)
    text = next(filter(None, (text_of(view.timeline.item(entry).item) for entry in entries)), None)
    return textwrap.shorten(text, 70, placeholder="…") if text else f"turn {turn_id}"
