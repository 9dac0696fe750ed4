"""Letting commands read the skills that are kept in an agent's home, which is otherwise hidden.

People clone a collection into `~/.codex/NAME`, and link to it from where skills are looked for.
What is opened follows from where each SKILL.md really is and never from a link's target, so a link
to the home itself opens nothing more.
"""

import os
from collections.abc import Collection

from app_server.home import Home
from app_server.sandbox.access import Access, ancestors, is_within
from app_server.settings import PathMode

Rules = tuple[tuple[str, PathMode], ...]

AGENT_HOMES = ("~/.codex", "~/.claude")
STILL_HIDDEN = (".git", ".env")  # A clone's remote may hold a token.


def rules_for_skills(real_files: Collection[str], home: Home) -> Rules:
    """Each skill's own folder is opened, or the `skills` folder that it shares with others."""
    if not real_files:
        return ()
    homes = {os.path.realpath(os.path.expanduser(each)) for each in (home.shared, *AGENT_HOMES)}
    rules: dict[str, PathMode] = {}
    for file in real_files:
        if inside := _folders_below_home(file, homes):
            opened = next((x for x in inside if x.endswith("/skills")), inside[0])
            rules[opened] = "read"
            private = (f"{x}/{name}" for x in (opened, inside[0]) for name in STILL_HIDDEN)
            rules |= dict.fromkeys(private, "hidden")
    return tuple(rules.items())


def with_skill_rules(access: Access, rules: Rules) -> Access:
    """They apply only inside what is hidden, and only to paths that are still what they were."""
    kept = {
        path: mode
        for path, mode in rules
        if path not in access.rules
        and access.mode(path) == "hidden"
        and os.path.exists(path)
        and os.path.realpath(path) == path
    }
    return access._replace(rules={**access.rules, **kept}) if kept else access


def _folders_below_home(file: str, homes: set[str]) -> list[str]:
    """Those that hold the file, nearest first. Commands can write in parts of our own folder."""
    if not file.endswith("/SKILL.md") or any(is_within(file, f"{x}/treadle") for x in homes):
        return []
    folders = ancestors(file)
    return next((folders[:depth] for depth, each in enumerate(folders) if each in homes), [])
