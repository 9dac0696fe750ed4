"""What the model is told of skills, and seeing to it that it can read each one.

A list that is too long for the window loses detail. The whole of it is then kept in a file that
the model can search, and the user is told.
"""

import os
from collections.abc import Sequence
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from app_server.agent.prompts import prompt, tagged
from app_server.agent.skills import Skill, find_skills, shortened
from app_server.agent.tool_context import policy_of
from app_server.agent.turn import AgentTurn
from app_server.ids import new_id
from app_server.sandbox.skill_folders import rules_for_skills
from protocol.skills import SkillMetadata

MAX_CHARACTERS = 8000
WIDTHS = (1024, 300, 150, 60)  # Of a description.
ROOM_FOR_NOTE = 300


class Listing(NamedTuple):
    lines: list[str]
    loss: str | None = None  # What had to go, in words for the user.


def skills_section(turn: AgentTurn) -> str:
    """The text for the model, or "". This also opens the sandbox to the skills."""
    thread, spec = turn.scope.thread, turn.spec
    found = find_skills(thread.server, spec.config, spec.settings.cwd)
    for error in found.errors:
        thread.warn_once(f"The skill {error.path} was left out. {error.message}")
    enabled = [each for each in found.skills if each.metadata.enabled]
    thread.skill_rules = rules_for_skills([each.real_path for each in enabled], thread.server.home)
    skills = [each.metadata for each in _readable(turn, enabled) if each.advertised]
    if not skills:
        return ""
    room = min(MAX_CHARACTERS, turn.endpoint.dialect.window // 8) - len(
        preamble := prompt("skills")
    )
    lines, loss = fitted(skills, room)
    if loss:
        warning = (
            f"The list of {len(skills)} skills was shortened to fit the model's window: {loss}."
        )
        try:
            lines.append(prompt("skills_shortened", count=len(skills), path=_save(turn, skills)))
            warning += " The model can search the whole list."
        except OSError as error:
            warning += f" The whole list could not be saved for the model: {error.strerror}."
        thread.warn_once(warning)
    return tagged("skills", "\n".join([preamble, *lines]))


def fitted(skills: Sequence[SkillMetadata], room: int) -> Listing:
    """Descriptions are cut. Then the least specific skills lose theirs, and last their names."""
    if _size(lines := _described(skills, WIDTHS[0])) <= room:
        return Listing(lines)
    room -= ROOM_FOR_NOTE
    for width in WIDTHS[1:]:
        if _size(lines := _described(skills, width)) <= room:
            return Listing(lines, f"descriptions are cut at {width} characters")
    named = len(skills)
    while named and _size(_named(skills[:named])) > room:
        named = named * 9 // 10
    if named < len(skills):
        return Listing(_named(skills[:named]), f"only {named} are named")
    described = 0
    while (
        described < named
        and _size([*lines[: described + 1], *_named(skills[described + 1 :])]) <= room
    ):
        described += 1
    lines = [*lines[:described], *_named(skills[described:])]
    return Listing(lines, f"{len(skills) - described} have no description")


def _described(skills: Sequence[SkillMetadata], width: int) -> list[str]:
    return [f"- {x.name}: {shortened(x.description, width)} (file: {x.path})" for x in skills]


def _named(skills: Sequence[SkillMetadata]) -> list[str]:
    folders = (os.path.split(os.path.dirname(each.path)) for each in skills)
    return [
        f"- As {parent}/NAME/SKILL.md: {', '.join(name for _, name in group)}"
        for parent, group in groupby(folders, lambda folder: folder[0])
    ]


def _size(lines: list[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _readable(turn: AgentTurn, skills: list[Skill]) -> list[Skill]:
    """Only a link can lead from one of the usual places into a hidden folder."""
    if all(each.real_path == each.metadata.path for each in skills):
        return skills
    access = policy_of(turn).access()
    hidden = [each for each in skills if access.mode(each.real_path) == "hidden"]
    for each in hidden:
        turn.scope.thread.warn_once(
            f"The skill {each.metadata.path} was left out. It is a link to {each.real_path}, "
            "which the sandbox hides."
        )
    return [each for each in skills if each not in hidden]


def _save(turn: AgentTurn, skills: Sequence[SkillMetadata]) -> Path:
    """Threads with the same skills share the file, and so the start of their requests."""
    thread = turn.scope.thread
    text = "\n".join(_described(skills, WIDTHS[0])) + "\n"
    data = thread.secrets.masks.apply(text).encode(errors="replace")
    digest = sha256(os.fsencode("\n".join(each.path for each in skills))).hexdigest()[:12]
    path = thread.server.home.folder("skill-lists") / f"{digest}.txt"
    if not path.exists() or path.read_bytes() != data:
        (draft := path.with_name(new_id())).write_bytes(data)
        draft.replace(path)
    thread.skill_rules += ((str(path.resolve()), "read"),)
    return path
