"""`edit` and `write`. Each becomes a patch, and is gated, reviewed and recorded as one."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from pydantic import ValidationError

from app_server.errors import ToolError
from app_server.model.items import Call, CallOutput, ModelItem, Text
from app_server.tools.base import ToolContext, ToolResult
from app_server.tools.file_calls.arguments import EditArguments, WriteArguments
from app_server.tools.file_calls.doubts import broken_syntax, invented_path, lost_lines
from app_server.tools.file_calls.reading import ROOM_FOR_NOTES, page
from app_server.tools.patching.run import PatchRun
from app_server.workspace.patch.replacing import (
    append_text,
    replace_text,
    with_line_ends_of,
    with_line_feeds,
)
from app_server.workspace.patch.syntax import PatchError, Rewrite

_Change = Callable[[str | None], str]

_HOLDS = "It holds:\n"
# What stands before and after a file's text, in the output of a command, a read or a refusal.
_BEFORE = re.compile(rf"\A(?:.*?\nOutput:\n|[^\n]*{_HOLDS})", re.S)
_AFTER = re.compile(
    r"(\n\[(Lines |This has |Each \[secret|These arg)[^\n]*\]|\nNo file was changed\.)+\Z"
)


async def edit(context: ToolContext, call_id: str, arguments: EditArguments) -> ToolResult:
    name, new = arguments.path, arguments.new_string
    # The model may quote a real secret, such as one that it wrote itself.
    old = context.turn.thread.secrets.masks.apply(arguments.old_string)

    def change(text: str | None) -> str:
        if not old and not text:
            return new
        if text is None:
            raise PatchError(
                f"{name} does not exist. Relative paths start at {context.settings.cwd}."
            )
        if not old and context.dialect.is_guided:  # Its description of the tool says so.
            return append_text(text, new)
        if not old:
            raise PatchError(f"old_string is empty. Quote the part of {name} that is to change.")
        return replace_text(text, old, new, name, everywhere=bool(arguments.replace_all))

    return await _rewrite(context, call_id, name, change)


async def write(context: ToolContext, call_id: str, arguments: WriteArguments) -> ToolResult:
    transcript = list(context.transcript())

    def change(text: str | None) -> str:
        new = with_line_ends_of(text or "", arguments.content)
        if text and text != new and not _has_seen(text, _pieces(call_id, transcript)):
            shown = page(text, None, None, context.dialect.output_limit - ROOM_FOR_NOTES)
            raise PatchError(
                f"{arguments.path} exists, and you have not seen all of it as it is now. Use edit "
                f"to change a part, or write again to replace it. {_HOLDS}{shown}"
            )
        return new

    return await _rewrite(context, call_id, arguments.path, change, whole=True)


async def _rewrite(
    context: ToolContext, call_id: str, name: str, change: _Change, *, whole: bool = False
) -> ToolResult:
    if name.endswith("/"):
        raise ToolError(f"{name} names a folder. Give a file's path; its folders are made for it.")
    if context.dialect.is_guided and not _insists(call_id, context.transcript()):
        change = partial(_with_doubts, change, name, context.settings.cwd, whole)
    operation = Rewrite(os.path.expanduser(name), change)
    return await PatchRun(context, call_id).run([operation], context.settings.cwd)


def _with_doubts(change: _Change, name: str, cwd: Path, whole: bool, text: str | None) -> str:
    if doubt := invented_path(name, cwd):
        raise PatchError(doubt)
    new = change(text)
    if new == text and not whole:
        raise PatchError("new_string is the same as old_string. Give the text as it should be.")
    lost = lost_lines(name, text, new) if whole and text else ""
    if doubt := "\n".join(filter(None, (lost, broken_syntax(name, text, new)))):
        raise PatchError(doubt)
    return new


def _insists(call_id: str, transcript: Sequence[ModelItem]) -> bool:
    """Whether the model has made this very call before, and has seen what came of it."""
    calls = {x.call_id: (x.name, x.arguments) for x in transcript if isinstance(x, Call)}
    before = _seen_before(call_id, transcript)
    answered = (calls.get(x.call_id) for x in before if isinstance(x, CallOutput))
    return calls.get(call_id) in answered


def _seen_before(call_id: str, transcript: Sequence[ModelItem]) -> Iterator[ModelItem]:
    """The outputs of a response come after all of its calls, so none of them is among these."""
    return takewhile(lambda x: not (isinstance(x, Call) and x.call_id == call_id), transcript)


def _has_seen(text: str, known: Iterable[str]) -> bool:
    """Whether what the model has read or written adds up to `text`, page by page."""
    text, pieces = with_line_feeds(text), set(map(with_line_feeds, known))
    reached, pending = {0}, [0]
    while pending and len(text) not in reached:
        at = pending.pop()
        ends = {at + len(piece) for piece in pieces if text.startswith(piece, at)} - reached
        reached |= ends
        pending += ends
    return len(text) in reached


def _pieces(call_id: str, transcript: Sequence[ModelItem]) -> Iterator[str]:
    answered = {x.call_id for x in transcript if isinstance(x, CallOutput) and not x.failed}
    for item in _seen_before(call_id, transcript):
        if isinstance(item, CallOutput) and item.content and isinstance(item.content[0], Text):
            yield (text := _AFTER.sub("", item.content[0].text))
            yield _BEFORE.sub("", text)
        elif isinstance(item, Call) and item.call_id in answered:
            with suppress(ValidationError):
                yield WriteArguments.model_validate_json(item.arguments).content
            with suppress(ValidationError):
                if not (made := EditArguments.model_validate_json(item.arguments)).old_string:
                    yield made.new_string
