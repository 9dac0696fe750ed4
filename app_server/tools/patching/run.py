"""Plan a patch, pass the gate, write it, and report.

Nothing is written until the whole patch is known to fit and is approved. What is written is what
was approved, to the real paths that were checked.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.processes.capture import shorten
from app_server.sandbox.access import thread_access
from app_server.tools import gate
from app_server.tools.base import ToolError, TurnContext
from app_server.tools.decision import Verdict
from app_server.tools.patching.new_errors import describe_new_errors
from app_server.tools.patching.review import describe_settlement, propose, settle
from app_server.tools.patching.turn_diff import TurnDiff
from app_server.tools.recording import recording_patch
from app_server.workspace.buffers import Buffers, Unsaved, read_as_edited
from app_server.workspace.editing import Edit, EditError
from app_server.workspace.files import Change, Content
from app_server.workspace.patch.plan import plan_patch
from app_server.workspace.patch.syntax import PatchError, parse_patch
from app_server.workspace.paths import Spelling
from app_server.workspace.presentation import item_changes
from protocol.items import FileChangeItem, FileUpdateChange

_UNCHANGED = "No file was changed."


class PatchRun:
    def __init__(self, turn: TurnContext, call_id: str) -> None:
        self.turn = turn
        self.call_id = call_id
        self.spelling = Spelling(turn.settings.cwd)
        self.buffers = turn.thread.get(Buffers)
        self.limit = turn.endpoint.dialect.output_limit

    async def run(self, text: str, cwd: Path) -> str:
        unsaved = await self.buffers.read()
        proposed, shown = await to_thread.run_sync(self._plan, text, cwd, unsaved)
        if not proposed:
            return f"{_UNCHANGED} The files are already as the patch would leave them."
        verdict = gate.check_patch(self.turn, [change.path for change in proposed])
        with self.turn.item(FileChangeItem(id=self.call_id, changes=shown)) as item:
            settled = await self._approve(verdict, item, proposed)
            if verdict.asks:
                unsaved = await self.buffers.read()
            done = await self._write(settled, unsaved)
            item.status = "completed"
            with anyio.CancelScope(shield=True):
                if list(map(_bytes, done)) != list(map(_bytes, proposed)):
                    item.changes = await to_thread.run_sync(item_changes, done, self.spelling)
                diff = await to_thread.run_sync(self.turn.get(TurnDiff).add, done)
        self.turn.emit(diff)
        parts = [
            self._summary(done),
            await describe_new_errors(self.turn, done, self.spelling),
            await self._describe_review(proposed, settled),
        ]
        return shorten("\n".join(filter(None, parts)), self.limit)

    def _plan(
        self, text: str, cwd: Path, unsaved: Unsaved
    ) -> tuple[list[Change], list[FileUpdateChange]]:
        access = thread_access(self.turn.settings, self.turn.thread.server.home)

        def read(path: Path) -> Content | None:
            # A mismatch quotes the file, so even reading has to obey the sandbox's paths.
            if access.mode(str(path)) == "hidden":
                raise PatchError(f"{path} is hidden from the agent, since it may hold secrets.")
            return read_as_edited(path, unsaved)

        try:
            changes = plan_patch(parse_patch(text), cwd, read)
        except (PatchError, OSError) as error:
            message = f"apply_patch verification failed: {self._cause(error)}\n{_UNCHANGED}"
            raise ToolError(shorten(message, self.limit)) from None
        return changes, item_changes(changes, self.spelling)

    async def _approve(
        self, verdict: Verdict, item: FileChangeItem, proposed: list[Change]
    ) -> list[Change]:
        proposal = None
        if verdict.asks and "review" in self.turn.thread.audience.extensions:
            proposal = propose(proposed, self.spelling)
        settlement = await gate.approve_patch(self.turn, verdict, item, proposal)
        settled = settle(proposed, settlement, self.spelling) if settlement else proposed
        if not settled:
            item.status = "declined"
            raise ToolError(f"patch rejected by user, who dropped every change. {_UNCHANGED}")
        return settled

    async def _write(self, changes: list[Change], unsaved: Unsaved) -> list[Change]:
        edit = Edit(self.buffers, unsaved)
        try:
            async with recording_patch(self.turn, changes, edit.done):
                await edit.make(changes)
        except (EditError, OSError) as error:
            kept = ", ".join(self.spelling.relative(change.path) for change in edit.done)
            state = f"Only these files were changed: {kept}." if kept else _UNCHANGED
            raise ToolError(f"apply_patch failed: {self._cause(error)}\n{state}") from None
        files = (change for change in edit.done if not (change.after and change.after.is_folder))
        return sorted(files, key=lambda change: str(change.path))

    def _cause(self, error: Exception) -> str:
        if isinstance(error, EditError):
            name = self.spelling.relative(error.path)
            return f"{name} {error}. Look at the file again before you retry."
        if isinstance(error, OSError) and error.filename:
            return f"{self.spelling.relative(Path(error.filename))}: {error.strerror}."
        return str(error)

    def _summary(self, done: Sequence[Change]) -> str:
        sources = {change.moved_from for change in done}
        lines = ["Success. Updated the following files:"]
        for change in done:
            if change.path not in sources:
                mark = "D" if not change.after else "M" if change.before else "A"
                mark = "M" if change.moved_from else mark
                lines.append(f"{mark} {self.spelling.relative(change.path)}")
        return "\n".join([*lines, ""])

    async def _describe_review(self, proposed: list[Change], settled: list[Change]) -> str:
        if settled == proposed:
            return ""
        describe = partial(describe_settlement, proposed, settled, self.spelling)
        return await to_thread.run_sync(describe)


def _bytes(change: Change) -> tuple[Path, bytes | None, bytes | None]:
    before, after = (side.data if side else None for side in (change.before, change.after))
    return change.path, before, after
