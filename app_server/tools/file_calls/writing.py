"""`edit` and `write`. Each becomes a patch, and is gated, reviewed and recorded as one."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from pydantic import ValidationError

from app_server.errors import ToolError
from app_server.model.items import Call, CallOutput, ModelItem, Text
from app_server.tools.base import ToolContext, ToolResult
from app_server.tools.file_calls.arguments import EditArguments, WriteArguments
from app_server.tools.file_calls.reading import ROOM_FOR_NOTES, page
from app_server.tools.patching.run import PatchRun
from app_server.workspace.patch.replacing import replace_text, with_line_ends_of
from app_server.workspace.patch.syntax import PatchError, Rewrite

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
        if not old:
            raise PatchError(f"old_string is empty. Quote the part of {name} that is to change.")
        return replace_text(text, old, new, name, everywhere=bool(arguments.replace_all))

    return await _rewrite(context, call_id, name, change)


async def write(context: ToolContext, call_id: str, arguments: WriteArguments) -> ToolResult:
    transcript = list(context.transcript())

    def change(text: str | None) -> str:
        new = with_line_ends_of(text or "", arguments.content)
        if text and text != new and not _has_seen(text, transcript):
            shown = page(text, None, None, context.dialect.output_limit - ROOM_FOR_NOTES)
            raise PatchError(
                f"{arguments.path} exists, and you have not seen all of it as it is now. Use edit "
                f"to change a part, or write again to replace it. {_HOLDS}{shown}"
            )
        return new

    return await _rewrite(context, call_id, arguments.path, change)


async def _rewrite(
    context: ToolContext, call_id: str, name: str, change: Callable[[str | None], str]
) -> ToolResult:
    if name.endswith("/"):
        raise ToolError(f"{name} names a folder. Give a file's path; its folders are made for it.")
    operation = Rewrite(os.path.expanduser(name), change)
    return await PatchRun(context, call_id).run([operation], context.settings.cwd)


def _has_seen(text: str, transcript: Sequence[ModelItem]) -> bool:
    """Whether what the model has read or written adds up to `text`, page by page."""
    text, pieces = (
        text.replace("\r\n", "\n"),
        {x.replace("\r\n", "\n") for x in _pieces(transcript)},
    )
    reached, pending = {0}, [0]
    while pending and len(text) not in reached:
        at = pending.pop()
        ends = {at + len(piece) for piece in pieces if text.startswith(piece, at)} - reached
        reached |= ends
        pending += ends
    return len(text) in reached


def _pieces(transcript: Sequence[ModelItem]) -> Iterator[str]:
    answered = {x.call_id for x in transcript if isinstance(x, CallOutput) and not x.failed}
    for item in transcript:
        if isinstance(item, CallOutput) and item.content and isinstance(item.content[0], Text):
            yield (text := _AFTER.sub("", item.content[0].text))
            yield _BEFORE.sub("", text)
        elif isinstance(item, Call) and item.call_id in answered:
            with suppress(ValidationError):
                yield WriteArguments.model_validate_json(item.arguments).content
