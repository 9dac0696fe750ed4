"""What a tool does about masks: it puts them in what it gives back, and accepts none."""

from collections.abc import Sequence

from app_server.errors import ToolError
from app_server.excerpts import Save, shorten
from app_server.model.items import Part
from app_server.secrets.masks import Masks
from app_server.tools.base import ToolContext
from app_server.tools.outputs import fit

EXPLANATION = "[Each [secret:...] hides a real value from you. The value itself is intact.]"


async def current_masks(context: ToolContext) -> Masks:
    """Ask once the output is there, since whatever produced it may have written a new secret."""
    return await context.turn.thread.secrets.look(context.settings, context.config)


async def fit_text(context: ToolContext, text: str) -> str:
    """Within the model's limit. It is masked first, since half a secret is not recognised."""
    masked = (await current_masks(context)).apply(text)
    return shorten(masked, context.dialect.output_limit, _save(context))


async def fit_parts(parts: Sequence[Part], context: ToolContext) -> list[Part]:
    return fit(parts, context.dialect, await current_masks(context), _save(context))


def _save(context: ToolContext) -> Save | None:
    """A file is of no use to a model that has no tool to read it."""
    return None if "shell" in context.withheld else context.turn.thread.save_output


def refuse_masks(context: ToolContext, text: str) -> None:
    """Nothing tells what a command or another program will write, so no mask is passed to one."""
    if written := context.turn.thread.secrets.masks.written_in(text):
        raise ToolError(
            f"Nothing was done: {written[0]} is a mask that hides a secret from you, and this call "
            "could write it over the real value. To edit a file that holds the secret, use "
            "your editing tool, which keeps the real value, or change only the other lines. To "
            "use the secret, have the command read it from its file, or ask the user."
        )
