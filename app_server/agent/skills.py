"""Skills: folders with a SKILL.md, which the model is told of briefly and reads when it needs one.

A search lists folders and checks file stamps; a file is parsed again only after it has changed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from app_server.agent.front_matter import read_table, split_front_matter
from app_server.agent.instruction_files import check_link
from app_server.config.keys import look_up
from app_server.config.schema import Config
from app_server.config.trust import project_folders, project_trust
from app_server.services.server import ServerServices
from app_server.text import read_text
from protocol.inputs import SkillInput
from protocol.skills import SkillErrorInfo, SkillInterface, SkillMetadata, SkillScope

MAX_DEPTH = 4
MAX_FOLDERS = 2000

Stamp = tuple[int, int, int]


class Skill(NamedTuple):
    metadata: SkillMetadata
    advertised: bool  # False for a skill that its author wants used only when the user asks.
    real_path: str


class Skills(NamedTuple):
    skills: list[Skill]
    errors: list[SkillErrorInfo]


def skill_roots(server: ServerServices, config: Config, cwd: Path) -> list[tuple[str, SkillScope]]:
    """Where skills are looked for, most specific first."""
    roots: list[tuple[str, SkillScope]] = [
        (f"{folder}/{name}/skills", "repo")
        for folder in reversed(project_folders(config, cwd))
        for name in (".agents", ".codex", ".claude")
    ]
    own = [f"{server.home.shared}/skills", os.path.expanduser("~/.agents/skills")]
    own += server.extra_skill_roots
    roots = [root for root in roots if root[0] not in own]
    roots += [(path, "user") for path in own]
    return [*roots, ("/etc/codex/skills", "admin")]


def find_skills(server: ServerServices, config: Config, cwd: Path) -> Skills:
    found = Skills([], [])
    seen: set[Stamp] = set()
    for root, scope in skill_roots(server, config, cwd):
        if not os.access(root, os.F_OK):
            continue
        project = None
        if scope == "repo":
            project = project_folders(config, cwd)[0], project_trust(config, cwd) == "trusted"
        for path, real_path, stamp in _skill_files(root):
            sidecar = _stamp(path.removesuffix("SKILL.md") + "agents/openai.yaml")
            skill = _load(path, real_path, scope, project, stamp, sidecar)
            if isinstance(skill, SkillErrorInfo):
                found.errors.append(skill)
            # One skill is often linked into several roots, or copied into `.claude`.
            elif stamp not in seen and not _is_claudes_copy(skill, root, found.skills):
                seen.add(stamp)
                found.skills.append(_with_switches(skill, config))
    return found


def read_skill(server: ServerServices, config: Config, cwd: Path, wanted: SkillInput) -> str:
    """What the model is given for a `skill` input. Raises OSError, with the cause in `strerror`."""
    known = [each.metadata for each in find_skills(server, config, cwd).skills]
    places = (cwd / wanted.path, cwd / wanted.path / "SKILL.md")
    targets = [os.path.realpath(place) for place in places] if "\0" not in wanted.path else []
    matches = [each for each in known if os.path.realpath(each.path) in targets]
    matches += [each for each in known if each.name == wanted.name]
    if not matches or not matches[0].enabled:
        raise OSError(0, "It is disabled" if matches else "No such skill is installed")
    skill = matches[0]
    text = read_text(skill.path).strip()
    return f"<skill>\n<name>{skill.name}</name>\n<path>{skill.path}</path>\n{text}\n</skill>"


def _is_claudes_copy(skill: Skill, root: str, earlier: list[Skill]) -> bool:
    return root.endswith("/.claude/skills") and any(
        each.metadata.name == skill.metadata.name for each in earlier
    )


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _with_switches(skill: Skill, config: Config) -> Skill:
    """Apply `[[skills.config]]`, where the last entry for a skill decides."""
    if not config.skills.include_instructions or config.features.skip_host_skill_discovery:
        skill = skill._replace(advertised=False)
    for switch in reversed(config.skills.config):
        if switch.name == skill.metadata.name or (
            switch.path and switch.real_file == skill.real_path
        ):
            metadata = skill.metadata.model_copy(update={"enabled": switch.enabled})
            return skill._replace(metadata=metadata)
    return skill


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _skill_files(root: str) -> Iterator[tuple[str, str, Stamp]]:
    """With their real paths. It is bounded, since a link may lead in a circle or to a huge tree."""
    folders = [(root, os.path.realpath(root), 0)]
    for folder, real, depth in folders:
        if stamp := _stamp(f"{folder}/SKILL.md"):
            yield f"{folder}/SKILL.md", _real_entry(real, "SKILL.md"), stamp
        elif depth < MAX_DEPTH:
            names = _subfolders(folder)[: MAX_FOLDERS - len(folders)]
            folders += [(os.path.join(folder, x), _real_entry(real, x), depth + 1) for x in names]


def _real_entry(real_folder: str, name: str) -> str:
    path = os.path.join(real_folder, name)
    return os.path.realpath(path) if os.path.islink(path) else path


def _subfolders(folder: str) -> Sequence[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(each.name for each in entries if each.name[0] != "." and each.is_dir())
    except OSError:
        return []


@lru_cache(maxsize=4096)
def _load(
    path: str,
    real_path: str,
    scope: SkillScope,
    project: tuple[str, bool] | None,
    stamp: Stamp,
    sidecar: Stamp | None,
) -> Skill | SkillErrorInfo:
    folder = Path(path).parent
    try:
        if project:
            check_link(path, project[0], trusted=project[1])
        header, body = split_front_matter(read_text(path))
        extras = read_table(read_text(folder / "agents/openai.yaml")) if sidecar else {}
    except OSError as error:
        return SkillErrorInfo(path=path, message=f"{error.strerror}.")
    # Claude Code needs no front matter, and describes such a skill by its first paragraph.
    is_claudes = "/.claude/skills/" in path
    if header is None and not is_claudes:
        reason = "It must start with front matter between two `---` lines."
        return SkillErrorInfo(path=path, message=reason)
    description = _line(header, "description") or (is_claudes and _first_paragraph(body))
    if not description:
        return SkillErrorInfo(path=path, message="The front matter has no description.")
    interface = {name: _line(extras, "interface", name) for name in SkillInterface.model_fields}
    metadata = SkillMetadata(
        name=(_line(header, "name") or folder.name)[:128],
        description=description,
        short_description=_line(header, "metadata", "short-description"),
        interface=SkillInterface(**interface) if any(interface.values()) else None,
        path=path,
        scope=scope,
        enabled=True,
    )
    implicit = _line(extras, "policy", "allow_implicit_invocation") or "true"
    manual = _line(header, "disable-model-invocation") or "false"
    advertised = implicit.lower() != "false" and manual.lower() != "true"
    return Skill(metadata, advertised, real_path)


def _first_paragraph(body: str) -> str:
    paragraphs = re.split(r"\n\s*\n", re.sub(r"(?m)^#+ .*", "", body).strip())
    return shortened(" ".join(paragraphs[0].split()), 1024)


def _line(table: Any, *key: str) -> str | None:
    value = look_up(table, key)
    return " ".join(value.split()) if isinstance(value, str) else None
