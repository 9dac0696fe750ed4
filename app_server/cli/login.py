"""`treadle login`: sign in with ChatGPT, store a provider's API key, or say what is in use."""

import argparse
import getpass
import sys
import threading
import webbrowser
from functools import partial

import anyio

from app_server.cli.options import add_config_option
from app_server.config.hosted import HOSTED
from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.home import Home, find_home
from app_server.model import account
from app_server.model.credentials import ApiKey, Plan
from app_server.model.providers import (
    OPENAI_ID,
    Provider,
    chosen_provider,
    credential_of,
    find_provider,
)
from app_server.scope import ServerScope
from protocol.errors import RpcError


def main(argv: list[str], overrides: list[str]) -> int:
    options = _parser().parse_args(argv)
    server = ServerScope(find_home(), [*overrides, *options.config])
    home = server.home
    try:
        config = load_config(server, None)
        if options.provider == "status":
            provider = _provider_in_use(config, home)
        elif options.provider or options.with_api_key:
            provider = find_provider(config, options.provider or OPENAI_ID)
            config.check_login("api" if provider.uses_openai_account else None)
            anyio.run(account.store_key, home, provider, _read_key(provider))
        else:
            provider, show = (
                find_provider(config, OPENAI_ID),
                partial(_show, not options.no_browser),
            )
            config.check_login("chatgpt")
            anyio.run(account.sign_in, home, config, show, options.new_account)
        credential = credential_of(provider, home)
        print(_describe(provider, credential))
        if options.provider not in (None, "status") and chosen_provider(config, home) != provider:
            print(f'It is not the default. To use it, set model_provider = "{provider.id}".')
    except RpcError as error:
        print(f"treadle: {error.message}", file=sys.stderr)
        return 1
    return 0 if credential else 1


def _provider_in_use(config: Config, home: Home) -> Provider:
    """If the default one has no key, all that there is to tell of is the OpenAI account."""
    chosen = chosen_provider(config, home)
    return chosen if credential_of(chosen, home) else find_provider(config, OPENAI_ID)


def _read_key(provider: Provider) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.read()
    try:
        return getpass.getpass(f"{provider.name} API key: ")
    except EOFError:
        raise RpcError("no key was given") from None


def _describe(provider: Provider, credential: ApiKey | Plan | None) -> str:
    if isinstance(credential, Plan):
        return (
            f"Signed in with ChatGPT as {credential.email or 'an unnamed user'}. Requests count "
            "against your plan: see https://chatgpt.com/settings/usage."
        )
    owner = "" if provider.uses_openai_account else f" for {provider.name}"
    return f"Using the API key from {credential.source}{owner}." if credential else "Not signed in."


def _show(open_browser: bool, url: str) -> None:
    print(f"Continue with ChatGPT in a browser on this machine:\n\n{url}\n", file=sys.stderr)
    if open_browser:
        # A text-mode browser keeps `open` from returning, and we must be free to answer it.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treadle login", description="Sign in with ChatGPT, or store a provider's API key."
    )
    add = partial(parser.add_argument, action="store_true")
    parser.add_argument(
        "provider",
        nargs="?",
        metavar="PROVIDER|status",
        help=f"read a key for {', '.join([OPENAI_ID, *HOSTED])} or a provider in config.toml; "
        "`status` only says what is in use",
    )
    add("--with-api-key", help="read an OpenAI API key from stdin, or ask for it")
    add("--no-browser", help="print the address without opening it")
    add("--new-account", help="sign in to another ChatGPT account or workspace than last time")
    add_config_option(add)
    return parser
