"""Codex's config keys with which a user can restrict something that Treadle has no way to hold.

Unknown keys are ignored, but to ignore one of these would allow more than the user meant. Only a
value that restricts is refused. `tests/config/test_sorted_keys.py` sorts all the other keys.
"""

from collections.abc import Callable
from typing import Any

from app_server.config.keys import Table, look_up

CANNOT_ENFORCE = "Treadle cannot enforce this restriction, and will not run without it"

# Each key, and whether a value of it restricts.
REFUSED: dict[str, Callable[[Any], object]] = {
    "experimental_thread_store": lambda store: look_up(store, ["type"]) != "local",
    "experimental_thread_store_endpoint": bool,
    "features.credential_masking": bool,
    "features.network_proxy.credential_broker": bool,
    "features.network_proxy.credentials": bool,
    "features.network_proxy.mode": lambda mode: mode != "full",
    "features.rollout_budget": lambda table: (
        isinstance(table, dict) and False not in (table.get("enabled"), table.get("enforce_limit"))
    ),
}


def unenforceable(values: Table) -> list[str] | None:
    """The first such key. One in a table that says `enabled = false` restricts nothing."""
    for dotted, restricts in REFUSED.items():
        key = dotted.split(".")
        value = look_up(values, key)
        is_off = len(key) > 1 and look_up(values, [*key[:-1], "enabled"]) is False
        if value is not None and not is_off and restricts(value):
            return key
    return None
