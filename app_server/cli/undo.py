"""`treadle undo`: take back the last turn that changed files in this project, or redo it."""

import argparse
import textwrap
from pathlib import Path

import anyio

from app_server.cli.exec.terminal import Terminal
from app_server.config.load import load_config
from app_server.config.trust import project_root
from app_server.handlers.editor import restore_turn
from app_server.home import find_home
from app_server.scope import ServerScope
from app_server.store.timeline import Timeline, text_of
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import LoadedThread
from app_server.workspace.checkpoints.history import Checkpoints
from app_server.workspace.checkpoints.record import Record
from app_server.workspace.checkpoints.repository import CheckpointError
from app_server.workspace.paths import Spelling, real_entry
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
    server = ServerScope(find_home(), [*overrides, *options.config])
    return anyio.run(_run, server, cwd, paths, options.redo)


async def _run(server: ServerScope, cwd: Path, paths: list[Path] | None, redo: bool) -> int:
    terminal, status = Terminal(), 1
    async with server.running():
        try:
            record = _latest(server, cwd, paths, redo)
            async with server.get(LoadedThreads).borrow(record.thread_id) as thread:
                outcome = await restore_turn(thread, record.turn_id, paths, redo=redo)
                terminal.line(f"{'Redo' if redo else 'Undo'}: {_title(thread, record.turn_id)}")
        except (RpcError, CheckpointError, OSError) as error:
            held = "active writer" in str(error)
            terminal.error(f"{error}{'; close it there, or undo from there' if held else ''}")
        else:
            spelling = Spelling(cwd)
            for kind, label in _LABELS.items():
                for path in getattr(outcome, kind):
                    terminal.line(spelling.relative(path), prefix=f"  {label}: ")
            status = 1 if outcome.conflicts or not outcome.restored else 0
    return status


def _latest(server: ServerScope, cwd: Path, paths: list[Path] | None, redo: bool) -> Record:
    config, store = load_config(server, cwd), server.get(LoadedThreads).store
    root = project_root(config, cwd)
    for record in server.get(Checkpoints).repository.records(by_last_saved=redo):
        thread = store.find(record.thread_id) if record.selected(paths, undone=redo) else None
        if thread and project_root(config, Path(thread.cwd)) == root:
            return record
    raise RpcError(f"nothing to {'redo' if redo else 'undo'} in {root}")


def _title(thread: LoadedThread, turn_id: str) -> str:
    """The start of what the user asked for."""
    timeline = Timeline(thread.log)
    entries = thread.log.read("item", turn=turn_id, limit=2)
    text = next(filter(None, (text_of(timeline.item(entry).item) for entry in entries)), None)
    return textwrap.shorten(text, 70, placeholder="…") if text else f"turn {turn_id}"
