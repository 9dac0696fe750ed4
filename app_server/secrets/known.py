"""The secrets that one thread knows of. It forgets none, since an old key may still be valid."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from app_server.config.schema import Config
from app_server.config.trust import project_folders
from app_server.processes.environment import LoginEnvironment
from app_server.scope import Scope
from app_server.secrets import places
from app_server.secrets.formats import Format
from app_server.secrets.masks import Masks
from app_server.secrets.recognition import Secret
from app_server.secrets.sources import SecretSources, files_in, git_config, in_files, in_text
from app_server.settings import Settings
from app_server.workspace.survey import Found, Surveys

if TYPE_CHECKING:
    from app_server.workspace.buffers import Unsaved

PATIENCE_SECONDS = 0.03  # How long the user's message waits for the first walk of a large project.
MOST_NAMED_FOLDERS = 16
_LIKE_A_KEY = re.compile(r"(?<![\w+-])(?=[\w+-]{0,64}\d)[\w+-]{16}")
_PATH_LEADING_OUT = re.compile(r"""(?<![\w.:/-])(?:/|~/|\$HOME/|\.\.)[^\s"'\\;|&<>()\0]{0,500}""")


class KnownSecrets:
    def __init__(
        self, owner: Scope, sources: SecretSources, surveys: Surveys, login: LoginEnvironment
    ) -> None:
        self.masks = Masks()  # As of the last look. The same object until there is a new secret.
        self._owner = owner
        self._sources = sources
        self._surveys = surveys
        self._login = login
        self._known: set[Secret] = set()
        self._trees: dict[str, Found] = {}
        self._named_folders: dict[str, None] = {}
        self._surveying = False

    async def look(self, settings: Settings, config: Config) -> Masks:
        """Look everywhere, however long that takes. This is for what a tool has produced."""
        if config.allow_login_shell:
            self._sources.use_variables(await self._login.variables())
        folders = project_folders(config, settings.cwd)
        await self._survey(settings, folders[0])
        return self._learn(folders, config)

    async def look_for(self, texts: Iterable[str], settings: Settings, config: Config) -> Masks:
        """For the user's words, which wait for a whole look only if they may hold a key."""
        may_hold_key = any(map(_LIKE_A_KEY.search, texts))
        return await (self.look if may_hold_key else self.glance)(settings, config)

    async def glance(self, settings: Settings, config: Config) -> Masks:
        """As `look`, without keeping the user waiting for a login shell or a long walk."""
        folders, surveyed = project_folders(config, settings.cwd), anyio.Event()

        async def survey() -> None:
            try:
                await self._survey(settings, folders[0])
            finally:
                self._surveying = False
                surveyed.set()

        if not self._surveying:
            self._surveying = True
            self._owner.spawn(survey)
            with anyio.move_on_after(PATIENCE_SECONDS):
                await surveyed.wait()
        return self._learn(folders, config)

    def note_paths(self, text: str, cwd: Path) -> None:
        """Also look in the folders that a call names, as `cat ../other/.env` does."""
        for word in list(dict.fromkeys(_PATH_LEADING_OUT.findall(text)))[:MOST_NAMED_FOLDERS]:
            path = os.path.normpath(cwd / os.path.expanduser(word.replace("$HOME", "~", 1)))
            folder = path if os.path.isdir(path) else os.path.dirname(path)
            self._named_folders.pop(folder, None)
            self._named_folders[folder] = None
        for folder in list(self._named_folders)[:-MOST_NAMED_FOLDERS]:
            del self._named_folders[folder]

    def note_unsaved(self, unsaved: "Unsaved") -> None:
        """A key that the user has typed and not yet saved is in no file."""
        for path, buffer in unsaved.items():
            if format := places.format_of(str(path)):
                self._add(in_text(buffer.text, format))

    async def _survey(self, settings: Settings, project: str) -> None:
        roots = dict.fromkeys([project, *map(os.path.realpath, settings.workspace_roots)])
        self._trees = {root: await self._surveys.of(root) for root in roots}

    def _learn(self, folders: list[str], config: Config) -> Masks:
        self._add([*self._in_project(folders), *self._sources.of_user(config)])
        return self.masks

    def _add(self, found: Iterable[Secret]) -> None:
        if new := [secret for secret in found if secret not in self._known]:
            self._known.update(new)
            self.masks = self.masks.extended(new)

    def _in_project(self, folders: list[str]) -> Iterator[Secret]:
        """The nearest come first, since a value is named after the first key that it has."""
        files: dict[str, Format] = {}
        for folder in (*reversed(folders), *self._named_folders):
            files.update(files_in(folder))
            files.update(git_config(f"{folder}/.git"))
        for tree in self._trees.values():
            for path in (*tree.env_files, *tree.tool_settings):
                files.update(places.files_at(path))
            for git in tree.git:
                files.update(git_config(git))
        return in_files(files)
