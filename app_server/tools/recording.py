"""Record what a tool call does to files, for undo. Without the client's opt-in this does nothing.

A tool enters only after any approval, since what the user saves while deciding is not its doing.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from app_server.tools.base import TurnContext
from protocol.policy import ReadOnly

if TYPE_CHECKING:
    from app_server.workspace.files import Change


async def warm_up(turn: TurnContext) -> None:
    """Copy the workspace while the model thinks, if commands may write to it."""
    # An ephemeral thread leaves no copy that it did not need.
    needless = turn.thread.ephemeral or isinstance(turn.settings.sandbox, ReadOnly)
    if needless or "undo" not in turn.thread.audience.extensions:
        return
    from app_server.tools.recorder import Recorder

    recorder = turn.get(Recorder)
    await recorder.checkpoints.warm_up(recorder.extents(), recorder.journal.max_bytes)


@asynccontextmanager
async def recording(turn: TurnContext) -> AsyncIterator[None]:
    """Around something that may change any file, such as a command."""
    if "undo" not in turn.thread.audience.extensions:
        yield
        return
    from app_server.tools.recorder import Recorder

    recorder = turn.get(Recorder)
    async with recorder.checkpoints.watching(recorder.journal, recorder.extents()):
        yield


@asynccontextmanager
async def recording_patch(
    turn: TurnContext, planned: "Sequence[Change]", done: "list[Change]"
) -> AsyncIterator[None]:
    """Around writes of our own, which the block adds to `done`."""
    if "undo" not in turn.thread.audience.extensions:
        yield
        return
    from app_server.tools.recorder import Recorder
    from app_server.workspace.files import has_other_names

    recorder = turn.get(Recorder)
    # Only a look at the tree can find the other names of a hard-linked file.
    linked = any(has_other_names(change.path) for change in planned)
    async with (
        recording(turn) if linked else nullcontext(),
        recorder.checkpoints.writing() as written,
    ):
        try:
            yield
        finally:
            written.update(change.path for change in done)
            if done:
                await recorder.checkpoints.add(recorder.journal, done)
