"""`treadle hooks`: list a folder's hooks, or trust those that are waiting."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import anyio

from app_server.cli.exec.terminal import Terminal
from app_server.cli.options import add_config_option
from app_server.config.keys import merge
from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.config.write import edit_config
from app_server.home import find_home
from app_server.hooks.catalog import catalog_of
from app_server.hooks.definitions import CommandHandler, Hook
from app_server.hooks.known_scripts import KnownScripts
from app_server.hooks.scripts import command_lines
from app_server.scope import ServerScope
from protocol.errors import RpcError

APPEARED = "A script that a hook names, which the agent may have written\n    {}\n"


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle hooks",
        description="List the hooks that a thread in this folder would have. With `trust`, ask "
        "about each that is new or changed, and each script that has appeared. A hook runs "
        "outside the sandbox.",
    )
    parser.add_argument("action", nargs="?", choices=["list", "trust"], default="list")
    parser.add_argument("-C", "--cd", type=Path, default=Path(), metavar="DIR", help="this folder")
    add_config_option(parser.add_argument)
    options, terminal = parser.parse_args(argv), Terminal()
    if not options.cd.is_dir():
        parser.error(f"--cd: {options.cd} is not a folder")
    if options.action == "trust" and not terminal.interactive:
        parser.error("`trust` asks about each hook, so it needs a terminal")
    server = ServerScope(find_home(), [*overrides, *options.config])
    try:
        config = load_config(server, cwd := options.cd.resolve())
        hooks = _hooks_in(config, terminal)
        scripts = KnownScripts(server.home).strangers(command_lines(config), config, cwd)
        if options.action == "trust":
            waiting = [hook for hook in hooks if hook.enabled and not hook.runs]
            anyio.run(_ask, server, waiting, scripts, terminal)
        else:
            described = [*map(_described, hooks), *map(APPEARED.format, scripts)]
            terminal.answer("".join(described) or "There are no hooks.\n")
    except RpcError as error:
        terminal.error(error.message)
        return 1
    return 0


def _hooks_in(config: Config, terminal: Terminal) -> list[Hook]:
    if not (sources := config.hook_sources):
        return []
    for warning in catalog_of(sources).warnings:
        terminal.line(warning, "yellow", "warning: ")
    return catalog_of(sources).hooks


async def _ask(
    server: ServerScope, hooks: Sequence[Hook], scripts: Sequence[Path], terminal: Terminal
) -> None:
    async def agrees(description: str) -> bool:
        terminal.aside(description)
        chosen = await terminal.choose("Let it run, outside the sandbox?", ["yes", "no"])
        return chosen.choice == "yes"

    trusted = {x.key: {"trusted_hash": x.digest} for x in hooks if await agrees(_described(x))}
    if trusted:
        edit_config(server, lambda values: merge(values, {"hooks": {"state": trusted}}))
    accepted = [script for script in scripts if await agrees(APPEARED.format(script))]
    for script in accepted:
        KnownScripts(server.home).accept(script)
    asked, agreed = len(hooks) + len(scripts), len(trusted) + len(accepted)
    terminal.line(f"Trusted {agreed} of {asked}." if asked else "No hook is waiting.")


def _described(hook: Hook) -> str:
    handler = hook.handler
    if isinstance(handler, CommandHandler):
        action = handler.command.replace("\n", "\n    ")
    else:
        action = f"the tool {handler.tool} of the MCP server {handler.server}"
    event = hook.event.name + (f" on {hook.matcher!r}" if hook.matcher else "")
    return f"{event}, {hook.trust if hook.enabled else 'off'}, in {hook.path}\n    {action}\n"
