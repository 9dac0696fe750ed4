"""The trees that one process has scanned, each good for one epoch of the repository. It blocks."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from anyio import from_thread

from app_server.workspace.checkpoints.coverage import Tracked
from app_server.workspace.checkpoints.journal import Watch
from app_server.workspace.checkpoints.listings import Listing, read_listings
from app_server.workspace.checkpoints.repository import CheckpointError, Repository
from app_server.workspace.checkpoints.running import Running, key_of
from app_server.workspace.checkpoints.tree import Tree, TreeSpec

log = logging.getLogger(__name__)

_IDLE_TREES = 4
_WORTH_SHARING = 200  # Files read, after which a later process should be spared reading them.


class Trees:
    def __init__(self, repository: Repository, running: Running) -> None:
        self._repository = repository
        self._running = running
        self._trees: dict[TreeSpec, Tree] = {}  # The most recently used is last.
        self._epochs: dict[Tree, str] = {}

    def has(self, spec: TreeSpec) -> bool:
        return spec in self._trees

    def new(self, spec: TreeSpec, listings: dict[str, Listing]) -> Tree:
        return Tree(spec, Tracked(self._files_in_index), listings)

    def scan_anew(self, spec: TreeSpec) -> tuple[Tree, str] | None:
        """A tree and its epoch, to `adopt`. None if the one that we have is still good."""
        repository = self._repository
        with repository.held(), ExitStack() as on_failure:
            epoch = repository.epoch
            if (known := self._trees.get(spec)) and self._epochs.get(known) == epoch:
                return None
            repository.sweep()
            tree = self._load(spec, epoch)
            on_failure.callback(tree.dirty_folders.close)
            with repository.session() as session:
                tree.scan(session.store, from_thread.check_cancelled, repository.room())
            on_failure.pop_all()
            return tree, epoch

    def adopt(self, tree: Tree, epoch: str, watches: Sequence[Watch]) -> None:
        self._drop_spare([tree.spec], epoch, watches)
        if self._trees.setdefault(tree.spec, tree) is tree:
            self._epochs[tree] = epoch
            self.save(tree)
        else:
            tree.dirty_folders.close()

    def take(self, specs: Sequence[TreeSpec], watches: Sequence[Watch]) -> list[Tree]:
        epoch = self._repository.epoch
        self._drop_spare(specs, epoch, watches)
        for spec in specs:
            tree = self._trees.pop(spec) if spec in self._trees else self._load(spec, epoch)
            self._trees[spec] = tree
            self._epochs.setdefault(tree, epoch)
        return [self._trees[spec] for spec in specs]

    def save(self, tree: Tree) -> None:
        """Call this once the bytes that a scan stored are safe."""
        self._running.keep(tree)
        if tree.files_read >= _WORTH_SHARING and not tree.pending:
            tree.files_read = 0
            self._running.share(tree, self._repository.listings / self._epochs[tree])

    def worth_keeping(self, watches: Sequence[Watch], *, or_latest: bool) -> set[Tree]:
        epoch = self._repository.epoch
        good = [tree for tree in self._trees.values() if self._epochs[tree] == epoch]
        return _watched(watches) or set(good[-1:] if or_latest else ())

    def keep_only(self, kept: set[Tree], epoch: str, watches: Sequence[Watch]) -> None:
        """After a collection. The epoch is empty if it could not keep their bytes."""
        if watches and epoch != self._repository.epoch:
            raise CheckpointError("the copy of the workspace was lost")
        self._close([tree for tree in self._trees.values() if tree not in kept or not epoch])
        for tree in self._trees.values():
            self._epochs[tree] = epoch
            if not tree.pending:
                self._running.share(tree, self._repository.listings / epoch)

    def close_all(self) -> None:
        self._close(list(self._trees.values()))

    def _load(self, spec: TreeSpec, epoch: str) -> Tree:
        return self.new(spec, read_listings(self._repository.listings / epoch / key_of(spec)))

    def _drop_spare(self, wanted: Sequence[TreeSpec], epoch: str, watches: Sequence[Watch]) -> None:
        idle = [tree for tree in self._trees.values() if tree not in _watched(watches)]
        spare = [tree for tree in idle if tree.spec not in wanted][:-_IDLE_TREES]
        self._close([tree for tree in idle if self._epochs[tree] != epoch or tree in spare])

    def _close(self, trees: Iterable[Tree]) -> None:
        for tree in trees:
            del self._trees[tree.spec], self._epochs[tree]
            tree.dirty_folders.close()
            self._running.drop(tree)

    def _files_in_index(self, index: str) -> list[str]:
        try:
            return self._repository.files_in_index(index)
        except CheckpointError as error:
            log.warning("%s cannot be read: %s", index, error)
            return []


def _watched(watches: Sequence[Watch]) -> set[Tree]:
    return {tree for watch in watches for tree in watch.trees}
