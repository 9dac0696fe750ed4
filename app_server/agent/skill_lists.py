"""The lists of skills that a client has been given. It is told when one of them changes."""

from pathlib import Path

import anyio

from app_server.agent.skills import find_skills
from app_server.audience import Listener
from app_server.config.load import ConfigError, load_config
from app_server.scope import Scope
from app_server.services.server import ServerServices
from protocol import skills as wire

# Polled, not watched: most roots do not exist, and a look at unchanged ones is a few system calls.
POLL_SECONDS = 1.0
MAX_FOLLOWED = 32


class SkillLists:
    def __init__(self, server: ServerServices, owner: Scope, listener: Listener) -> None:
        self._server = server
        self._owner = owner
        self._listener = listener
        self._lists: dict[str, wire.SkillsListEntry] = {}

    def follow(self, cwd: Path) -> wire.SkillsListEntry:
        """This folder's list as it now stands."""
        entry = _list(self._server, cwd)
        if not self._lists:
            self._owner.spawn(self._poll)
        self._lists.pop(entry.cwd, None)
        self._lists[entry.cwd] = entry
        if len(self._lists) > MAX_FOLLOWED:
            del self._lists[next(iter(self._lists))]
        return entry

    async def _poll(self) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            latest = {cwd: _list(self._server, Path(cwd)) for cwd in self._lists}
            if latest != self._lists:
                self._lists = latest
                self._listener.emit(wire.SkillsChangedNotification())


def _list(server: ServerServices, cwd: Path) -> wire.SkillsListEntry:
    try:
        found = find_skills(server, load_config(server, cwd), cwd)
    except ConfigError as error:
        problem = wire.SkillErrorInfo(path=str(error.path or cwd), message=error.message)
        return wire.SkillsListEntry(cwd=str(cwd), skills=[], errors=[problem])
    skills = [each.metadata for each in found.skills]
    return wire.SkillsListEntry(cwd=str(cwd), skills=skills, errors=found.errors)
