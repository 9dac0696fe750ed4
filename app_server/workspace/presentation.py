"""Changes as clients see them: in a `fileChange` item, in a turn's diff, and as whole texts."""

import codecs
import hashlib
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from app_server.workspace.diffs import unified_hunks
from app_server.workspace.encodings import decoded, encoding_of
from app_server.workspace.files import Change, Content
from app_server.workspace.paths import ClientPaths
from protocol.editor import ChangedBinary, ChangedFile, ChangedText
from protocol.items import AddKind, DeleteKind, FileUpdateChange, UpdateKind

_MAX_DELETED_BYTES = 1 << 20
_NEEDS_QUOTES = re.compile(r'["\\\x00-\x1f\x7f]')


def text_of(content: Content) -> str | None:
    """The text as an editor holds it, without a BOM. None if it is not a file of text."""
    found = decoded(content.data) if content.is_file else None
    return found.text if found else None


def with_text(like: Content | None, text: str) -> Content:
    """The file that holds an editor's `text`, with the mode, encoding and any BOM of `like`.

    A text that the encoding cannot hold becomes UTF-8, so that no character is lost.
    """
    if like is None or not like.is_file:
        return Content(text.encode())
    if like.data.startswith(codecs.BOM_UTF8):
        return Content(text.removeprefix("\ufeff").encode("utf-8-sig"), like.mode)
    try:
        return Content(text.encode(encoding_of(like.data) or "utf-8"), like.mode)
    except UnicodeEncodeError:
        return Content(text.encode(), like.mode)


def changed_file(change: Change, client_paths: ClientPaths) -> ChangedFile:
    path = client_paths.absolute(change.path)
    before, after = (text_of(side) if side else None for side in (change.before, change.after))
    if (change.before and before is None) or (change.after and after is None):
        return ChangedBinary(path=path, binary=True)
    encoding = encoding_of(_data(change.before))
    unusual = None if encoding == "utf-8" else encoding
    return ChangedText(path=path, before=before, after=after, encoding=unusual)


def item_changes(changes: Sequence[Change], client_paths: ClientPaths) -> list[FileUpdateChange]:
    """One entry a file, in order of path. The two halves of a move become one."""
    moves = {change.moved_from: change for change in changes if change.moved_from}
    paths = {change.path for change in changes if change.after is None}
    entries = []
    for change in changes:
        if change.moved_from in paths:
            continue
        path, before, after = client_paths.absolute(change.path), change.before, change.after
        kind: AddKind | DeleteKind | UpdateKind
        if before and after:
            kind, diff = UpdateKind(), _hunks(before, after)
        elif before and change.path in moves:
            move = moves[change.path]
            kind = UpdateKind(move_path=client_paths.absolute(move.path))
            diff = f"{_hunks(before, move.after)}\n\nMoved to: {kind.move_path}"
        else:
            kind = DeleteKind() if before else AddKind()
            data = _data(before or after) if _has_lines(before, after) else b""
            diff = data.decode(encoding_of(data) or "utf-8", "replace")
        entries.append(FileUpdateChange(path=path, kind=kind, diff=diff))
    return entries


def git_diff(change: Change, root: Path) -> str:
    """A change as `git diff` would print it from `root`. For a move, `before` is the source's."""
    before, after, source = change.before, change.after, change.moved_from or change.path
    if before and after and before.is_link != after.is_link:
        halves = Change(source, before, None), Change(change.path, None, after)
        return "".join(git_diff(half, root) for half in halves)
    was, name = (ClientPaths(root).relative(path).lstrip("/") for path in (source, change.path))
    old, new = _quoted(f"a/{was}"), _quoted(f"b/{name}")
    lines = [f"diff --git {old} {new}", *_mode_lines(before, after)]
    index = f"index {_short_id(before)}..{_short_id(after)}"
    if after and len(lines) == 1:
        index += f" {_git_mode(after)}"
    if was != name:
        lines += [f"rename from {_quoted(was)}", f"rename to {_quoted(name)}"]
    old, new = old if before else "/dev/null", new if after else "/dev/null"
    if not _has_lines(before, after) and _data(before) != _data(after):
        return "\n".join([*lines, index, f"Binary files {old} and {new} differ", ""])
    if hunks := _hunks(before, after):
        lines += [index, f"--- {old}", f"+++ {new}"]
    return "\n".join([*lines, hunks])


def _mode_lines(before: Content | None, after: Content | None) -> list[str]:
    old, new = (side and _git_mode(side) for side in (before, after))
    if old and new:
        return [] if old == new else [f"old mode {old}", f"new mode {new}"]
    return [f"deleted file mode {old}" if old else f"new file mode {new}"]


def _data(content: Content | None) -> bytes:
    return content.data if content else b""


def _has_lines(before: Content | None, after: Content | None) -> bool:
    """A huge file that is deleted is treated as binary: nobody reads it, and clients choke."""
    old, new = _data(before), _data(after)
    return (
        b"\0" not in old
        and b"\0" not in new
        and (after is not None or len(old) <= _MAX_DELETED_BYTES)
    )


def _hunks(before: Content | None, after: Content | None) -> str:
    return unified_hunks(_data(before), _data(after)) if _has_lines(before, after) else ""


def _git_mode(content: Content) -> str:
    if content.is_link:
        return "120000"
    return "100755" if (content.mode or 0) & stat.S_IXUSR else "100644"


def _short_id(content: Content | None) -> str:
    return blob_id(content.data)[:7] if content else "0" * 7


def blob_id(data: bytes) -> str:
    """The name that git gives these bytes."""
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def _quoted(name: str) -> str:
    escaped = _NEEDS_QUOTES.sub(lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'
