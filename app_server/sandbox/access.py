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
from typing import NamedTuple

import app_server
import protocol
from app_server.config.trust import main_checkout
from app_server.config.worktrees import Place, place_of
from app_server.home import Home
from app_server.sandbox.denials import Denial
from app_server.sandbox.other_checkouts import state_of_other_checkouts
from app_server.sandbox.places import HIDDEN, PROTECTED_NAMES, READABLE, SYSTEM
from app_server.sandbox.temp import HOST_TMP, TMP, TMPDIR, TempFolders
from app_server.settings import PathLimits, PathMode, PathRule, Settings, is_glob
from protocol.policy import ReadOnly, SandboxPolicy, WorkspaceWrite

MOST_LINKS = 40
RANKS = {"hidden": 0, "read": 1, "write": 2}


class Access(NamedTuple):
    rules: Mapping[str, PathMode]  # The deepest rule over a path decides. One is for "/".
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
    denials: tuple[Denial, ...] = ()  # These outrank the rules.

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

    def with_rules(self, paths: Iterable[str], mode: PathMode) -> "Access":
        return self._replace(rules={**self.rules, **dict.fromkeys(paths, mode)})

    def hiding(self, denied: Sequence[str]) -> "Access":
        """With a rule for each of these real paths, and none left that reopens a part of one."""
        shown = [path for path in denied if self.rules[self._rule_over(path)] != "hidden"]
        rules = {x: mode for x, mode in self.rules.items() if x == "/" or not self._is_denied(x)}
        return self._replace(rules=rules).with_rules(shown, "hidden")

    def opening_git(self, entries: Sequence[str]) -> "Access":
        folders = [folder for entry in entries for folder in git_folders(entry)]
        access = self.with_rules(folders, "write")._replace(open_git=tuple(entries))
        if (place := place_of(self.cwd)) and place.repository in folders:
            # A worktree of ours shares that folder with the user, whose own state stays theirs.
            theirs = state_of_other_checkouts(place.repository, folders)
            # Git renames a branch's log from one folder to another, which a mount would prevent.
            access = access._replace(movable=frozenset(x for x in theirs if "/refs/heads/" in x))
            return access.with_rules([x for x in theirs if access.mode(x) == "write"], "read")
        return access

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
        if self.denials and self._is_denied(str(self.locate(path))):  # A link, by its own name.
            return False
        return self.mode(os.path.realpath(self.cwd / path)) != "hidden"

    def can_write(self, path: Path) -> bool:
        """Stricter than the sandbox: a protected name counts at any depth, present or not."""
        if not self.confined:
            return True
        root = self._rule_over(real := os.path.realpath(self.cwd / path))
        names = real.removeprefix(root).lower().split("/")
        return self.mode(real) == "write" and not any(name in PROTECTED_NAMES for name in names)

    def exceeds(self, other: "Access") -> bool:
        """Whether this allows something that `other` does not."""
        if not (self.confined and other.confined):
            return other.confined
        more_writes = any(other.mode(str(root)) != "write" for root in self.writable_roots)
        limits = (x for x in other.rules if os.path.basename(x) not in PROTECTED_NAMES)
        past_limits = any(RANKS[self.mode(x)] > RANKS[other.rules[x]] for x in limits)
        more_files = more_writes or past_limits or not {*other.denials} <= {*self.denials}
        return more_files or (self.network and not other.network)

    def mode(self, real: str) -> PathMode:
        if self.denials and self._is_denied(real):
            return "hidden"
        return self.rules[self._rule_over(real)]

    def _is_denied(self, path: str) -> bool:
        return any(denial.covers(path) for denial in self.denials)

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
    policy, limits = settings.sandbox, settings.path_limits
    return outline_for(policy, settings.cwd, temp, granted, limits, settings.roots)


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
    policy: SandboxPolicy,
    cwd: Path,
    temp: TempFolders | None,
    more_roots: Iterable[str],
    limits: PathLimits | None = None,
    workspace: Sequence[str] | None = None,
) -> Access:
    """What the policy and a profile's `limits` say: enough to describe them, not to enforce them.

    The `workspace` is `cwd` alone unless its roots are given.
    """
    if not isinstance(policy, ReadOnly | WorkspaceWrite):
        return UNCONFINED
    workspace, more_roots = [str(cwd)] if workspace is None else workspace, list(more_roots)
    opened = workspace if limits is None or limits.writes_workspace else []
    named = [*opened, *policy.writable_roots] if isinstance(policy, WorkspaceWrite) else []
    roots = _real_roots([*named, *more_roots])
    wants_tmp = isinstance(policy, WorkspaceWrite) and not policy.exclude_slash_tmp
    own_tmp = bool(wants_tmp and temp and temp.mounted and {"/", TMP}.isdisjoint(roots))
    rules: dict[str, PathMode] = {"/": "read"}
    rules |= dict.fromkeys(roots, "write")
    if place := place_of(cwd):
        # Of our home a worktree shows whole, and its checkout is read-only inside any root.
        rules = {x: mode for x, mode in rules.items() if not place.is_in_checkout(x)}
        rules |= dict.fromkeys([place.project, place.checkout], "read")
        rules.setdefault(place.root, "read")
    access = Access(rules, cwd, policy.network_access, temp=temp, own_tmp=own_tmp)
    if not (limits and limits.rules):
        return access
    if isinstance(policy, ReadOnly):  # As for a review, in a thread whose profile writes.
        limits = limits.restrictions()
    granted = (root for root in map(os.path.realpath, more_roots) if root in roots)
    access = _with_path_rules(access, limits.rules, workspace).with_rules(granted, "write")
    return _kept_out_of_checkout(access, limits, place) if place else access


