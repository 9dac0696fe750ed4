"""A worktree's changes as one patch to its checkout, for a sub-agent's parent to make. It blocks.

Unlike an apply this writes nothing itself, since a model's changes must pass the gate.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from app_server.workspace.buffers import Unsaved
from app_server.workspace.editing import EditError, checked
from app_server.workspace.files import Change, Content
from app_server.worktrees.applying import changes_to_apply
from app_server.worktrees.holdings import read_holdings
from app_server.worktrees.renames import grouped
from app_server.worktrees.worktree import Worktree


@dataclass
class Offer:
    """The lists of names have paths from the top folder."""

    # For each file, or renamed pair: the worktree's own change, and what that does to the checkout.
    groups: list[tuple[list[Change], list[Change]]] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    modes: dict[str, int] = field(default_factory=dict)  # As they are in the worktree.

    @property
    def changes(self) -> list[Change]:
        return [change for _, merged in self.groups for change in merged]


def read_offer(worktree: Worktree, unsaved: Unsaved, overwrite: Collection[Path]) -> Offer:
    """For the files in `overwrite`, the worktree's version takes the place of the checkout's."""
    holdings = read_holdings(worktree)
    offer, checkout = Offer(ignored=holdings.ignored), Path(worktree.place.checkout)
    for group in grouped(worktree, holdings):
        names = [step.path for step in group]
        offer.modes |= {step.path: step.after.mode for step in group if step.after}
        replaces = any(checkout / name in overwrite for name in names)
        try:
            own = changes_to_apply(worktree, holdings.start, group, unsaved if replaces else None)
            offer.groups.append((own, checked(own, unsaved)))
        except EditError:
            offer.conflicts += names
        except OSError:
            offer.unreadable += names
    return offer


def note_taken(worktree: Worktree, offer: Offer, made: Collection[Change]) -> None:
    """What was `made` as it was offered is no longer the worktree's to keep."""
    if not worktree.is_filled:
        return
    ledger, start = worktree.ledger(), worktree.start()
    for own, merged in offer.groups:
        if all(change in made for change in merged):
            for change in own:
                name = str(change.path.relative_to(worktree.place.checkout))
                content = change.after and Content(change.after.data, offer.modes[name])
                ledger.bases[name] = worktree.store(content, start)
    worktree.save(ledger)
