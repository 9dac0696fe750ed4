"""`treadle hooks`: list a folder's hooks, or trust those that are waiting."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import anyio

from app_server.cli.exec.terminal import Terminal
from app_server.config.keys import merge
from app_server.config.load import load_config
from app_server.config.write import edit_config
from app_server.home import find_home
from app_server.hooks.catalog import catalog_of
from app_server.hooks.definitions import CommandHandler, Hook
from app_server.scope import ServerScope
from protocol.errors import RpcError


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle hooks",
        description="List the hooks that a thread in this folder would have. With `trust`, ask "
        "about each that is new or changed. A hook runs outside the sandbox.",
    )
    parser.add_argument("action", nargs="?", choices=["list", "trust"], default="list")
    parser.add_argument("-C", "--cd", type=Path, default=Path(), metavar="DIR", help="this folder")
    options, terminal = parser.parse_args(argv), Terminal()
    if not options.cd.is_dir():
        parser.error(f"--cd: {options.cd} is not a folder")
    if options.action == "trust" and not terminal.interactive:
        parser.error("`trust` asks about each hook, so it needs a terminal")
    server = ServerScope(find_home(), overrides)
    try:
        hooks = _hooks_in(server, options.cd.resolve(), terminal)
        if options.action == "trust":
            anyio.run(_ask, server, [x for x in hooks if x.enabled and not x.runs], terminal)
        else:
            terminal.answer("".join(map(_described, hooks)) or "There are no hooks.\n")
    except RpcError as error:
        terminal.error(error.message)
        return 1
    return 0


def _hooks_in(server: ServerScope, cwd: Path, terminal: Terminal) -> list[Hook]:
    if not (sources := load_config(server, cwd).hook_sources):
        return []
    for warning in catalog_of(sources).warnings:
        terminal.line(warning, "yellow", "warning: ")
    return catalog_of(sources).hooks


async def _ask(server: ServerScope, waiting: Sequence[Hook], terminal: Terminal) -> None:
    trusted = {}
    for hook in waiting:
        terminal.aside(_described(hook))
        chosen = await terminal.choose("Let it run, outside the sandbox?", ["yes", "no"])
        if chosen.choice == "yes":
            trusted[hook.key] = {"trusted_hash": hook.digest}
    if trusted:
        edit_config(server, lambda values: merge(values, {"hooks": {"state": trusted}}))
    terminal.line(
        f"Trusted {len(trusted)} of {len(waiting)}." if waiting else "No hook is waiting."
    )


def _described(hook: Hook) -> str:
    handler = hook.handler
    if isinstance(handler, CommandHandler):
        action = handler.command.replace("\n", "\n    ")
    else:
        action = f"the tool {handler.tool} of the MCP server {handler.server}"
    event = hook.event.name + (f" on {hook.matcher!r}" if hook.matcher else "")
    return f"{event}, {hook.trust if hook.enabled else 'off'}, in {hook.path}\n    {action}\n"
