"""The net effect of a turn's patches, as one git diff."""

from pathlib import Path

from app_server.config.trust import project_root
from app_server.tools.base import TurnContext
from app_server.workspace.files import Change, Content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.workspace.presentation import git_diff
from protocol.turns import TurnDiffUpdatedNotification


class TurnDiff:
    def __init__(self, turn: TurnContext) -> None:
        self.turn = turn
        self.root = project_root(turn.config, turn.settings.cwd)
        self.changes: dict[Path, Change] = {}
        self.diffs: dict[Path, str] = {}

    def add(self, changes: list[Change]) -> TurnDiffUpdatedNotification:
        for change in changes:
            net = Change(change.path, self._baseline(change), change.after)
            self.changes[net.path] = net
            self.diffs[net.path] = git_diff(net, self.root) if net.before != net.after else ""
        diff = "".join(self.diffs[path] for path in sorted(self.diffs, key=str))
        return TurnDiffUpdatedNotification(
            thread_id=self.turn.thread.id, turn_id=self.turn.id, diff=diff
        )

    def _baseline(self, change: Change) -> Content | None:
        """The file without the turn's patches, but with what else was done to it between them."""
        earlier = self.changes.get(change.path)
        if earlier is None:
            return change.before
        try:
            return carry_over(earlier.after, earlier.before, change.before)
        except ConflictError:
            return earlier.before
