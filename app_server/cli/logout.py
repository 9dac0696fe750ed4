"""`treadle logout`: forget the stored key or sign-in. The shared home's files are left alone."""

import argparse
import sys

import anyio

from app_server.home import find_home
from app_server.model import account
from app_server.model.credentials import ApiKey, openai_credential
from app_server.model.events import ModelError


def main(argv: list[str], overrides: list[str]) -> int:
    about = "Forget the stored API key or ChatGPT sign-in."
    parser = argparse.ArgumentParser(prog="treadle logout", description=about)
    parser.add_argument("-c", "--config", action="append", help=argparse.SUPPRESS)
    parser.parse_args(argv)
    home = find_home()
    try:
        revoked = anyio.run(account.sign_out, home)
    except ModelError as error:
        print(f"treadle: {error.message}", file=sys.stderr)
        return 1
    print("Signed out." if revoked else account.UNREVOKED)
    if isinstance(left := openai_credential(home, ""), ApiKey):
        print(f"The key in {left.source} is still set, and will be used.")
    return 0
