"""Makes, fills, empties and removes worktrees. Its plain functions block.

Of the user's repository only the list of worktrees changes: not its index, stash or branches.
"""

import fcntl
import json
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anyio import to_thread

from app_server.config.worktrees import FOLDER, PLACE_FILE, Place, place_of
from app_server.home import Home, write_whole
from app_server.processes.keepers import Keepers
from app_server.sandbox.access import access_for
from app_server.sandbox.temp import remove_tree
from app_server.worktrees.filling import Source, write_files
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.holdings import Holdings, read_holdings
from app_server.worktrees.records import Ledger, Start
from app_server.worktrees.worktree import Worktree
from protocol.errors import RpcError
from protocol.policy import ReadOnly

# While this file is in a worktree's state, what its folder holds is nobody's work.
_UNFINISHED = "unfinished"


def locate(keepers: Keepers, home: Home, cwd: Path, *, beside: bool) -> Place:
    """Where a new worktree of the checkout that holds `cwd` is to be.

    If `cwd` is in one of ours, the new one applies to that, or if `beside` to where that one does.
    """
    if outer := place_of(cwd):
        place = outer if beside else outer._replace(checkout=outer.root, shown=outer.root)
    else:
        question = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        try:
            top, repository = Git(keepers, str(cwd)).line(*question).split("\n")
            depth = len(Path(os.path.realpath(cwd)).relative_to(top).parts)
        except (GitError, ValueError) as error:
            problem = f"a worktree needs a git repository, and {cwd} is not in a usable one"
            raise RpcError(f"{problem} ({error})") from None
        spelled = str(Path(*cwd.parts[: len(cwd.parts) - depth]))
        place = Place(
            "", top, top, repository, spelled if os.path.realpath(spelled) == top else top
        )
    name = f"{int(time.time()):x}{secrets.token_hex(3)}"
    root = Path(os.path.realpath(home.folder(FOLDER)), name, Path(place.project).name or "root")
    return place._replace(root=str(root))


def reserve(worktree: Worktree, stack: ExitStack) -> None:
    """Write down its place. It is in use until `stack` closes, so that no server sweeps it up."""
    worktree.state.mkdir()
    stack.enter_context(worktree.in_use())
    worktree.save(Ledger())
    write_whole(worktree.state / PLACE_FILE, json.dumps(worktree.place._asdict()).encode())


def fill(worktree: Worktree, home: Home, top: str, include: Sequence[str]) -> None:
    """Make it a copy of the checkout at `top`, which is one of the same repository."""
    if has_stray_files(worktree):
        raise RpcError(f"the worktree cannot be made again, since {worktree.root} is not empty")
    source = _source(worktree.git.keepers, top)
    empty(worktree)
    (worktree.state / _UNFINISHED).touch()
    worktree.blobs.mkdir()
    head = source.git.line("rev-parse", "--verify", "--quiet", "HEAD", may_fail=True)
    head = head or source.git.commit(source.git.line("mktree"), (), "Start from nothing")
    git_dir = _register(worktree, source.git, head)
    start = write_files(worktree, source, head, git_dir, include, _hidden_in(top, home))
    if source.holdings and top != worktree.place.checkout:
        _inherit_changes(worktree, start, top, source.holdings)
    write_whole(worktree.start_file, json.dumps(start).encode())
    (worktree.state / _UNFINISHED).unlink()


def make_cwd(worktree: Worktree, cwd: Path) -> None:
    """A folder with no file for git to list has not been copied."""
    if not cwd.is_dir():
        if worktree.git.ignored([f"{cwd.relative_to(worktree.root)}/"]):
            raise RpcError(f"git ignores the folder {cwd.name}, so a worktree would not have it")
        cwd.mkdir(parents=True)


async def fill_again(worktree: Worktree, home: Home, cwd: Path, include: Sequence[str]) -> bool:
    """For a thread that goes on after its worktree was emptied. False if it has its files."""
    async with worktree.locked():
        if worktree.is_filled:
            return False
        await to_thread.run_sync(fill, worktree, home, worktree.place.checkout, include)
        cwd.mkdir(parents=True, exist_ok=True)
        return True


def has_stray_files(worktree: Worktree) -> bool:
    """Whether someone has written in its folder since it was emptied."""
    is_ours = worktree.is_filled or (worktree.state / _UNFINISHED).exists()
    return not is_ours and any(files for _, _, files in os.walk(worktree.root))


def empty(worktree: Worktree) -> None:
    """Its top folder stays, since it may be a thread's or a terminal's working directory."""
    (worktree.state / _UNFINISHED).touch()
    worktree.start_file.unlink(missing_ok=True)
    worktree.save(Ledger(worktree.ledger().thread_id))
    remove_tree(str(worktree.blobs))
    worktree.root.mkdir(parents=True, exist_ok=True)
    for entry in worktree.root.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            remove_tree(str(entry))
        else:
            entry.unlink()
    if left := os.listdir(worktree.root):
        raise RpcError(f"{worktree.root / left[0]} could not be removed")
    with _registering(worktree):
        for pointer in Path(worktree.place.repository, "worktrees").glob("*/gitdir"):
            with suppress(OSError):
                named = os.path.join(pointer.parent, os.fsdecode(pointer.read_bytes()).strip())
                if os.path.normpath(named) == f"{worktree.root}/.git":
                    remove_tree(str(pointer.parent))
    (worktree.state / _UNFINISHED).unlink()


def remove(worktree: Worktree) -> None:
    empty(worktree)
    remove_tree(str(worktree.root.parent))
    (worktree.state / PLACE_FILE).unlink()
    remove_tree(str(worktree.state))


def _source(keepers: Keepers, top: str) -> Source:
    if (place := place_of(Path(top))) is None:
        return Source(Git(keepers, top))
    if not (outer := Worktree(place, keepers)).is_filled:
        raise RpcError(f"the worktree {top} has been removed, so it cannot be copied")
    holdings = read_holdings(outer)
    shared = {"GIT_COMMON_DIR": place.repository}
    return Source(Git(keepers, top, holdings.start.git_dir, shared), holdings)


@contextmanager
def _registering(worktree: Worktree) -> Iterator[None]:
    """Git fails if it comes upon another worktree's record while that is half written."""
    with (worktree.state.parent / "lock").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _register(worktree: Worktree, git: Git, head: str) -> str:
    """Returns its git folder. It is locked, so that git does not prune it or remove it unforced."""
    options = ("--quiet", "--no-checkout", "--detach", "--lock")
    with _registering(worktree):
        git.run("worktree", "add", *options, str(worktree.root), head)
    named = os.fsdecode((worktree.root / ".git").read_bytes()).removeprefix("gitdir:").strip()
    return os.path.realpath(worktree.root / named)


def _hidden_in(top: str, home: Home) -> set[str]:
    """A repository of dotfiles may hold stores of keys, and our own home."""
    rules = access_for(ReadOnly(), Path(top), home).rules
    hidden = (path for path, mode in rules.items() if mode == "hidden")
    return {path.removeprefix(f"{top}/") for path in hidden if path.startswith(f"{top}/")}


def _inherit_changes(worktree: Worktree, start: Start, top: str, holdings: Holdings) -> None:
    """What the worktree that was copied has yet to apply is this one's to apply too."""
    place, ledger = place_of(Path(top)), worktree.ledger()
    assert place
    origin = Worktree(place, worktree.git.keepers)
    for path, step in holdings.changes.items():
        ledger.bases[path] = step.before
        worktree.store(origin.content(step.before), start)
    ledger.origin, ledger.inherited = top, list(holdings.changes)
    worktree.save(ledger)
