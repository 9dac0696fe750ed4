"""Carry a change over to a file that someone else has changed since, keeping what they did."""

from app_server.workspace.diffs import merge_lines
from app_server.workspace.files import Content


class ConflictError(Exception):
    """Both changes cannot be kept."""


def carry_over(
    before: Content | None, after: Content | None, current: Content | None
) -> Content | None:
    """What `current` becomes through the change from `before` to `after`."""
    if current in (before, after):
        return after
    if before == after:
        return current
    if before is None or after is None or current is None:
        raise ConflictError
    if not (before.is_file and after.is_file and current.is_file):
        raise ConflictError
    if current.data in (before.data, after.data):
        data: bytes | None = after.data
    elif before.data == after.data:
        data = current.data
    else:
        data = merge_lines(before.data, current.data, after.data)
    if data is None:
        raise ConflictError
    return Content(data, after.mode if current.mode == before.mode else current.mode)
