"""`treadle undo`: take back the last turn that changed files in this project, or redo it."""

import argparse
import textwrap
from pathlib import Path

import anyio

from app_server.cli.exec.terminal import Terminal
from app_server.home import find_home
from app_server.server import Server
from app_server.store.store import ThreadBusyError
from app_server.store.timeline import text_of
from app_server.threads.views import View
from app_server.workspace.paths import ClientPaths, real_entry
from protocol.errors import RpcError

_LABELS = {
    "restored": "restored",
    "conflicts": "changed since, so left alone",
    "skipped": "not covered",
}


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle undo",
        description="Take back the last turn that changed files in this project. Run it again "
        "for the turn before. Your own later edits are kept.",
    )
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="only these files or folders")
    add("--redo", action="store_true", help="bring back what was last undone")
    add("-C", "--cd", type=Path, default=Path(), metavar="DIR", help="work in this folder")
    add("-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="override a key")
    options = parser.parse_args(argv)
    if not options.cd.is_dir():
        parser.error(f"--cd: {options.cd} is not a folder")
    cwd = options.cd.resolve()
    paths = [real_entry(cwd / path) for path in options.paths] or None
    server = Server(find_home(), [*overrides, *options.config])
    return anyio.run(_run, server, cwd, paths, options.redo)


async def _run(server: Server, cwd: Path, paths: list[Path] | None, redo: bool) -> int:
    terminal, threads = Terminal(), server.threads
    async with server.running():
        try:
            thread_id, turn_id = await threads.undo.latest_turn(cwd, paths, redo=redo)
            outcome = await threads.undo.restore(thread_id, turn_id, paths, redo=redo)
            title = _title(await threads.view(thread_id), turn_id)
        except RpcError as error:
            advice = "; wait for its work to end" if isinstance(error, ThreadBusyError) else ""
            terminal.error(f"{error}{advice}")
            return 1
    terminal.line(f"{'Redo' if redo else 'Undo'}: {title}")
    client_paths = ClientPaths(cwd)
    for kind, label in _LABELS.items():
        for path in getattr(outcome, kind):
            terminal.line(client_paths.relative(path), prefix=f"  {label}: ")
    return 1 if outcome.conflicts or not outcome.restored else 0


def _title(view: View, turn_id: str) -> str:
    """The start of what the user asked for."""
    entries = view.log.read("item", turn=turn_id, limit=2)
    text = next(filter(None, (text_of(view.timeline.item(entry).item) for entry in entries)), None)
    return textwrap.shorten(text, 70, placeholder="…") if text else f"turn {turn_id}"
