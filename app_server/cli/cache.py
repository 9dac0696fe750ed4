"""`treadle cache reset`."""

import argparse

from app_server.cli.options import add_config_option
from app_server.home import find_home
from app_server.sandbox import caches


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle cache",
        description="Discard what sandboxed commands have added to their view of your tool caches. "
        "Your own caches are not touched.",
    )
    parser.add_argument("action", choices=["reset"])
    add_config_option(parser.add_argument)
    parser.parse_args(argv)
    print(f"Freed {caches.reset(find_home()) / 1e6:.1f} MB.")
    return 0
