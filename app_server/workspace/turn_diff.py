"""The net effect of a turn's patches, as one git diff."""

from pathlib import Path

from app_server.workspace.files import Change, Content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.workspace.presentation import git_diff


class TurnDiff:
    def __init__(self) -> None:
        self.changes: dict[Path, Change] = {}
        self.origins: dict[Path, Path] = {}  # Where each moved file was when the turn began.
        self.rendered: dict[Change, str] = {}

    def add(self, changes: list[Change], root: Path) -> str:
        """The whole diff so far, with paths from `root`."""
        for change in changes:
            self.changes[change.path] = Change(change.path, self._baseline(change), change.after)
            if source := change.moved_from:
                self.origins[change.path] = self.origins.pop(source, source)
        self.rendered = {
            net: self.rendered.get(net) or git_diff(net, root) for net in self._with_moves()
        }
        return "".join(self.rendered.values())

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
