"""Fuzzy search of file names, for a picker that asks again at every keystroke.

A small tree is walked for each search. A large one is answered from its last listing while a new
one is made, so that typing never waits for a walk twice. Results are checked against the disk.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import anyio
import ignore
from frizbee import Haystacks, Matcher
from ignore.overrides import OverrideBuilder

from app_server.scope import Scope
from protocol.files import FuzzyFileSearchResult

MAX_RESULTS = 50
MAX_CANDIDATES = 1000
MAX_ENTRIES = 1_000_000
QUICK_WALK_SECONDS = 0.05
IDLE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Listing:
    paths: list[str]
    haystacks: Haystacks
    finished_at: float
    seconds: float


class PendingSearches:
    """One client's searches, by cancellation token."""

    def __init__(self) -> None:
        self._scopes: dict[str, anyio.CancelScope] = {}

    @contextmanager
    def superseding(self, token: str | None) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            if token is not None:
                if earlier := self._scopes.get(token):
                    earlier.cancel()
                self._scopes[token] = scope
            try:
                yield
            finally:
                if token is not None and self._scopes.get(token) is scope:
                    del self._scopes[token]


class FileSearch:
    def __init__(self, server: Scope) -> None:
        self._server = server
        self._trees: dict[str, Tree] = {}
        server.spawn(self._forget_idle_trees)

    async def search(self, roots: list[str], query: str) -> list[FuzzyFileSearchResult]:
        results = []
        trees = {root: self._trees.setdefault(root, Tree(root)) for root in roots}
        for tree in trees.values():
            tree.refresh(self._server)  # Even for an empty query: a picker has just opened.
        for root, tree in trees.items() if query.split() else ():
            listing = await tree.listing()
            results += await anyio.to_thread.run_sync(_match, root, listing, query.split())
        return sorted(results, key=lambda each: (-each.score, len(each.path)))[:MAX_RESULTS]

    async def _forget_idle_trees(self) -> None:
        while True:
            await anyio.sleep(IDLE_SECONDS)
            horizon = time.monotonic() - IDLE_SECONDS
            self._trees = {root: t for root, t in self._trees.items() if t.used_at > horizon}


class Tree:
    def __init__(self, root: str) -> None:
        self.used_at = time.monotonic()
        self._root = root
        self._last = Listing([], Haystacks(), 0, 0)
        self._walk_done: anyio.Event | None = None

    @property
    def _quick(self) -> bool:
        return self._last.seconds < QUICK_WALK_SECONDS

    def refresh(self, server: Scope) -> None:
        self.used_at = time.monotonic()
        # However fast the user types, a large tree is being walked a fifth of the time at most.
        due = self.used_at - self._last.finished_at > 4 * self._last.seconds
        if self._walk_done is None and (self._quick or due):
            self._walk_done = anyio.Event()
            server.spawn(self._walk, self._walk_done)  # It outlives a search that is superseded.

    async def listing(self) -> Listing:
        if self._quick and self._walk_done:
            await self._walk_done.wait()
        return self._last

    async def _walk(self, done: anyio.Event) -> None:
        try:
            self._last = await anyio.to_thread.run_sync(_list, self._root)
        finally:
            self._walk_done = None
            done.set()


def _list(root: str) -> Listing:
    started = time.monotonic()
    paths = sorted(islice(walk(os.path.realpath(root)), MAX_ENTRIES), key=len)
    now = time.monotonic()
    return Listing(paths, Haystacks(paths), now, now - started)


def walk(root: str, depth: int | None = None) -> Iterator[str]:
    """Relative paths of all that git would not ignore, dotfiles too. No link is followed."""
    not_git = OverrideBuilder(Path(root)).add("!.git").build()
    builder = ignore.WalkBuilder(Path(root)).hidden(False).overrides(not_git)
    entries = builder.max_depth(depth).build()
    prefix = len(root.rstrip("/")) + 1
    while True:
        anyio.from_thread.check_cancelled()
        try:
            path = str(next(entries).path())[prefix:]
            path.encode()
        except StopIteration:
            return
        except (ignore.Error, ignore.IOError, UnicodeError):
            continue  # A folder that cannot be read, or a name that JSON cannot carry.
        if path:
            yield path


def _match(root: str, listing: Listing, words: list[str]) -> list[FuzzyFileSearchResult]:
    matcher = Matcher.from_patterns(words, max_items=MAX_CANDIDATES, casing="ignore")
    scores = {}
    for match in matcher.match_list(listing.haystacks):
        path = listing.paths[match.index]
        # People type a file's name, so that counts for more than letters strewn over its folders.
        in_name = matcher.match_one(os.path.basename(path), 0)
        scores[path] = match.score + (in_name.score if in_name else 0)
    best = sorted(scores, key=lambda path: -scores[path])
    results = (_result(root, path, scores[path], matcher) for path in best)
    return list(islice(filter(None, results), MAX_RESULTS))


def _result(root: str, path: str, score: int, matcher: Matcher) -> FuzzyFileSearchResult | None:
    try:
        mode = os.stat(os.path.join(root, path)).st_mode
    except OSError:
        return None
    match = matcher.match_one_indices(path, 0)
    # The matcher counts bytes of UTF-8, and clients count characters.
    owners = [index for index, character in enumerate(path) for _ in character.encode()]
    return FuzzyFileSearchResult(
        root=root,
        path=path,
        file_name=os.path.basename(path),
        match_type="directory" if stat.S_ISDIR(mode) else "file",
        score=score,
        indices=sorted({owners[offset] for offset in match.indices}) if match else [],
    )
