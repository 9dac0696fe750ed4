"""`treadle conformance`. The kit lives in `protocol`, where it can know nothing of this server."""

from protocol.conformance import command


def main(argv: list[str], overrides: list[str]) -> int:
    return command.main(argv)
