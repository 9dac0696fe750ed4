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
        self.origins: dict[Path, Path] = {}  # Where each moved file was when the turn began.
        self.rendered: dict[Change, str] = {}

    def add(self, changes: list[Change]) -> TurnDiffUpdatedNotification:
        for change in changes:
            self.changes[change.path] = Change(change.path, self._baseline(change), change.after)
            if source := change.moved_from:
                self.origins[change.path] = self.origins.pop(source, source)
        self.rendered = {
            net: self.rendered.get(net) or git_diff(net, self.root) for net in self._with_moves()
        }
        diff = "".join(self.rendered.values())
        return TurnDiffUpdatedNotification(
            thread_id=self.turn.thread.id, turn_id=self.turn.id, diff=diff
        )

    def _with_moves(self) -> list[Change]:
        nets = {path: net for path, net in self.changes.items() if net.before != net.after}
        for path, origin in self.origins.items():
            if path in nets and origin in nets and not nets[path].before and not nets[origin].after:
                nets[path] = Change(path, nets.pop(origin).before, nets[path].after, origin)
        return [nets[path] for path in sorted(nets, key=str)]

    def _baseline(self, change: Change) -> Content | None:
        """The file without the turn's patches, but with what else was done to it between them."""
        earlier = self.changes.get(change.path)
        if earlier is None:
            return change.before
        try:
            return carry_over(earlier.after, earlier.before, change.before)
        except ConflictError:
            return earlier.before
