"""`treadle doctor`: what stands between this folder and a working turn, each with its fix."""

import argparse
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, NamedTuple

import anyio

from app_server.cli.options import add_config_option
from app_server.config.limits import allowed_approval, allowed_permissions
from app_server.config.load import ConfigError, load_layers
from app_server.config.permissions import default_approval, default_permissions
from app_server.config.schema import Config
from app_server.gate.rule_files import load_rules
from app_server.home import find_home
from app_server.hooks.catalog import catalog_of
from app_server.model.events import ModelError
from app_server.model.live_check import check_live
from app_server.services.server import ServerServices
from protocol.errors import RpcError


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle doctor",
        description="Check the sandbox, the config and the provider, as seen from this folder. "
        "Exits with 1 if there is an error.",
    )
    add_config_option(parser.add_argument)
    parser.add_argument(
        "--live", action="store_true", help="also hold a short real conversation, which is billed"
    )
    options = parser.parse_args(argv)
    server = ServerServices(find_home(), [*overrides, *options.config])
    return anyio.run(_print_findings, server, Path.cwd(), options.live)


async def _print_findings(server: ServerServices, cwd: Path, live: bool) -> int:
    status = 0
    async with server.running():
        async for finding in _examine(server, cwd, live):
            text = finding.text.replace("\n", "\n" + " " * 18)
            print(f"{finding.level:<8}{finding.subject:<10}{text}", flush=True)
            status |= finding.level == "error"
    return status


async def _examine(server: ServerServices, cwd: Path, live: bool) -> AsyncIterator[Finding]:
    try:
        loaded = load_layers(server, cwd)
        config = loaded.config
        approval = allowed_approval(config, default_approval(config, cwd))
        sandbox = allowed_permissions(config, default_permissions(config, cwd), cwd).sandbox
    except ConfigError as error:
        yield await _sandbox(server, weaker=False)
        yield Finding("error", "config", f"{error.message}. Correct it, and run this again.")
        return
    yield await _sandbox(server, weaker=loaded.config.sandbox_fallback == "weaker")
    in_use = (layer for layer in loaded.layers if layer.values or layer.kind == "required")
    files = [str(layer.path) for layer in in_use if layer.path]
    yield Finding("ok", "config", ", ".join(dict.fromkeys(files)) or "no file; using the defaults")
    for warning in loaded.warnings:
        yield Finding("warning", "config", warning)
    for warning in catalog_of(config.hook_sources).warnings if config.hook_sources else ():
        yield Finding("warning", "hooks", warning)
    policy = approval if isinstance(approval, str) else "granular"
    yield Finding(
        "ok", "policy", f"new threads here get sandbox {sandbox.type}, approvals {policy}"
    )
    for fault in load_rules(server.home, loaded.config, cwd).faults:
        yield Finding(
            "error", "rules", f"{fault}. Until it is fixed, every command needs approval."
        )
    yield await _provider(server, loaded.config)
    if live:
        async for outcome in check_live(server.models, loaded.config):
            yield Finding(*outcome)


async def _sandbox(server: ServerServices, *, weaker: bool) -> Finding:
    backend = await server.sandbox.choose()
    if diagnosis := backend.diagnosis(weaker=weaker):
        return Finding("error" if backend.name == "none" else "warning", "sandbox", diagnosis)
    limit = "" if backend.proc else ", with an empty /proc, since this container allows no new one"
    if backend.name == "bubblewrap" and not backend.supervises:
        limit += ". Commands get no Unix sockets, which need Linux 5.19 and seccomp notification"
    return Finding("ok", "sandbox", f"{backend.name} ran a command{limit}")


async def _provider(server: ServerServices, config: Config) -> Finding:
    try:
        return Finding("ok", "provider", await server.models.check_provider(config))
    except (ModelError, RpcError) as error:
        return Finding("error", "provider", error.message)
