"""`skills/*`."""

from typing import Any

import anyio

from app_server.config.keys import Table, merge
from app_server.config.load import load_config
from app_server.handlers.config import folder_of
from app_server.handlers.request import Request, Route
from protocol import skills as wire
from protocol.errors import INVALID_PARAMS, RpcError


async def skills_list(request: Request, params: wire.SkillsListParams) -> wire.SkillsListResponse:
    folders = [folder_of(cwd) for cwd in params.cwds or ["."]]
    return wire.SkillsListResponse(data=list(map(request.client.skill_lists.follow, folders)))


async def skills_config_write(
    request: Request, params: wire.SkillsConfigWriteParams
) -> wire.SkillsConfigWriteResponse:
    from app_server.config.write import edit_config

    if bool(params.name) == bool(params.path):
        raise RpcError("Invalid params: give either `name` or `path`", INVALID_PARAMS)
    key, value = ("name", params.name) if params.name else ("path", params.path)

    def edit(values: Table) -> Table:
        # Our list replaces the shared file's, so it starts as a copy of that.
        switches = load_config(request.server, None).skills.config
        kept = [each for each in switches if getattr(each, key) != value]
        entries = [each.model_dump(exclude_none=True) for each in kept]
        entries.append({key: value, "enabled": params.enabled})
        return merge(values, {"skills": {"config": entries}})

    loaded = await anyio.to_thread.run_sync(edit_config, request.server, edit)
    switches = [each for each in loaded.config.skills.config if getattr(each, key) == value]
    return wire.SkillsConfigWriteResponse(effective_enabled=not switches or switches[-1].enabled)


async def skills_extra_roots_set(
    request: Request, params: wire.SkillsExtraRootsSetParams
) -> wire.SkillsExtraRootsSetResponse:
    request.server.extra_skill_roots = params.extra_roots
    request.after_reply(lambda: request.server.broadcast(wire.SkillsChangedNotification()))
    return wire.SkillsExtraRootsSetResponse()


ROUTES: list[Route[Any]] = [
    Route("skills/list", wire.SkillsListParams, skills_list),
    Route("skills/config/write", wire.SkillsConfigWriteParams, skills_config_write),
    Route("skills/extraRoots/set", wire.SkillsExtraRootsSetParams, skills_extra_roots_set),
]
