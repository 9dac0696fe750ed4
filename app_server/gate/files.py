"""The effects of reading and changing files that the server carries out itself."""

import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

from app_server.gate.decision import RUN, ChangeFiles, Grant, Verdict
from app_server.gate.effect import Answer, ApprovableEffect, Case, Effect
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.gate.wishes import refuse_the_checkout
from app_server.guard.guards import Guards
from app_server.ids import now_ms
from app_server.sandbox.access import Access
from app_server.thread_scope import TurnScope
from app_server.workspace.files import Change
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import changed_file
from protocol.approvals import (
    FileChangeRequestApprovalParams,
    FileChangeRequestApprovalResponse,
    ReviewedPatch,
)
from protocol.editor import Proposal, Settlement
from protocol.items import FileChangeItem, UpdateKind


@dataclass(frozen=True)
class ReadEffect(Effect):
    path: Path

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        if policy.access().can_read(self.path):
            return RUN
        return Verdict("refuse", f"The sandbox does not allow reading {self.path}.")


@dataclass
class EditEffect(ApprovableEffect):
    guards: Guards
    item: FileChangeItem
    planned: Sequence[Change]
    client_paths: ClientPaths
    # The texts that the user chose instead, if they reviewed the edit hunk by hunk and changed it.
    revision: Settlement | None = None
    done: list[Change] = field(default_factory=list)  # Whoever writes adds to this.

    family = "edit"
    if_declined = "patch rejected by user"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        """A link counts as itself and as its target."""
        access = await self.guards.protect(policy.access())
        named = [change.path for change in self.planned]
        real = [os.path.realpath(path) for path in named]
        # Deleting or moving a link changes the folder that it is in.
        places = [*real, *(os.path.realpath(x.parent) for x in named if os.path.islink(x))]
        refuse_the_checkout(policy.settings.cwd, places)
        hidden = [place for place in places if not access.can_read(Path(place))]
        unwritable = [place for place in dict.fromkeys(places) if not access.can_write(Path(place))]
        asked_about = real if policy.settings.approval_policy == "untrusted" else []
        subjects = (Grant("file", path) for path in (*unwritable, *asked_about))
        return policy.decide(ChangeFiles(hidden, unwritable), subjects)

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        proposal = None
        if "review" in turn.thread.audience.extensions:
            proposal = Proposal(files=[changed_file(x, self.client_paths) for x in self.planned])
        request = FileChangeRequestApprovalParams(
            thread_id=turn.thread.id,
            turn_id=turn.id,
            item_id=self.item.id,
            started_at_ms=now_ms(),
            reason=verdict.reason or None,
            treadle=proposal,
        )
        reply = await turn.ask(request, FileChangeRequestApprovalResponse)
        self.revision = reply.treadle if proposal else None
        return Answer(reply.decision, reply.treadle)

    def case(self, policy: Policy) -> Case:
        changes = self.item.changes
        files = [change.path for change in changes]
        kinds = (change.kind for change in changes)
        files += [x.move_path for x in kinds if isinstance(x, UpdateKind) and x.move_path]
        diffs = "\n".join(f"{x.kind.type} {x.path}\n{x.diff}" for x in changes)
        return Case(self.item.id, ReviewedPatch(cwd=str(policy.settings.cwd), files=files), diffs)

    def mark_declined(self) -> None:
        self.item.status = "declined"

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        return recorder.writing(policy, self.planned, self.done)
