"""`treadle app-server`: serve one client on stdio, or many on a socket."""

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio

from app_server.cli.options import add_config_option
from app_server.home import find_home
from app_server.logs import log_to_file
from app_server.rpc.stdio import claim_stdio
from app_server.server import Server
from app_server.serving import running_until_signal, serve_alone, serve_guest

STDIO = "stdio://"
GENERATORS = ("generate-json-schema", "generate-ts")


def main(argv: list[str], overrides: list[str]) -> int:
    if argv and argv[0] in GENERATORS:
        from app_server.cli import generate

        return generate.main(argv)
    parser = _parser()
    options = parser.parse_args(argv)
    overrides = [*overrides, *options.config]
    overrides += [f"features.{name}=true" for name in options.enable]
    overrides += [f"features.{name}=false" for name in options.disable]
    with ExitStack() as stack:
        if options.scenario:
            from protocol.conformance.demos import serve_demo

            try:
                overrides += stack.enter_context(serve_demo(options.scenario))
            except ValueError as error:
                parser.error(str(error))
        server = Server(find_home(), overrides)
        log_to_file(server.home)
        if options.listen != STDIO:
            return anyio.run(_serve_socket, server, options.listen, options.ws_token_file)
        anyio.run(serve_alone, server, stack.enter_context(claim_stdio()))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle app-server",
        description="Serve the thread/turn/item protocol as JSON-RPC.",
        epilog="`treadle app-server generate-json-schema|generate-ts --out DIR` writes its types.",
    )
    add = parser.add_argument
    add_config_option(add)
    add("--listen", default=STDIO, metavar="URL", help="stdio://, unix://[PATH] or ws://IP:PORT")
    add("--ws-token-file", type=Path, metavar="PATH", help="the token that ws:// clients must send")
    add("--scenario", metavar="NAME", help="run on a scripted model, for testing a client")
    add("--enable", action="append", default=[], metavar="FEATURE", help="set features.FEATURE")
    add("--disable", action="append", default=[], metavar="FEATURE", help="clear features.FEATURE")
    # The peer's clients pass these.
    add("--stdio", dest="listen", action="store_const", const=STDIO, help=argparse.SUPPRESS)
    add("--ws-auth", choices=["capability-token"], help=argparse.SUPPRESS)
    add("--analytics-default-enabled", action="store_true", help=argparse.SUPPRESS)
    return parser


async def _serve_socket(server: Server, url: str, token_file: Path | None) -> int:
    from app_server.rpc.sockets import ListenError, listen

    async with running_until_signal(server):
        try:
            guest = partial(serve_guest, server)
            await listen(url, token_file, guest, private_dir=server.home.folder())
        except ListenError as error:
            print(f"treadle: {error}", file=sys.stderr)
            return 2
    return 0
