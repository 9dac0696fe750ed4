"""Which paths a policy lets the agent read and write.

This is the one account of it: each back end enforces these rules on commands, and patches, images
and editor buffers consult them. Every path in a rule has its links resolved.
"""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import app_server
import protocol
from app_server.config.worktrees import place_of
from app_server.home import Home
from app_server.sandbox.places import HIDDEN, PROTECTED_NAMES, READABLE
from app_server.sandbox.temp import HOST_TMP, TMP, TMPDIR, TempFolders
from app_server.settings import Settings
from protocol.policy import ReadOnly, SandboxPolicy, WorkspaceWrite

Mode = Literal["write", "read", "hidden"]

MOST_LINKS = 40


class Access(NamedTuple):
    rules: Mapping[str, Mode]  # The deepest rule over a path decides. One is for "/".
    cwd: Path
    network: bool
    confined: bool = True
    temp: TempFolders | None = None
    own_tmp: bool = False  # Whether commands see one of `temp`'s folders as `/tmp`.
    emptied: tuple[str, ...] = ()  # Read-only folders that a command sees as empty and writable.
    # Guarded paths that are found afresh for each command, so the folders above may be renamed.
    movable: frozenset[str] = frozenset()
    open_git: tuple[str, ...] = ()  # The `.git`s that the user lets this command write.
    host_ports: frozenset[int] = frozenset()  # Those of the host's loopback that it can reach.

    @property
    def writable_roots(self) -> list[Path]:
        """Without the temporary folders."""
        own = (self.temp.tmpdir, self.temp.tmp) if self.temp else ()
        return [Path(x) for x, mode in self.rules.items() if mode == "write" and x not in own]

    @property
    def shown_in_tmp(self) -> set[str]:
        """The entries of the real `/tmp` that hold something with a rule, such as the workspace."""
        inside = (x for x in (*self.rules, os.path.realpath(self.cwd)) if x.startswith(f"{TMP}/"))
        return {name for path in inside if os.path.lexists(f"{TMP}/{(name := path.split('/')[2])}")}

    def with_rules(self, paths: Iterable[str], mode: Mode) -> "Access":
        return self._replace(rules={**self.rules, **dict.fromkeys(paths, mode)})

    def opening_git(self, entries: Sequence[str]) -> "Access":
        folders = [folder for entry in entries for folder in git_folders(entry)]
        return self.with_rules(folders, "write")._replace(open_git=tuple(entries))

    def prepare_temp(self) -> None:
        if self.temp:
            self.temp.prepare(self.shown_in_tmp if self.own_tmp else None)

    def as_seen(self, real: Path) -> Path:
        """The name by which a command knows a real path."""
        places = (
            {self.temp.tmp: TMP, self.temp.tmpdir: TMPDIR}
            if self.temp and self.temp.mounted
            else {}
        )
        return next(
            (at / real.relative_to(x) for x, at in places.items() if real.is_relative_to(x)), real
        )

    def locate(self, path: Path) -> Path:
        """The real entry that a command reaches by `path`. A link at its end is not followed."""
        seen, links = "/", 0
        names = list(reversed((self.cwd / path).parts))
        while names:
            step = os.path.normpath(os.path.join(seen, names.pop()))
            if names and links < MOST_LINKS and os.path.islink(self._on_host(step)):
                names += reversed(Path(os.readlink(self._on_host(step))).parts)
                links += 1
            else:
                seen = step
        return Path(self._on_host(seen))

    def follow(self, path: Path) -> Path:
        """As `locate`, but through a link at its end too."""
        return self.locate(path / "x").parent

    def can_read(self, path: Path) -> bool:
        return self.mode(os.path.realpath(self.cwd / path)) != "hidden"

    def can_write(self, path: Path) -> bool:
        """Stricter than the sandbox: a protected name counts at any depth, present or not."""
        if not self.confined:
            return True
        root = self._rule_over(real := os.path.realpath(self.cwd / path))
        names = real.removeprefix(root).lower().split("/")
        return self.rules[root] == "write" and not any(name in PROTECTED_NAMES for name in names)

    def exceeds(self, other: "Access") -> bool:
        """Whether this allows something that `other` does not."""
        if not (self.confined and other.confined):
            return other.confined
        more_writes = any(other.mode(str(root)) != "write" for root in self.writable_roots)
        return more_writes or (self.network and not other.network)

    def mode(self, real: str) -> Mode:
        return self.rules[self._rule_over(real)]

    def _on_host(self, seen: str) -> str:
        if not (self.temp and self.temp.mounted):
            return seen
        places = {TMPDIR: self.temp.tmpdir}
        if self.own_tmp and not any(is_within(seen, f"{TMP}/{x}") for x in self.shown_in_tmp):
            places |= {TMP: self.temp.tmp, HOST_TMP: TMP}
        moved = (real + seen.removeprefix(at) for at, real in places.items() if is_within(seen, at))
        return next(moved, seen)

    def _rule_over(self, real: str) -> str:
        while real not in self.rules:
            real = real.rpartition("/")[0] or "/"
        return real


