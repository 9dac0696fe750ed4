"""Plan a patch, pass the gate, write it, and report.

Nothing is written until the whole patch is known to fit and is approved. What is written is what
was approved, to the real paths that were checked.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.config.trust import project_root
from app_server.errors import RefusedError, ToolError
from app_server.excerpts import shorten
from app_server.gate.files import EditEffect
from app_server.sandbox.access import UNCONFINED
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.command_view import command_view
from app_server.tools.masking import fit_text
from app_server.tools.patching.hunk_review import describe_revision, revised
from app_server.tools.patching.masked_files import plan_masked_patch
from app_server.tools.patching.new_errors import describe_new_errors
from app_server.workspace.buffers import COLLISION, Unsaved, read_as_edited
from app_server.workspace.editing import Edit, EditError
from app_server.workspace.files import Change, Content
from app_server.workspace.patch.plan import Reader, plan_patch
from app_server.workspace.patch.syntax import Operation, PatchError, Rewrite, parse_patch
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import item_changes
from app_server.workspace.rollback import Rollback
from protocol.items import FileChangeItem, FileUpdateChange
from protocol.turns import TurnDiffUpdatedNotification

_UNCHANGED = "No file was changed."


class PatchRun:
    def __init__(self, context: ToolContext, call_id: str) -> None:
        self.context = context
        self.call_id = call_id
        self.client_paths = ClientPaths(context.settings.cwd)
        self.view = UNCONFINED
        self.buffers = context.turn.thread.buffers
        self.limit = context.dialect.output_limit
        self.notes: list[str] = []  # Such as where hunks went that could have gone elsewhere.
        self.is_partial = False  # Whether the notes name files that were left out.
        self.made: set[Change] = set()  # Those that were written as they were proposed.

    async def run(self, patch: str | list[Rewrite], cwd: Path) -> ToolResult:
        """Apply a patch whose paths start at `cwd`, as one `fileChange` item."""
        context, turn = self.context, self.context.turn
        if "edit" in context.withheld:  # A patch can also arrive through a shell tool.
            raise ToolError(f"Editing is turned off in this conversation. {_UNCHANGED}")
        unsaved = await self.buffers.read()
        self.view = await command_view(context)
        turn.thread.secrets.note_unsaved(unsaved)
        proposed, shown = await to_thread.run_sync(self._plan, patch, cwd, unsaved)
        if not proposed:
            unchanged = f"{_UNCHANGED} The files are already as the patch would leave them."
            result = text_result(shorten("\n".join([unchanged, *self.notes]), self.limit))
            return result._replace(changed_nothing=True)
        return await self.make(proposed, shown, unsaved)

    async def make(
        self, proposed: list[Change], shown: list[FileUpdateChange], unsaved: Unsaved
    ) -> ToolResult:
        """Put planned changes to the gate, and write them."""
        context, turn = self.context, self.context.turn
        item = FileChangeItem(id=self.call_id, changes=shown)
        guards, owner = turn.thread.server.guards, turn.owner
        effect = EditEffect(guards, item, proposed, self.client_paths)
        with ExitStack() as open_item:
            admission = context.gate.admit(effect, lambda: open_item.enter_context(turn.item(item)))
            # It is left only once the patch is recorded for undo, which the gate sees to.
            with Rollback(turn.thread.server.home) as rollback:
                async with admission as permit, guards.around(permit.access, turn.thread.alert):
                    accepted = self._accepted(effect)
                    if permit.approved:  # The user may have typed while deciding.
                        unsaved = await self.buffers.read()
                    edit = Edit(self.buffers, unsaved, rollback, done=effect.done)
                    left = await self._left_out(edit, accepted) if effect.revision else {}
                    async with owner.editing:
                        done = await self._write(edit, [x for x in accepted if x.path not in left])
            item.status = "completed"
            self.made = {x for x in accepted if x.path not in left}.intersection(proposed)
            with anyio.CancelScope(shield=True):
                if list(map(_bytes, done)) != list(map(_bytes, proposed)):
                    item.changes = await to_thread.run_sync(item_changes, done, self.client_paths)
                root = project_root(context.config, context.settings.cwd)
                async with owner.editing:
                    diff = await to_thread.run_sync(owner.diff.add, done, root)
        owner.emit(
            TurnDiffUpdatedNotification(thread_id=owner.thread.id, turn_id=owner.id, diff=diff)
        )
        parts = [
            self._summary(done, is_whole=not (left or self.is_partial)),
            *self.notes,
            await describe_new_errors(context, done, self.client_paths, self.view),
            await self._describe_revision(proposed, accepted, left),
        ]
        return text_result(await fit_text(context, "\n".join(filter(None, parts))))

    def _plan(
        self, patch: str | list[Rewrite], cwd: Path, unsaved: Unsaved
    ) -> tuple[list[Change], list[FileUpdateChange]]:
        access = self.view

        def read(path: Path) -> Content | None:
            # A mismatch quotes the file, so even reading has to obey the sandbox's paths.
            if access.mode(str(path)) == "hidden":
                raise PatchError(f"{path} is hidden from the agent, since it may hold secrets.")
            if path in unsaved and unsaved[path].collides:
                raise PatchError(f"{self.client_paths.relative(path)} {COLLISION}. Tell them.")
            return read_as_edited(path, unsaved)

        def plan(operations: Sequence[Operation], read: Reader) -> list[Change]:
            return plan_patch(operations, cwd, read, self.notes.append, access.locate)

        try:
            masks = self.context.turn.thread.secrets.masks
            operations = parse_patch(patch) if isinstance(patch, str) else patch
            changes = plan_masked_patch(operations, plan, read, masks)
        except (PatchError, OSError) as error:
            opening = "apply_patch verification failed: " * isinstance(patch, str)
            message = f"{opening}{self._cause(error)}\n{_UNCHANGED}"
            raise ToolError(shorten(message, self.limit)) from None
        return changes, item_changes(changes, self.client_paths)

    def _accepted(self, effect: EditEffect) -> list[Change]:
        if effect.revision is None:
            return list(effect.planned)
        if accepted := revised(effect.planned, effect.revision, self.client_paths):
            return accepted
        effect.mark_declined()
        raise RefusedError(f"patch rejected by user, who dropped every change. {_UNCHANGED}")

    async def _left_out(self, edit: Edit, accepted: list[Change]) -> dict[Path, EditError]:
        """After a review hunk by hunk, one file's conflict must not cost the others' decisions."""
        with suppress(OSError):  # Writing will fail too, and say why.
            left = await to_thread.run_sync(edit.obstacles, accepted)
            if len(left) < len(accepted):
                for error in set(left.values()):
                    name = self.client_paths.relative(error.path)
                    self.context.turn.thread.warn(f"{name} was not written: it {error}.")
                return left
        return {}

    async def _write(self, edit: Edit, changes: list[Change]) -> list[Change]:
        try:
            await edit.make(changes)
        except (EditError, OSError) as error:
            kept = ", ".join(self.client_paths.relative(change.path) for change in edit.done)
            state = f"Only these files were changed: {kept}." if kept else _UNCHANGED
            raise ToolError(f"apply_patch failed: {self._cause(error)}\n{state}") from None
        files = (change for change in edit.done if not (change.after and change.after.is_folder))
        return sorted(files, key=lambda change: str(change.path))

    def _cause(self, error: Exception) -> str:
        if isinstance(error, EditError):
            name = self.client_paths.relative(error.path)
            return f"{name} {error}. Look at the file again before you retry."
        if isinstance(error, OSError) and error.filename:
            return f"{self.client_paths.relative(Path(error.filename))}: {error.strerror}."
        return str(error)

    def _summary(self, done: Sequence[Change], *, is_whole: bool) -> str:
        sources = {change.moved_from for change in done}
        lines = [
            "Success. Updated the following files:" if is_whole else "Updated only these files:"
        ]
        for change in done:
            if change.path not in sources:
                mark = "D" if not change.after else "M" if change.before else "A"
                mark = "M" if change.moved_from else mark
                lines.append(f"{mark} {self.client_paths.relative(self.view.as_seen(change.path))}")
        return "\n".join([*lines, ""])

    async def _describe_revision(
        self, proposed: list[Change], accepted: list[Change], left: dict[Path, EditError]
    ) -> str:
        if accepted == proposed and not left:
            return ""
        describe = partial(describe_revision, proposed, accepted, left, self.client_paths)
        return await to_thread.run_sync(describe)


def _bytes(change: Change) -> tuple[Path, bytes | None, bytes | None]:
    before, after = (side.data if side else None for side in (change.before, change.after))
    return change.path, before, after
