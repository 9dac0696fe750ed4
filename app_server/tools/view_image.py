"""`view_image`: lets the model look at a file that its commands could read."""

from pathlib import Path

from anyio import to_thread

from app_server.errors import ToolError
from app_server.model.items import Frozen
from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.command_view import command_view
from app_server.workspace.images import read_image
from protocol.items import ImageViewItem


class _Arguments(Frozen):
    path: str


async def _run(context: ToolContext, call_id: str, arguments: _Arguments) -> ToolResult:
    if "\0" in arguments.path:
        raise ToolError("A path cannot hold a NUL character.")
    return await show_image(context, call_id, context.settings.cwd / arguments.path)


async def show_image(context: ToolContext, call_id: str, path: Path) -> ToolResult:
    from app_server.gate.files import ReadEffect

    if not context.dialect.images:
        raise ToolError("This model cannot see images.")
    real = (await command_view(context)).follow(path)
    async with context.gate.admit(ReadEffect(real)):
        try:
            parts = await to_thread.run_sync(read_image, real, abandon_on_cancel=True)
        except OSError as error:
            raise ToolError(f"Cannot view {path}: {error.strerror}.") from None
    shown = path if real == path.resolve() else real
    with context.turn.item(ImageViewItem(id=call_id, path=str(shown))):
        return ToolResult(parts)


VIEW_IMAGE = Tool(
    "view_image",
    "view",
    "Look at a PNG, JPEG, GIF or WebP file.",
    _Arguments,
    _run,
    offered=lambda dialect: dialect.images and dialect.editing == "apply_patch",
    parallel=lambda context, arguments: True,
)