def _kept_out_of_checkout(access: Access, limits: PathLimits, place: Place) -> Access:
    """What a profile denies in one of the two it denies in both. It opens nothing in a checkout."""
    for rule in limits.rules:
        copy = (
            rule.base and not is_glob(rule.path) and place.counterpart(Path(rule.base, rule.path))
        )
        if copy and RANKS[rule.mode] < RANKS[access.mode(str(copy))]:
            access = access.with_rules([str(copy)], rule.mode)
    closed = (x for x, mode in access.rules.items() if mode == "write" and place.is_in_checkout(x))
    denied = [rule for rule in limits.rules if rule.mode == "hidden" and rule.base is None]
    below = os.path.relpath(access.cwd, place.root)
    folders = [f"{top}/{x}" for top in (place.project, place.checkout) for x in (".", below)]
    return _with_path_rules(access.with_rules(closed, "read"), denied, [*dict.fromkeys(folders)])


def with_guards(outline: Access, home: Home) -> Access:
    if not outline.confined:
        return outline
    rules, cwd, temp = dict(outline.rules), outline.cwd, outline.temp
    access, roots = outline._replace(rules=rules), [x for x in rules if rules[x] == "write"]
    shared, user = os.path.realpath(home.shared), os.path.realpath(os.path.expanduser("~"))
    rules |= dict.fromkeys([shared, *_resolve_all(user, HIDDEN)], "hidden")
    for path in (f"{shared}/skills", *_resolve_all(user, READABLE), os.path.realpath(cwd)):
        # A workspace may lie inside the home, where some clients keep their worktrees.
        if access.mode(path) == "hidden" and outline.mode(path) != "hidden":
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


def _with_path_rules(
    outline: Access, rules: Sequence[PathRule], workspace: Sequence[str]
) -> Access:
    roots = [os.path.realpath(root) for root in workspace]
    placed, denials = dict(outline.rules), list(outline.denials)
    access = outline._replace(rules=placed)
    changeable = [*roots, *map(str, outline.writable_roots)]
    for rule in rules:
        for base in [rule.base] if rule.base else roots:
            path = os.path.normpath(os.path.join(base, rule.path))
            if is_glob(rule.path):
                # As in `.gitignore`, a bare name in the workspace counts at any depth.
                anywhere = rule.base is None and "/" not in rule.path
                denials.append(Denial.of(base, "**/" * anywhere + rule.path))
            elif (rule.base, rule.path, rule.mode) == (None, ".", "read"):
                placed.setdefault(path, "read")
            else:
                placed |= _placed(path, rule.mode, access, changeable)
    return access._replace(denials=tuple(dict.fromkeys(denials)))


def _placed(
    path: str, mode: PathMode, so_far: Access, changeable: Sequence[str]
) -> dict[str, PathMode]:
    """A link in one of the `changeable` folders may be a command's, so it never widens a rule."""
    real = os.path.realpath(path)
    if (real, mode) == ("/", "hidden"):
        return _system_only()
    if any(is_within(place, x) for place in _folders_of_links(path) for x in changeable):
        return {real: mode} if RANKS[mode] < RANKS[so_far.mode(real)] else {}
    if mode == "write" and os.path.basename(real) == ".git" and os.path.isfile(real):
        # A linked worktree's history is in its repository. The pointer itself stays read-only.
        repository = main_checkout(os.path.dirname(real))
        return {f"{repository}/.git": mode} if repository else {}
    return {real: mode}


def _system_only() -> dict[str, PathMode]:
    """The back ends start from a readable `/`, so what else is in it is hidden piece by piece."""
    with os.scandir("/") as entries:
        rules: dict[str, PathMode] = {
            x.path: "hidden" for x in entries if x.path not in SYSTEM and not x.is_symlink()
        }
    return rules | {path: "read" for path in SYSTEM if os.path.dirname(path) != "/"}


def _folders_of_links(path: str) -> list[str]:
    links = (step for step in (path, *ancestors(path)) if os.path.islink(step))
    return [os.path.realpath(os.path.dirname(link)) for link in links]


def _real_roots(named: list[str]) -> list[str]:
    real = {name: os.path.realpath(name) for name in map(os.path.normpath, named)}

    def redirected(name: str) -> bool:
        """Whether the way there is a link that a command could have made to widen its reach."""
        others = [root for other, root in real.items() if other != name]
        if any(is_within(real[name], root) for root in others):
            return False
        return any(is_within(place, root) for place in _folders_of_links(name) for root in others)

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
