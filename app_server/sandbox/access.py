"""Which paths a policy lets the agent read and write.

This is the one account of it: each back end enforces these rules on commands, and patches, images
and editor buffers consult them. Every path in a rule has its links resolved.
"""

import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import app_server
import protocol
from app_server.home import Home
from app_server.settings import Settings
from protocol.policy import ReadOnly, SandboxPolicy, WorkspaceWrite

Mode = Literal["write", "read", "hidden"]

# What is in these runs later, outside any sandbox, or steers the agent.
PROTECTED_NAMES = (".git", ".codex", ".agents")
KEY_STORES = (
    ".ssh",
    ".aws",
    ".gnupg",
    ".netrc",
    ".azure",
    ".kube",
    ".git-credentials",
    ".pypirc",
    ".config/gcloud",
    ".config/gh",
)


class Access(NamedTuple):
    rules: Mapping[str, Mode]  # The deepest rule over a path decides. One is for "/".
    cwd: Path
    network: bool
    confined: bool = True

    @property
    def writable_roots(self) -> list[Path]:
        return [Path(path) for path, mode in self.rules.items() if mode == "write"]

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

    def _rule_over(self, real: str) -> str:
        while real not in self.rules:
            real = real.rpartition("/")[0] or "/"
        return real


UNCONFINED = Access({"/": "write"}, Path("/"), network=True, confined=False)


def thread_access(settings: Settings, home: Home) -> Access:
    policy = settings.sandbox
    if isinstance(policy, WorkspaceWrite) and settings.workspace_roots:
        roots = [*settings.workspace_roots, *policy.writable_roots]
        policy = policy.model_copy(update={"writable_roots": roots})
    return access_for(policy, settings.cwd, home)


def access_for(policy: SandboxPolicy, cwd: Path, home: Home) -> Access:
    """The rules as the disk now stands. `cwd` is the thread's, never one that the model chose."""
    if not isinstance(policy, ReadOnly | WorkspaceWrite):
        return UNCONFINED
    rules: dict[str, Mode] = {"/": "read"}
    access = Access(rules, cwd, policy.network_access)
    shared, user = os.path.realpath(home.shared), os.path.realpath(os.path.expanduser("~"))
    hidden = [shared, *(_resolve_in(user, name) for name in KEY_STORES)]
    roots = _writable_roots(policy, cwd) if isinstance(policy, WorkspaceWrite) else []
    rules |= dict.fromkeys(roots, "write")
    rules |= dict.fromkeys(hidden, "hidden")
    for path in (f"{shared}/skills", f"{shared}/treadle/skills", os.path.realpath(cwd)):
        # A workspace may lie inside the home, where some clients keep their worktrees.
        if access.mode(path) == "hidden":
            rules.setdefault(path, "read")
    # A root's ancestors count too, for a workspace that is part of a repository under /tmp.
    for folder in {folder for root in roots for folder in (root, *ancestors(root))}:
        if access.mode(folder) == "write":
            for path in _protected_in(folder):
                if access.mode(path) == "write":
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


def _writable_roots(policy: WorkspaceWrite, cwd: Path) -> list[str]:
    named = [str(cwd), *policy.writable_roots]
    if not policy.exclude_slash_tmp:
        named.append("/tmp")
    if not policy.exclude_tmpdir_env_var and os.environ.get("TMPDIR", "").startswith("/"):
        named.append(os.environ["TMPDIR"])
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
    # In a linked worktree `.git` is a file that names the real folder, which names a shared one.
    if git := _follow(os.path.join(folder, ".git"), "gitdir:"):
        found += filter(None, (_follow(os.path.join(git, "commondir"), ""), git))
    return found


def _follow(pointer: str, prefix: str) -> str | None:
    if not os.path.isfile(pointer):
        return None
    try:
        with open(pointer, "rb") as file:
            target = os.fsdecode(file.readline(4096)).removeprefix(prefix).strip()
        return os.path.realpath(os.path.join(os.path.dirname(pointer), target), strict=True)
    except (OSError, ValueError):
        return None
