"""Projects: where one starts, whether the user trusts it, and which of its own files count.

A repository's `.codex/` config and rules count only in a trusted project, and only while they hash
to what the user accepted, since a command or a `git pull` could have changed them. The bytes that
are hashed are the bytes that are used. A worktree of ours has those of the user's checkout.
"""

import errno
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import field_validator

from app_server.config.keys import join_key
from app_server.config.section import PathText, Section
from app_server.config.worktrees import in_project
from app_server.text import MAX_BYTES, decode, read_bytes

TrustLevel = Literal["trusted", "untrusted"]


class Project(Section):
    trust_level: TrustLevel | None = None
    accepted_content: str | None = None


class TrustKeys(Section):
    projects: dict[str, Project] = {}
    project_root_markers: list[PathText] = [".git"]

    @field_validator("projects")
    @classmethod
    def _by_real_path(cls, projects: dict[str, Project]) -> dict[str, Project]:
        resolved: dict[str, Project] = {}
        for written, project in projects.items():
            if os.path.isabs(path := os.path.expanduser(written)):
                path = os.path.realpath(path)
                earlier = resolved.get(path, project)
                resolved[path] = earlier.model_copy(update=project.model_dump(exclude_none=True))
        return resolved


class ProjectContent(NamedTuple):
    """The config and rules in one folder's `.codex/`."""

    folder: Path
    files: dict[Path, bytes]
    digest: str | None  # None, with no files, if there is too much to accept.
    accepted: bool

    @property
    def how_to_accept(self) -> str:
        unused = f"The config and rules in {self.folder / '.codex'} are not in use"
        if self.digest is None:
            return f"{unused}: together they are larger than 1 MiB."
        key = join_key(["projects", str(self.folder), "accepted_content"])
        return (
            f"{unused}. To use them, read them, trust the project, "
            f'and set {key} = "{self.digest}" in your own config.'
        )


def project_folders(config: TrustKeys, cwd: Path) -> list[str]:
    """The real folders from the project's root down to `cwd`. With no root marker, `cwd` alone."""
    folders = [os.path.realpath(cwd)]
    while not any(_exists(f"{folders[-1]}/{name}") for name in config.project_root_markers):
        parent = os.path.dirname(folders[-1])
        if parent == folders[-1]:
            return folders[:1]
        folders.append(parent)
    return folders[::-1]


def project_root(config: TrustKeys, cwd: Path) -> Path:
    return Path(project_folders(config, cwd)[0])


def home_project(config: TrustKeys, cwd: Path) -> Path:
    """The root that saved rules and caches go by. For a worktree of ours, it is the user's own."""
    return project_root(config, in_project(cwd))


def project_trust(config: TrustKeys, cwd: Path) -> TrustLevel | None:
    """The user's word on the nearest folder within the project, or None if they have given none."""
    return _trust(config, project_folders(config, in_project(cwd)))


def project_contents(config: TrustKeys, cwd: Path) -> list[ProjectContent]:
    """Each `.codex/` that has config or rules, from the root down, whether accepted or not."""
    folders = project_folders(config, in_project(cwd))
    contents = []
    for folder in folders:
        files = _read_content(folder) if _exists(f"{folder}/.codex") else {}
        if files is None:
            contents.append(ProjectContent(Path(folder), {}, None, accepted=False))
        elif files:
            digest = _digest(files)
            entry = config.projects.get(folder)
            matches = entry is not None and entry.accepted_content == digest
            accepted = matches and _trust(config, folders) == "trusted"
            contents.append(ProjectContent(Path(folder), files, digest, accepted))
    return contents


def trusted_folders(config: TrustKeys, cwd: Path) -> list[str]:
    """`project_folders`, if the project is trusted. For a git worktree, its main checkout's."""
    if not config.projects or _trust(config, folders := project_folders(config, cwd)) != "trusted":
        return []
    root = main_checkout(folders[0]) or folders[0]
    return [root + folder.removeprefix(folders[0]) for folder in folders]


def accepted_rules(config: TrustKeys, cwd: Path) -> list[tuple[Path, str]]:
    """The path and text of each of the project's rule files that counts."""
    return [
        (path, decode(data))
        for content in project_contents(config, cwd)
        if content.accepted
        for path, data in content.files.items()
        if path.suffix == ".rules"
    ]


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def _trust(config: TrustKeys, folders: list[str]) -> TrustLevel | None:
    if not config.projects:
        return None
    for folder in reversed(folders):
        if (entry := config.projects.get(folder)) and entry.trust_level:
            return entry.trust_level
    entry = config.projects.get(main_checkout(folders[0]) or "")
    return entry.trust_level if entry else None


def main_checkout(root: str) -> str | None:
    """The repository that `root` is a git worktree of. Anyone can claim one, so it must agree."""
    try:
        pointer = os.fsdecode(read_bytes(f"{root}/.git")).removeprefix("gitdir:").strip()
        record = Path(os.path.realpath(os.path.join(root, pointer)))
        answer = os.fsdecode(read_bytes(record / "gitdir")).strip()
        agrees = os.path.realpath(record / answer) == f"{root}/.git"
    except (OSError, ValueError):
        return None
    return str(record.parents[2]) if agrees and record.match(".git/worktrees/*") else None


def _read_content(folder: str) -> dict[Path, bytes] | None:
    """Bounded, since this is read at every turn, and in projects that nobody trusts."""
    names = ["config.toml"]
    with suppress(OSError):
        rules = sorted(os.listdir(f"{folder}/.codex/rules"))
        names += [f"rules/{name}" for name in rules if name.endswith(".rules")]
    files, size = {}, 0
    for name in names:
        path = Path(folder, ".codex", name)
        try:
            files[path] = read_bytes(path)
        except OSError as error:
            if error.errno == errno.EFBIG:
                return None
            continue  # Left out of the hash as well, so it never counts.
        size += len(files[path])
        if size > MAX_BYTES:
            return None
    return files


def _digest(files: dict[Path, bytes]) -> str:
    digest = hashlib.sha256()
    for path, data in files.items():
        digest.update(b"%s\0%d\0%s" % (os.fsencode(path.name), len(data), data))
    return "sha256:" + digest.hexdigest()
