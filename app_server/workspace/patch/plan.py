"""Work out a patch's net effect on each file, writing nothing.

Operations see the effect of those before them. Every path in the result is real, so that what is
checked, shown and approved is the file that will be written.
"""

import codecs
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from app_server.workspace.encodings import decoded, decoded_for_model
from app_server.workspace.files import Change, Content
from app_server.workspace.patch.hunks import Tell, apply_hunks
from app_server.workspace.patch.replacing import with_line_ends_of
from app_server.workspace.patch.syntax import Add, Delete, Operation, PatchError, Rewrite, Update
from app_server.workspace.paths import real_entry

_MAX_LINKS = 40
_LINE = re.compile(rb"[^\r\n]+")
_UNKNOWN = "\ufffd".encode()

Reader = Callable[[Path], Content | None]


def plan_patch(
    operations: Sequence[Operation],
    cwd: Path,
    read: Reader,
    tell: Tell | None = None,
    locate: Callable[[Path], Path] = real_entry,
) -> list[Change]:
    """`locate` gives the real entry that a path names."""
    draft = _Draft(cwd, read, tell, locate)
    for operation in operations:
        match operation:
            case Add():
                draft.add(operation)
            case Delete():
                draft.delete(operation)
            case Rewrite():
                draft.rewrite(operation)
            case Update():
                draft.update(operation)
    return draft.changes()


class _Draft:
    def __init__(
        self, cwd: Path, read: Reader, tell: Tell | None, locate: Callable[[Path], Path]
    ) -> None:
        self.cwd = cwd
        self.locate = locate
        self.read = read
        self.tell = tell
        self.before: dict[Path, Content | None] = {}
        self.after: dict[Path, Content | None] = {}
        self.moved_from: dict[Path, Path] = {}

    def add(self, operation: Add) -> None:
        path = self.locate(self.cwd / operation.path)
        if self._content(path):
            raise PatchError(
                f"{operation.path} already exists, so it cannot be added. Update it, or to "
                "replace it whole, delete it earlier in the same patch."
            )
        replaced = self.before[path]
        mode = replaced.mode if replaced and replaced.is_file else None
        self.after[path] = Content(operation.text.encode(), mode)
        if replaced and replaced.is_file and (before := decoded_for_model(replaced.data)):
            text = with_line_ends_of(before.text, operation.text)
            data = text.encode()  # UTF-8 stands in for an encoding that lacks a character.
            with suppress(UnicodeEncodeError):
                data = text.encode(before.encoding)
            mark = _mark_of(replaced.data)
            self.after[path] = Content(mark + data.removeprefix(mark), mode)

    def delete(self, operation: Delete) -> None:
        path = self.locate(self.cwd / operation.path)
        self._existing(path, operation.path)
        self.after[path] = None
        self.moved_from.pop(path, None)

    def update(self, operation: Update) -> None:
        path = self.locate(self.cwd / operation.path)
        if operation.hunks:
            target = self._behind_links(path, operation.path)
            if target != path and self._content(target) is None:
                raise _dangling(operation.path, target)
            content = self._existing(target, operation.path)
            data = apply_hunks(content.data, operation.hunks, operation.path, self.tell)
            self.after[target] = Content(data, content.mode)
        content = self._existing(path, operation.path)
        destination = self.locate(self.cwd / (operation.move_to or operation.path))
        if destination == path:
            return
        if self._content(destination):
            raise PatchError(
                f"{operation.move_to} already exists, so {operation.path} cannot be moved there. "
                "To replace it, delete it earlier in the same patch."
            )
        self.after[path], self.after[destination] = None, content
        self.moved_from[destination] = self.moved_from.pop(path, path)

    def rewrite(self, operation: Rewrite) -> None:
        path, name = self.locate(self.cwd / operation.path), operation.path
        target = self._behind_links(path, name)
        if self._content(target) is None:
            try:
                self.after[target] = Content(operation.change(None).encode())
            except PatchError as error:
                raise error if target == path else _dangling(name, target) from None
            return
        content = self._existing(target, name)
        decode = decoded_for_model if operation.for_model else decoded
        if (before := decode(content.data)) is None:
            raise PatchError(f"{name} is not a text file that this tool can edit. Use a command.")
        try:
            data = operation.change(before.text).encode(before.encoding)
        except UnicodeEncodeError as error:
            lacking = error.object[error.start]
            raise PatchError(f"{name} is in {before.encoding}, which lacks {lacking!r}.") from None
        if "\ufffd" in before.text:
            data = _with_stray_bytes(data, content.data, name)
        self.after[target] = Content(_mark_of(content.data) + data, content.mode)

    def changes(self) -> list[Change]:
        moves = {
            destination: source
            for destination, source in self.moved_from.items()
            if self.before[source] and not self.after[source] and not self.before[destination]
        }
        return [
            Change(path, self.before[path], self.after[path], moves.get(path))
            for path in sorted(self.after, key=str)
            if self.before[path] != self.after[path]
        ]

    def _content(self, path: Path) -> Content | None:
        if path not in self.after:
            self.before[path] = self.after[path] = self.read(path)
        return self.after[path]

    def _existing(self, path: Path, name: str) -> Content:
        content = self._content(path)
        if content is None:
            raise PatchError(f"{name} does not exist. Relative paths start at {self.cwd}.")
        if content.is_folder:
            raise PatchError(f"{name} is a folder, and a patch changes only files.")
        return content

    def _behind_links(self, path: Path, name: str) -> Path:
        """Where the links lead, whether or not anything is there."""
        for _ in range(_MAX_LINKS):
            content = self._content(path)
            if content is None or not content.is_link:
                return path
            path = self.locate(path.parent / os.fsdecode(content.data))
        raise PatchError(f"{name} is a link that leads in a circle.")


def _mark_of(data: bytes) -> bytes:
    return codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)


def _with_stray_bytes(new: bytes, old: bytes, name: str) -> bytes:
    """Give back to each line that was kept the bytes which the model saw as U+FFFD."""
    originals: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for line in _LINE.findall(old):
        if _UNKNOWN in (shown := line.decode(errors="replace").encode()):
            originals[shown].append(line)
    if all(set(lines) == {shown} for shown, lines in originals.items()):
        return new  # Each U+FFFD is really in the file.
    counts = Counter(_LINE.findall(new))
    # Of lines that look alike and differ, it is known which is which only if all are kept.
    restored = {
        shown: cycle(lines)
        for shown, lines in originals.items()
        if len(set(lines)) == 1 or counts[shown] == len(lines)
    }

    def restore(line: re.Match[bytes]) -> bytes:
        if line[0] in restored:
            return next(restored[line[0]])
        if _UNKNOWN in line[0]:
            raise PatchError(
                f"{name} has bytes that are not UTF-8, and the line {line[0].decode()!r} would put "
                "U+FFFD in their place. Write the characters that are meant, or use a command."
            )
        return line[0]

    return _LINE.sub(restore, new)


def _dangling(name: str, target: Path) -> PatchError:
    return PatchError(f"{name} is a link to {target}, which does not exist.")
