"""`treadle cache reset`."""

import argparse

from app_server.home import find_home
from app_server.sandbox import caches


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle cache",
        description="Discard what sandboxed commands have added to their view of your tool caches. "
        "Your own caches are not touched.",
    )
    parser.add_argument("action", choices=["reset"])
    parser.add_argument("-c", "--config", action="append", help=argparse.SUPPRESS)
    parser.parse_args(argv)
    print(f"Freed {caches.reset(find_home()) / 1e6:.1f} MB.")
    return 0
