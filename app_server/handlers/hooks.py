"""`hooks/list`: the hooks that a folder or a thread has, and whether each is trusted."""

from pathlib import Path
from typing import Any

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.config import folder_of
from app_server.handlers.request import Request, Route
from app_server.hooks.catalog import catalog_of
from app_server.hooks.definitions import CommandHandler, Hook
from protocol import hooks as wire


async def hooks_list(request: Request, params: wire.HooksListParams) -> wire.HooksListResponse:
    if params.thread_id:
        thread = request.server.threads.loaded.get(params.thread_id)
        return wire.HooksListResponse(data=[_entry(thread.settings.cwd, thread.config())])
    folders = map(folder_of, params.cwds or ["."])
    return wire.HooksListResponse(data=[_entry(x, load_config(request.server, x)) for x in folders])


def _entry(cwd: Path, config: Config) -> wire.HooksListEntry:
    if config.hook_sources is None:
        return wire.HooksListEntry(cwd=str(cwd))
    catalog = catalog_of(config.hook_sources)
    hooks = [_listed(hook) for hook in catalog.hooks]
    return wire.HooksListEntry(cwd=str(cwd), hooks=hooks, warnings=catalog.warnings)


def _listed(hook: Hook) -> wire.CommandHook | wire.McpToolHook:
    handler = hook.handler
    members = {
        "key": hook.key,
        "event_name": hook.event.wire_name,
        "matcher": hook.matcher,
        "timeout_sec": hook.seconds,
        "status_message": handler.status_message,
        "source_path": hook.path,
        "source": hook.source,
        "display_order": hook.order,
        "enabled": hook.enabled,
        "is_managed": hook.trust == "managed",
        "current_hash": hook.digest,
        "trust_status": hook.trust,
    }
    if not isinstance(handler, CommandHandler):
        target = {"server": handler.server, "tool": handler.tool}
        return wire.McpToolHook.model_validate(members | target)
    members |= {"command": handler.command, "async": hook.in_background}
    members["additional_context_limit"] = handler.context_tokens
    return wire.CommandHook.model_validate(members)


ROUTES: list[Route[Any]] = [Route("hooks/list", wire.HooksListParams, hooks_list)]