UNCONFINED = Access({"/": "write"}, Path("/"), network=True, confined=False)


def thread_outline(
    settings: Settings, temp: TempFolders | None = None, granted: Iterable[str] = ()
) -> Access:
    """`granted` are more folders that the user lets the thread write."""
    roots = settings.workspace_roots if isinstance(settings.sandbox, WorkspaceWrite) else []
    return outline_for(settings.sandbox, settings.cwd, temp, [*roots, *granted])


def thread_access(settings: Settings, home: Home) -> Access:
    return with_guards(thread_outline(settings), home)


def access_for(
    policy: SandboxPolicy,
    cwd: Path,
    home: Home,
    temp: TempFolders | None = None,
    more_roots: Iterable[str] = (),
) -> Access:
    """The rules as the disk now stands. `cwd` is the thread's, never one that the model chose."""
    return with_guards(outline_for(policy, cwd, temp, more_roots), home)


def outline_for(
    policy: SandboxPolicy, cwd: Path, temp: TempFolders | None, more_roots: Iterable[str]
) -> Access:
    """The writable roots and the network alone: enough to describe a policy, not to enforce it."""
    if not isinstance(policy, ReadOnly | WorkspaceWrite):
        return UNCONFINED
    named = [str(cwd), *policy.writable_roots] if isinstance(policy, WorkspaceWrite) else []
    roots = _real_roots([*named, *more_roots])
    wants_tmp = isinstance(policy, WorkspaceWrite) and not policy.exclude_slash_tmp
    own_tmp = bool(wants_tmp and temp and temp.mounted and {"/", TMP}.isdisjoint(roots))
    rules: dict[str, Mode] = {"/": "read"}
    rules |= dict.fromkeys(roots, "write")
    if place := place_of(cwd):
        # Of our home a worktree shows whole, and its checkout is read-only inside any root.
        rules = {x: mode for x, mode in rules.items() if not place.is_in_checkout(x)}
        rules |= dict.fromkeys([place.project, place.checkout], "read")
        rules.setdefault(place.root, "read")
    return Access(rules, cwd, policy.network_access, temp=temp, own_tmp=own_tmp)


