"""`treadle worktree`: list the worktrees that threads work in, and apply, keep or discard them."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from app_server.cli.connecting import connected
from app_server.cli.exec.terminal import Terminal
from app_server.cli.options import add_config_option
from app_server.home import find_home
from app_server.logs import log_to_file
from app_server.server import Server
from app_server.threads.worktrees import HOLDS_WORK
from app_server.workspace.paths import ClientPaths
from protocol import worktrees as wire
from protocol.client import Client
from protocol.errors import RpcError

_IGNORED = "ignored by git, so left in the worktree"


def main(argv: list[str], overrides: list[str]) -> int:
    arguments = ["list", *argv] if argv in ([], ["--all"]) else argv
    options, terminal = _parser().parse_args(arguments), Terminal()
    server = Server(find_home(), [*overrides, *options.config])
    log_to_file(server.home)

    async def run() -> bool:
        async with connected(server) as client:
            is_whole: bool = await options.action(client, terminal, options)
        return is_whole

    try:
        return 0 if anyio.run(run) else 1
    except RpcError as error:
        terminal.error(str(error))
        if error.message.startswith(HOLDS_WORK):
            terminal.note("To do so, add --force.")
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle worktree",
        description="Manage the worktrees that `treadle exec --worktree` and editors have made.",
    )
    commands = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for name, action, summary in (
        ("list", _list, "show those of this checkout, and what each holds"),
        ("apply", _apply, "merge its changes into your checkout"),
        ("undo", _undo, "take back the last apply"),
        ("keep", _keep, "commit its changes to a branch"),
        ("discard", _discard, "remove it"),
    ):
        parsers[name] = each = commands.add_parser(name, help=summary, description=summary)
        each.set_defaults(action=action)
        add_config_option(each.add_argument)
        if name != "list":
            each.add_argument("id", metavar="ID", help="the id of its thread")
        if name in ("apply", "undo"):
            each.add_argument("paths", nargs="*", default=[], type=os.path.abspath, metavar="PATH")
    parsers["list"].add_argument("--all", action="store_true", help="those of every checkout")
    parsers["apply"].add_argument(
        "--overwrite", action="store_true", help="replace your version of each PATH"
    )
    parsers["keep"].add_argument("branch", nargs="?", metavar="BRANCH")
    parsers["keep"].add_argument("-m", "--message", help="the commit's message")
    parsers["discard"].add_argument(
        "--force", action="store_true", help="even if its work was neither applied nor kept"
    )
    return parser


async def _list(client: Client, terminal: Terminal, options: argparse.Namespace) -> bool:
    query = wire.WorktreeListParams(cwd=None if options.all else os.getcwd())
    found = (await client.request(query, wire.WorktreeListResponse)).data
    for each in found:
        facts = [f"cannot be read: {each.error}"] if each.error else []
        facts += [f"{len(each.changed)} to apply"] * bool(each.changed)
        facts += [f"{len(each.ignored)} ignored by git"] * bool(each.ignored)
        facts += [f"{each.commits} commit(s) on no branch"] * bool(each.commits)
        facts += [f"kept as {each.branch}"] * bool(each.branch)
        facts += ["safe to discard"] * (not each.holds_work)
        facts += ["its thread is gone"] * each.leftover
        facts += [f"of {each.checkout}"] * options.all
        terminal.answer(f"{each.thread_id}  {each.path}  {', '.join(facts)}\n")
    if not found:
        terminal.note(
            "There are no worktrees." if options.all else "This checkout has no worktrees."
        )
    return True


async def _apply(client: Client, terminal: Terminal, options: argparse.Namespace) -> bool:
    order = wire.WorktreeApplyParams(
        thread_id=options.id, paths=options.paths or None, overwrite=options.overwrite
    )
    done = await client.request(order, wire.WorktreeApplyResponse)
    sections = {
        "applied": done.applied,
        "conflicts with your version, so left alone": done.conflicts,
        "cannot be applied": done.skipped,
        _IGNORED: done.ignored,
    }
    _report(terminal, sections, "There is nothing to apply.")
    if done.conflicts:
        terminal.note("Merge those by hand, or name them with --overwrite to replace your version.")
    if (done.skipped or done.ignored) and not options.paths:
        terminal.note("A file that is ignored, or that sets up tools, is applied if you name it.")
    return not (done.conflicts or done.skipped)


async def _undo(client: Client, terminal: Terminal, options: argparse.Namespace) -> bool:
    order = wire.WorktreeUndoParams(thread_id=options.id, paths=options.paths or None)
    done = await client.request(order, wire.WorktreeUndoResponse)
    sections = {
        "restored": done.restored,
        "changed since, so left alone": done.conflicts,
        "cannot be restored": done.skipped,
    }
    _report(terminal, sections, "There is nothing to undo.")
    return bool(done.restored) and not (done.conflicts or done.skipped)


async def _keep(client: Client, terminal: Terminal, options: argparse.Namespace) -> bool:
    order = wire.WorktreeKeepParams(
        thread_id=options.id, branch=options.branch, message=options.message
    )
    done = await client.request(order, wire.WorktreeKeepResponse)
    terminal.answer(f"{done.branch}\n")
    _report(terminal, {"not on the branch": done.skipped, _IGNORED: done.ignored})
    return not done.skipped


async def _discard(client: Client, terminal: Terminal, options: argparse.Namespace) -> bool:
    order = wire.WorktreeDiscardParams(thread_id=options.id, force=options.force)
    await client.request(order, wire.WorktreeDiscardResponse)
    terminal.note("The worktree is removed.")
    return True


def _report(terminal: Terminal, sections: Mapping[str, Sequence[str]], if_none: str = "") -> None:
    shown = ClientPaths(Path.cwd())
    for label, paths in sections.items():
        for path in paths:
            terminal.line(shown.relative(Path(path)), prefix=f"{label}: ")
    if if_none and not any(sections.values()):
        terminal.note(if_none)
