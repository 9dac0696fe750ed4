"""The option that every subcommand takes after its name, as `main` does before it."""

from collections.abc import Callable


def add_config_option(add_argument: Callable[..., object]) -> None:
    add_argument(
        "-c", "--config", action="append", default=[], metavar="KEY=VALUE", help="override a key"
    )
