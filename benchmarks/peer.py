"""Finding the peer, and keeping it off the network, for the benchmarks and the tests."""

import importlib.util
from pathlib import Path

# A prefix that runs a command, and all that it starts, with no network but its own loopback.
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]


def installed_peer() -> Path | None:
    """The peer's executable. It calls out when it starts, so run it only under `LOOPBACK_ONLY`."""
    package = importlib.util.find_spec("codex_cli_bin")
    return Path(package.origin).parent / "bin" / "codex" if package and package.origin else None
