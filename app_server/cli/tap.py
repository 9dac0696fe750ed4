"""`treadle tap`, which is part of the conformance kit."""

from protocol.conformance import tap


def main(argv: list[str], overrides: list[str]) -> int:
    return tap.main(argv)