def with_guards(outline: Access, home: Home) -> Access:
    if not outline.confined:
        return outline
    rules, cwd, temp = dict(outline.rules), outline.cwd, outline.temp
    access, roots = outline._replace(rules=rules), [x for x in rules if rules[x] == "write"]
    shared, user = os.path.realpath(home.shared), os.path.realpath(os.path.expanduser("~"))
    rules |= dict.fromkeys([shared, *_resolve_all(user, HIDDEN)], "hidden")
    for path in (f"{shared}/skills", *_resolve_all(user, READABLE), os.path.realpath(cwd)):
        # A workspace may lie inside the home, where some clients keep their worktrees.
        if access.mode(path) == "hidden":
            rules.setdefault(path, "read")
    if temp:
        rules |= dict.fromkeys([temp.tmpdir, *[temp.tmp] * outline.own_tmp], "write")
    git_roots = [root for root in roots if os.path.exists(f"{root}/HEAD")]
    # A root's ancestors count too, for a workspace that is part of a repository in another root.
    for folder in {folder for root in roots for folder in (root, *ancestors(root))}:
        if access.mode(folder) == "write":
            for path in _protected_in(folder):
                # Naming a repository's `.git` as a root opens its linked worktrees' folders too.
                if access.mode(path) == "write" and ancestors(path)[:2][-1] not in git_roots:
                    rules.setdefault(path, "read")
    for path in _own_code():
        if access.mode(path) == "write":
            rules.setdefault(path, "read")
    return access


def ancestors(path: str) -> list[str]:
    """The folders above an absolute path, nearest first."""
    found = []
    while path != "/":
        found.append(path := path.rpartition("/")[0] or "/")
    return found


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _real_roots(named: list[str]) -> list[str]:
    real = {name: os.path.realpath(name) for name in map(os.path.normpath, named)}

    def redirected(name: str) -> bool:
        """Whether the way there is a link that a command could have made to widen its reach."""
        links = (step for step in (name, *ancestors(name)) if os.path.islink(step))
        places = [os.path.realpath(os.path.dirname(link)) for link in links]
        others = [root for other, root in real.items() if other != name]
        if any(is_within(real[name], root) for root in others):
            return False
        return any(is_within(place, root) for place in places for root in others)

    return [root for name, root in real.items() if root == name or not redirected(name)]


def _resolve_all(real_folder: str, relatives: Iterable[str]) -> list[str]:
    """Most are in folders that do not exist, and so cannot be links."""
    present: set[str] = set()
    with suppress(OSError):
        present.update(os.listdir(real_folder))
    return [
        _resolve_in(real_folder, each)
        if each.partition("/")[0] in present
        else f"{real_folder.rstrip('/')}/{each}"
        for each in relatives
    ]


def _resolve_in(real_folder: str, relative: str) -> str:
    """`realpath`, without walking the folder again: this runs many times before each command."""
    path = real_folder
    for name in relative.split("/"):
        if os.path.islink(path := f"{path.rstrip('/')}/{name}"):
            path = os.path.realpath(path)
    return path


@cache
def _own_code() -> list[str]:
    """The server may be installed in a workspace, and loads much of itself on first need."""
    folders = (sys.base_prefix, sys.prefix, *app_server.__path__, *protocol.__path__)
    return [os.path.realpath(folder) for folder in folders]


def _protected_in(folder: str) -> list[str]:
    present = (name for name in PROTECTED_NAMES if os.access(f"{folder}/{name}", os.F_OK))
    found = [_resolve_in(folder, name) for name in present]
    return [*found, *git_folders(f"{folder}/.git")]


def git_folders(entry: str) -> list[str]:
    """The real folders behind a `.git`: the one that all worktrees share, then this one's own.

    In a linked worktree or a submodule `.git` is a file that names a folder elsewhere.
    """
    own = os.path.realpath(entry) if os.path.isdir(entry) else _follow(entry, "gitdir:")
    if own is None:
        return []
    return list(dict.fromkeys([_follow(f"{own}/commondir", "") or own, own]))


def _follow(pointer: str, prefix: str) -> str | None:
    if not os.path.isfile(pointer):
        return None
    try:
        with open(pointer, "rb") as file:
            target = os.fsdecode(file.readline(4096)).removeprefix(prefix).strip()
        return os.path.realpath(os.path.join(os.path.dirname(pointer), target), strict=True)
    except (OSError, ValueError):
        return None
