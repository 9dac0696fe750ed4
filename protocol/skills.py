"""Skills: listing them, switching them on and off, and adding places to look."""

from typing import Literal

from protocol.base import AbsolutePath, Omittable, Wire

SkillScope = Literal["user", "repo", "system", "admin"]


class SkillInterface(Wire):
    """How the skill's author would have a client present it."""

    display_name: str | None = None
    short_description: str | None = None
    default_prompt: str | None = None
    brand_color: str | None = None


class SkillMetadata(Wire):
    name: str
    description: str
    short_description: Omittable[str] = None
    interface: Omittable[SkillInterface] = None
    path: str
    scope: SkillScope
    enabled: bool


class SkillErrorInfo(Wire):
    path: str
    message: str


class SkillsListEntry(Wire):
    cwd: str
    skills: list[SkillMetadata]
    errors: list[SkillErrorInfo]


class SkillsListParams(Wire):
    """With no `cwds`, the server's own. The answer is always fresh."""

    cwds: list[str] = []


class SkillsListResponse(Wire):
    data: list[SkillsListEntry]


class SkillsConfigWriteParams(Wire):
    """Give either `name` or `path`."""

    name: str | None = None
    path: AbsolutePath | None = None
    enabled: bool


class SkillsConfigWriteResponse(Wire):
    effective_enabled: bool


class SkillsExtraRootsSetParams(Wire):
    extra_roots: list[AbsolutePath]


class SkillsExtraRootsSetResponse(Wire):
    pass


class SkillsChangedNotification(Wire):
    """An earlier answer to `skills/list` may be out of date."""
