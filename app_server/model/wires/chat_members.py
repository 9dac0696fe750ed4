"""The members of a chat stream that we do not know, gathered so that they can go back. Pure.

Providers keep signatures and sealed reasoning in such members, and refuse a history without them.
"""

from collections.abc import Collection
from typing import Any

from app_server.model.payloads import Json

# These hold prose, of which one piece may well equal all before it.
_PROSE = ("text", "summary")


def gather(members: Json, piece: Json, known: Collection[str] = ()) -> None:
    """Add one streamed piece's members to those so far, leaving out the `known` ones."""
    for name, value in piece.items():
        if name not in known and value not in (None, "", [], {}):
            members[name] = _joined(members.get(name), value, name)


def _joined(earlier: Any, value: Any, name: str) -> Any:
    """Text grows unless it is only repeated, as an id or a type is. Other values replace."""
    match earlier, value:
        case str(), str():
            return earlier if earlier == value and name not in _PROSE else earlier + value
        case dict(), dict():
            gather(earlier, value)
            return earlier
        case _, list():
            entries = earlier if isinstance(earlier, list) else []
            for entry in value:
                if entries and _continues(entries[-1], entry):
                    gather(entries[-1], entry)
                else:
                    entries.append(entry)
            return entries
    return value


def _continues(last: Any, entry: Any) -> bool:
    """Whether a list's entry is more of the one before: its text, or the signature that ends it."""
    if not (isinstance(last, dict) and isinstance(entry, dict)):
        return False
    alike = all(last.get(name) == entry.get(name) for name in ("type", "index"))
    same_id = not (last.get("id") and entry.get("id")) or last["id"] == entry["id"]
    return alike and same_id and not last.get("signature") and any(x in last for x in _PROSE)
