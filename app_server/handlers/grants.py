"""`treadle/grants/*`, `treadle/ports/*` and `treadle/caches/reset`."""

from pathlib import Path
from typing import Any

from anyio import to_thread

from app_server.config.load import load_config
from app_server.gate.decision import Grant
from app_server.gate.listing import list_grants, list_rules
from app_server.gate.rule_files import Written, remove_rule
from app_server.handlers.request import Request, Route
from app_server.sandbox import caches
from app_server.services.thread import ThreadServices
from protocol import grants as wire
from protocol.errors import INVALID_PARAMS, RpcError


async def grants_list(request: Request, params: wire.GrantsListParams) -> wire.GrantsListResponse:
    return wire.GrantsListResponse(data=[shown for shown, _ in await _all(request, params)])


async def grants_remove(
    request: Request, params: wire.GrantsRemoveParams
) -> wire.GrantsRemoveResponse:
    found = [pair for pair in await _all(request, params) if pair[0].id == params.id]
    for shown, source in found:
        if isinstance(source, Grant):
            thread = _services(request, params.thread_id or "")
            thread.grants.discard(source)
            if source.kind == "port":
                await thread.terminals.ports.update()
        elif not shown.removable:
            raise RpcError(f"Treadle does not write {shown.file}. Remove the rule there.")
        else:
            try:
                remove_rule(request.server.home, source)
            except OSError as error:
                raise RpcError(f"The rule could not be removed: {error}") from None
    return wire.GrantsRemoveResponse(removed=bool(found))


async def ports_list(request: Request, params: wire.PortsListParams) -> wire.PortsListResponse:
    thread = _services(request, params.thread_id)
    return wire.PortsListResponse(data=await thread.terminals.ports.listed())


async def ports_open(request: Request, params: wire.PortsOpenParams) -> wire.PortsOpenResponse:
    ports = _services(request, params.thread_id).terminals.ports
    if all(each.port != params.port for each in await ports.listed()):
        raise RpcError(f"No command in this thread's sandbox listens on port {params.port}.")
    return wire.PortsOpenResponse(url=ports.open(params.port))


async def caches_reset(
    request: Request, params: wire.CachesResetParams
) -> wire.CachesResetResponse:
    freed = await to_thread.run_sync(caches.reset, request.server.home)
    return wire.CachesResetResponse(freed_bytes=freed)


async def _all(
    request: Request, params: wire.GrantsListParams
) -> list[tuple[wire.ListedGrant, Grant | Written]]:
    server = request.server
    if params.thread_id:
        view = await server.threads.view(params.thread_id)
        cwd, thread = Path(view.row.cwd), view.loaded
    elif params.cwd:
        cwd, thread = Path(params.cwd).absolute(), None
    else:
        raise RpcError("give `threadId` or `cwd`", INVALID_PARAMS)
    config = thread.config() if thread else load_config(server, cwd)
    grants = list_grants(thread.services.grants if thread else ())
    return [*grants, *list_rules(server.home, config, cwd)]


def _services(request: Request, thread_id: str) -> ThreadServices:
    return request.server.threads.loaded.get(thread_id).services


ROUTES: list[Route[Any]] = [
    Route("treadle/grants/list", wire.GrantsListParams, grants_list),
    Route("treadle/grants/remove", wire.GrantsRemoveParams, grants_remove),
    Route("treadle/ports/list", wire.PortsListParams, ports_list),
    Route("treadle/ports/open", wire.PortsOpenParams, ports_open),
    Route("treadle/caches/reset", wire.CachesResetParams, caches_reset),
]
