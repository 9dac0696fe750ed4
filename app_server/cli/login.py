"""`treadle login`: sign in with ChatGPT, store an API key, or say which of them is in use."""

import argparse
import getpass
import sys
import threading
import webbrowser
from functools import partial

import anyio

from app_server.config.load import load_config
from app_server.home import find_home
from app_server.model import account
from app_server.model.credentials import ApiKey, Plan, openai_credential
from app_server.model.providers import find_provider
from app_server.scope import ServerScope
from protocol.errors import RpcError


def main(argv: list[str], overrides: list[str]) -> int:
    options = _parser().parse_args(argv)
    server = ServerScope(find_home(), [*overrides, *options.config])
    try:
        config = load_config(server, None)
        if options.action is None and options.with_api_key:
            key = getpass.getpass("OpenAI API key: ") if sys.stdin.isatty() else sys.stdin.read()
            anyio.run(account.store_api_key, server.home, key)
        elif options.action is None:
            show = partial(_show, not options.no_browser)
            anyio.run(account.sign_in, server.home, config, show, options.new_account)
        credential = openai_credential(server.home, find_provider(config, "openai").base_url)
    except RpcError as error:
        print(f"treadle: {error.message}", file=sys.stderr)
        return 1
    print(_describe(credential))
    return 0 if credential else 1


def _describe(credential: ApiKey | Plan | None) -> str:
    if isinstance(credential, Plan):
        return (
            f"Signed in with ChatGPT as {credential.email or 'an unnamed user'}. Requests count "
            "against your plan: see https://chatgpt.com/settings/usage."
        )
    return f"Using the API key from {credential.source}." if credential else "Not signed in."


def _show(open_browser: bool, url: str) -> None:
    print(f"Continue with ChatGPT in a browser on this machine:\n\n{url}\n", file=sys.stderr)
    if open_browser:
        # A text-mode browser keeps `open` from returning, and we must be free to answer it.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle login", description="Sign in with ChatGPT, or store an OpenAI API key."
    )
    add = partial(parser.add_argument, action="store_true")
    parser.add_argument("action", nargs="?", choices=["status"], help="only say what is in use")
    add("--with-api-key", help="read an API key from stdin, or ask for it")
    add("--no-browser", help="print the address without opening it")
    add("--new-account", help="sign in to another ChatGPT account or workspace than last time")
    add("-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="override a key")
    return parser
