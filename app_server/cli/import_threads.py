"""`treadle import`: bring Codex's threads in, to be read and continued."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import anyio

from app_server.cli.options import add_config_option
from app_server.codex_import.files import RolloutError, Rollouts
from app_server.codex_import.importer import import_thread
from app_server.home import Home, find_home
from app_server.store.database import StoreError
from app_server.store.store import Store
from protocol.errors import RpcError


def main(argv: list[str], overrides: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle import",
        description="Copy Codex's threads in. It can be repeated, and never changes the originals.",
    )
    parser.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="DIR",
        help="Codex's home (default: $CODEX_HOME)",
    )
    add_config_option(parser.add_argument)
    home = find_home()
    source = parser.parse_args(argv).source or home.shared
    if not source.is_dir():
        parser.error(f"{source} is not a folder")
    try:
        return anyio.run(_import_from, source, home)
    except StoreError as error:
        print(f"treadle: {error}", file=sys.stderr)
        return 1


async def _import_from(source: Path, home: Home) -> int:
    store = Store(home)
    try:
        return await _import_all(store, Rollouts(source), source)
    finally:
        await store.close()


async def _import_all(store: Store, rollouts: Rollouts, source: Path) -> int:
    outcomes: Counter[str] = Counter()
    for thread_id, path in rollouts.current.items():
        await anyio.lowlevel.checkpoint()  # Ctrl-C takes effect here.
        try:
            outcomes[await import_thread(store, rollouts, thread_id)] += 1
        except StoreError:
            raise
        except (RolloutError, RpcError, OSError) as error:
            outcomes["failed"] += 1
            print(f"treadle: {path}: {error}", file=sys.stderr)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            outcomes["failed"] += 1
            print(f"treadle: {path}: it is not in a known format ({error!r})", file=sys.stderr)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    print(f"Threads in {source}: {counts or 'none'}.")
    if rollouts.damaged_lines:
        print(f"Passed over {rollouts.damaged_lines} damaged line(s).")
    return 1 if outcomes["failed"] else 0
