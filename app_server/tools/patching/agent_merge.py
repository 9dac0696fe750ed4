"""`merge_agent`: the changes in a sub-agent's worktree, made as one patch of its parent's.

So they have a patch's approval, review, diagnostics and undo.
"""

from collections.abc import Sequence
from pathlib import Path

from anyio import to_thread

from app_server.config.worktrees import Place
from app_server.errors import ToolError
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.command_view import command_view
from app_server.tools.masking import fit_text
from app_server.tools.patching.run import PatchRun
from app_server.workspace.paths import ClientPaths, real_entry
from app_server.workspace.presentation import item_changes
from app_server.worktrees.offers import Offer, note_taken, read_offer
from app_server.worktrees.worktree import Worktree
from protocol.errors import RpcError

NOTHING = "The sub-agent's worktree has no changes that can be merged."
CONFLICTS = (
    "Not merged, since your copy has changed in the same place: {}. Ask the sub-agent to bring its "
    "version up to date with yours in {}, then merge again with those paths in `overwrite`."
)


async def merge(
    context: ToolContext, call_id: str, place: Place, overwrite: Sequence[str]
) -> ToolResult:
    worktree, run = Worktree(place, context.turn.thread.server.keepers), PatchRun(context, call_id)
    if any("\0" in path for path in overwrite):
        raise ToolError("A path in `overwrite` holds a null character.")
    named = {real_entry(context.settings.cwd / path) for path in overwrite}
    unsaved, run.view = await run.buffers.read(), await command_view(context)
    context.turn.thread.secrets.note_unsaved(unsaved)
    try:
        async with worktree.locked():
            if not worktree.is_filled:
                return text_result(NOTHING)
            offer = await to_thread.run_sync(read_offer, worktree, unsaved, named)
        run.notes += (left := _left_behind(offer, place, run.client_paths))
        if changes := offer.changes:
            shown = await to_thread.run_sync(item_changes, changes, run.client_paths)
            run.is_partial = bool(offer.conflicts or offer.unreadable)
            result = await run.make(changes, shown, unsaved)
        else:
            text = await fit_text(context, "\n".join([NOTHING, *left]))
            result = text_result(text, failed=bool(offer.conflicts or offer.unreadable))
        async with worktree.locked():
            await to_thread.run_sync(note_taken, worktree, offer, run.made)
    except RpcError as error:
        raise ToolError(str(error)) from None
    return result


def _left_behind(offer: Offer, place: Place, client_paths: ClientPaths) -> list[str]:
    kinds = (
        (CONFLICTS, offer.conflicts),
        ("Not merged, since they are too large or cannot be read: {}.", offer.unreadable),
        ("Not merged, since git ignores them: {}.", offer.ignored),
    )
    return [
        text.format(
            ", ".join(client_paths.relative(Path(place.checkout, name)) for name in names),
            place.shown,
        )
        for text, names in kinds
        if names
    ]
