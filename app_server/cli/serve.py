"""`treadle app-server`: serve one client on stdio, or many on a socket."""

import argparse
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio

from app_server.handlers.routing import serve
from app_server.home import find_home
from app_server.logs import log_to_file
from app_server.rpc.client import Client
from app_server.rpc.stdio import claim_stdio
from app_server.rpc.transport import Transport
from app_server.scope import ServerScope

STDIO = "stdio://"
GENERATORS = ("generate-json-schema", "generate-ts")


def main(argv: list[str], overrides: list[str]) -> int:
    if argv and argv[0] in GENERATORS:
        from app_server.cli import generate

        return generate.main(argv)
    parser = _parser()
    options = parser.parse_args(argv)
    overrides = [*overrides, *options.config]
    with ExitStack() as stack:
        if options.scenario:
            from protocol.conformance.demos import serve_demo

            try:
                overrides += stack.enter_context(serve_demo(options.scenario))
            except ValueError as error:
                parser.error(str(error))
        server = ServerScope(find_home(), overrides)
        log_to_file(server.home)
        if options.listen != STDIO:
            return anyio.run(_serve_socket, server, options.listen, options.ws_token_file)
        anyio.run(_serve_stdio, server, stack.enter_context(claim_stdio()))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle app-server",
        description="Serve the thread/turn/item protocol as JSON-RPC.",
        epilog="`treadle app-server generate-json-schema|generate-ts --out DIR` writes its types.",
    )
    add = parser.add_argument
    add("-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="override a key")
    add("--listen", default=STDIO, metavar="URL", help="stdio://, unix://[PATH] or ws://IP:PORT")
    add("--ws-token-file", type=Path, metavar="PATH", help="the token that ws:// clients must send")
    add("--scenario", metavar="NAME", help="run on a scripted model, for testing a client")
    # The peer's clients pass these.
    add("--stdio", dest="listen", action="store_const", const=STDIO, help=argparse.SUPPRESS)
    add("--ws-auth", choices=["capability-token"], help=argparse.SUPPRESS)
    add("--enable", "--disable", metavar="FEATURE", help=argparse.SUPPRESS)
    add("--analytics-default-enabled", action="store_true", help=argparse.SUPPRESS)
    return parser


async def _serve_stdio(server: ServerScope, transport: Transport) -> None:
    client = Client(transport)
    # The writer outlasts the server, so that the client hears how its turns ended.
    async with client.outbox.writing(), server.running():
        server.spawn(_stop_on_signal, server)
        await serve(server, client)


async def _serve_socket(server: ServerScope, url: str, token_file: Path | None) -> int:
    from app_server.rpc.sockets import ListenError, listen

    async with server.running():
        server.spawn(_stop_on_signal, server)
        try:
            guest = partial(_serve_guest, server)
            await listen(url, token_file, guest, private_dir=server.home.folder())
        except ListenError as error:
            print(f"treadle: {error}", file=sys.stderr)
            return 2
    return 0


async def _serve_guest(server: ServerScope, transport: Transport) -> None:
    """One of several clients. Its threads go on when it leaves."""
    client = Client(transport)
    async with client.outbox.writing():
        try:
            await serve(server, client)
        finally:
            for forget in list(client.on_disconnect):
                forget(client)


async def _stop_on_signal(server: ServerScope) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        await anext(signals)
        server.cancel()
