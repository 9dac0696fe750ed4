"""`treadle logout`: forget the stored key or sign-in. The shared home's files are left alone."""

import argparse
import sys

import anyio

from app_server.cli.options import add_config_option
from app_server.home import Home, find_home
from app_server.model import account
from app_server.model.credentials import ApiKey, openai_credential, read_credentials
from app_server.model.events import ModelError
from app_server.model.providers import OPENAI_ID


def main(argv: list[str], overrides: list[str]) -> int:
    about = "Forget a provider's stored API key, or the ChatGPT sign-in."
    parser = argparse.ArgumentParser(prog="treadle logout", description=about)
    parser.add_argument("provider", nargs="?", default=OPENAI_ID, help="by default, openai")
    add_config_option(parser.add_argument)
    provider, home = parser.parse_args(argv).provider, find_home()
    try:
        forgotten = anyio.run(account.forget_key, home, provider)
        if provider == OPENAI_ID:
            _sign_out_of_openai(home)
        else:
            print(
                f"The key for {provider} is forgotten." if forgotten else "No such key is stored."
            )
    except ModelError as error:
        print(f"treadle: {error.message}", file=sys.stderr)
        return 1
    if left := read_credentials(home).keys:
        print(f"Keys are still stored for {', '.join(left)}: see `treadle logout PROVIDER`.")
    return 0


def _sign_out_of_openai(home: Home) -> None:
    print("Signed out." if anyio.run(account.sign_out, home) else account.UNREVOKED)
    if isinstance(left := openai_credential(home, ""), ApiKey):
        print(f"The key in {left.source} is still set, and will be used.")
