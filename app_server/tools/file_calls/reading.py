"""`read`: a page of a file as the user sees it, unsaved changes included."""

import os
import re
import shlex
from pathlib import Path

from anyio import to_thread

from app_server.errors import ToolError
from app_server.gate.files import ReadEffect
from app_server.model.items import CallOutput, Text
from app_server.secrets.masks import Masks
from app_server.terminals.terminal import DELTA_LENGTH
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.command_view import command_view
from app_server.tools.file_calls.arguments import ReadArguments
from app_server.tools.masking import current_masks
from app_server.tools.view_image import show_image
from app_server.workspace.buffers import Unsaved, read_as_edited
from app_server.workspace.encodings import decoded_for_model
from protocol.items import CommandExecutionItem, CommandExecutionOutputDeltaNotification, ReadAction

IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
ROOM_FOR_NOTES = 300
_NOTE = re.compile(r"^\[(Lines? \d|This |These arg|The file is empty|Each \[secret).*\]$", re.M)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


async def read(context: ToolContext, call_id: str, arguments: ReadArguments) -> ToolResult:
    """Clients are shown a command that reads, since that is the item which they know."""
    name, cwd = arguments.path, context.settings.cwd
    path = cwd / os.path.expanduser(name)
    if path.suffix.lower() in IMAGES:
        if "view" in context.withheld:
            raise ToolError("Viewing images is turned off in this conversation.")
        return await show_image(context, call_id, path)
    view = await command_view(context)
    real, command = view.follow(path), shlex.join(["read", name])
    action = ReadAction(command=command, name=path.name, path=os.path.normpath(path))
    item = CommandExecutionItem(id=call_id, command=command, cwd=str(cwd), command_actions=[action])
    async with context.gate.admit(ReadEffect(real)):
        with context.turn.item(item):
            unsaved = await context.turn.thread.buffers.read()
            context.turn.thread.secrets.note_unsaved(unsaved)
            masks, item.exit_code = await current_masks(context), 1
            try:
                if os.path.islink(view.locate(path)) and not (
                    real in unsaved or os.path.lexists(real)
                ):
                    raise ToolError(f"{name} is a link to {real}, which does not exist.")
                text = await to_thread.run_sync(_masked_text, real, name, unsaved, masks)
                shown = page(text, arguments.offset, arguments.limit, context.dialect.output_limit)
            except ToolError as error:
                show_output(context, item, str(error))
                raise
            show_output(context, item, shown)
            item.status, item.exit_code = "completed", 0
    return text_result(shown + "\n[This has the user's unsaved changes.]" * (real in unsaved))


def page(text: str, offset: int | None, limit: int | None, most_bytes: int) -> str:
    """Whole lines, exactly as they are but for CRs, and a note if they are not all."""
    lines, first = _LINE.findall(text.replace("\r\n", "\n")), max(offset or 1, 1)
    if not lines:
        return "[The file is empty.]"
    if first > len(lines):
        raise ToolError(f"The file has only {len(lines)} lines.")
    room, shown = most_bytes - ROOM_FOR_NOTES, []
    for line in lines[first - 1 :][:limit]:
        if (room := room - len(line.encode())) < 0:
            break
        shown.append(line)
    if not shown:
        start = lines[first - 1].encode()[: most_bytes - ROOM_FOR_NOTES].decode(errors="ignore")
        return f"{start}\n[Line {first} of {len(lines)} goes on. Use a command for the rest of it.]"
    last = first + len(shown) - 1
    more = f" For more, use offset {last + 1}." * (last < len(lines))
    note = f"\n[Lines {first}-{last} of {len(lines)}.{more}]"
    return "".join(shown) + note * (len(shown) < len(lines))


def whole_text(output: CallOutput) -> str:
    """The file that a read gave, or nothing if it failed or came with any note."""
    first = output.content[0]
    if output.failed or not isinstance(first, Text) or _NOTE.search(first.text):
        return ""
    return first.text


def show_output(context: ToolContext, item: CommandExecutionItem, output: str) -> None:
    turn, item.aggregated_output = context.turn, output
    about = {"thread_id": turn.thread.id, "turn_id": turn.id, "item_id": item.id}
    for at in range(0, len(output), DELTA_LENGTH):
        delta = output[at : at + DELTA_LENGTH]
        turn.emit(CommandExecutionOutputDeltaNotification(**about, delta=delta))


def _masked_text(real: Path, name: str, unsaved: Unsaved, masks: Masks) -> str:
    """It is masked whole, since a page could begin in the middle of a secret."""
    try:
        content = read_as_edited(real, unsaved)
    except OSError as error:
        raise ToolError(f"Cannot read {name}: {error.strerror}.") from None
    if content is None or content.is_folder:
        fault, folder = ("is a folder", real) if content else ("does not exist", real.parent)
        raise ToolError(f"{name} {fault}. To list files, run `ls` in {folder}.")
    if not content.is_file or (found := decoded_for_model(content.data)) is None:
        raise ToolError(f"{name} is not a text file that this tool can read. Use a command.")
    return masks.apply(found.text)
