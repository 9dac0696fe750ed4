"""Finds keys that are ignored though the user plainly meant one of ours.

Unknown keys are no error, since the file is shared with Codex. But a restriction that is misspelt,
or that has landed under a table's header at the end of the file, must not lapse in silence.
"""

from collections.abc import Iterator

from pydantic import BaseModel

from app_server.config.keys import Table

_OFTEN_MISPLACED = frozenset(
    {"approval_policy", "default_permissions", "model", "model_provider", "sandbox_mode"}
)
_LEAST_LIKENESS = 0.9
_MOST_STRAY_LETTERS = 2  # A whole word more makes another key.


def find_slips(read: object, written: Table) -> Iterator[tuple[list[str], str]]:
    """Each such key and what is wrong with it. `read` is what `written` was validated into."""
    known: dict[str, object] = {}
    if isinstance(read, BaseModel):
        fields = type(read).model_fields.items()
        known = {field.alias or name: getattr(read, name) for name, field in fields}
    elif isinstance(read, dict):
        known = {key: read.get(key) for key in written}
    for key, value in written.items():
        if key not in known and (meant := _meant(key, value, known)):
            yield [key], meant
        elif isinstance(value, dict):
            yield from (([key, *rest], why) for rest, why in find_slips(known.get(key), value))


def _meant(key: str, value: object, known: dict[str, object]) -> str | None:
    if key in _OFTEN_MISPLACED and isinstance(value, str):
        return "ignored here. It belongs above the first [table] of the file."
    from difflib import get_close_matches

    as_long = [name for name in known if abs(len(name) - len(key)) <= _MOST_STRAY_LETTERS]
    alike = get_close_matches(key.lower(), as_long, 1, _LEAST_LIKENESS)
    return f"unknown, so ignored. Did you mean `{alike[0]}`?" if alike else None
