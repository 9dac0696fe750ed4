"""`skills/*`. A client that has listed a folder's skills is told when that list changes."""

from pathlib import Path

import anyio

from app_server.agent.skills import ExtraSkillRoots, find_skills
from app_server.config.keys import Table, merge
from app_server.config.load import ConfigError, load_config
from app_server.handlers.call import Call
from app_server.handlers.config import folder_of
from app_server.rpc.client import Client
from app_server.scope import ServerScope
from protocol import skills as wire
from protocol.errors import INVALID_PARAMS, RpcError

# Polled, not watched: most roots do not exist, and a look at unchanged ones is a few system calls.
POLL_SECONDS = 1.0
MAX_FOLLOWED = 32


class FollowedLists:
    """The lists that one client has been given."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lists: dict[str, wire.SkillsListEntry] = {}

    def follow(self, server: ServerScope, entry: wire.SkillsListEntry) -> None:
        if not self._lists:
            self._client.spawn(self._poll, server)
        self._lists.pop(entry.cwd, None)
        self._lists[entry.cwd] = entry
        if len(self._lists) > MAX_FOLLOWED:
            del self._lists[next(iter(self._lists))]

    async def _poll(self, server: ServerScope) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            latest = {cwd: _list(server, Path(cwd)) for cwd in self._lists}
            if latest != self._lists:
                self._lists = latest
                self._client.emit(wire.SkillsChangedNotification())


async def skills_list(call: Call, params: wire.SkillsListParams) -> wire.SkillsListResponse:
    entries = [_list(call.server, folder_of(cwd)) for cwd in params.cwds or ["."]]
    for entry in entries:
        call.client.get(FollowedLists).follow(call.server, entry)
    return wire.SkillsListResponse(data=entries)


async def skills_config_write(
    call: Call, params: wire.SkillsConfigWriteParams
) -> wire.SkillsConfigWriteResponse:
    from app_server.config.write import edit_config

    if bool(params.name) == bool(params.path):
        raise RpcError("Invalid params: give either `name` or `path`", INVALID_PARAMS)
    key, value = ("name", params.name) if params.name else ("path", params.path)

    def edit(values: Table) -> Table:
        # Our list replaces the shared file's, so it starts as a copy of that.
        switches = load_config(call.server, None).skills.config
        kept = [each for each in switches if getattr(each, key) != value]
        entries = [each.model_dump(exclude_none=True) for each in kept]
        entries.append({key: value, "enabled": params.enabled})
        return merge(values, {"skills": {"config": entries}})

    loaded = await anyio.to_thread.run_sync(edit_config, call.server, edit)
    switches = [each for each in loaded.config.skills.config if getattr(each, key) == value]
    return wire.SkillsConfigWriteResponse(effective_enabled=not switches or switches[-1].enabled)


async def skills_extra_roots_set(
    call: Call, params: wire.SkillsExtraRootsSetParams
) -> wire.SkillsExtraRootsSetResponse:
    call.server.get(ExtraSkillRoots).paths = params.extra_roots
    call.after_reply(lambda: call.server.broadcast(wire.SkillsChangedNotification()))
    return wire.SkillsExtraRootsSetResponse()


def _list(server: ServerScope, cwd: Path) -> wire.SkillsListEntry:
    try:
        found = find_skills(server, load_config(server, cwd), cwd)
    except ConfigError as error:
        problem = wire.SkillErrorInfo(path=str(error.path or cwd), message=error.message)
        return wire.SkillsListEntry(cwd=str(cwd), skills=[], errors=[problem])
    skills = [each.metadata for each in found.skills]
    return wire.SkillsListEntry(cwd=str(cwd), skills=skills, errors=found.errors)
