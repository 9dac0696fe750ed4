"""`view_image`: lets the model look at a file that its commands could read."""

from app_server.model.items import Call, Frozen, FunctionSpec, Image, Part
from app_server.sandbox.access import thread_access
from app_server.tools.base import Tool, ToolError, TurnContext, parse_arguments
from app_server.workspace.images import read_image
from protocol.items import ImageViewItem

_SPEC = FunctionSpec(
    name="view_image",
    description="Look at a PNG, JPEG, GIF or WebP file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)


class _Arguments(Frozen):
    path: str


async def _run(turn: TurnContext, call: Call) -> list[Part]:
    given = parse_arguments(call, _Arguments).path
    path = turn.settings.cwd / given
    if not turn.endpoint.dialect.images:
        raise ToolError("This model cannot see images.")
    if "\0" in given or not thread_access(turn.settings, turn.thread.server.home).can_read(path):
        raise ToolError(f"Cannot view {given}: the sandbox does not allow reading it.")
    try:
        url = read_image(path)
    except OSError as error:
        raise ToolError(f"Cannot view {given}: {error.strerror}.") from None
    with turn.item(ImageViewItem(id=call.call_id, path=str(path))):
        return [Image(url=url)]


VIEW_IMAGE = Tool("view_image", lambda dialect: _SPEC, _run, parallel=lambda turn, call: True)
