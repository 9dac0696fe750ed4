"""Finding and organising stored threads."""

import os
from typing import Any

from app_server.handlers.request import Request, Route
from app_server.store.catalog import Selection, SortColumn
from app_server.store.store import check_id
from app_server.threads.views import page_size
from protocol.catalog import (
    ThreadArchivedNotification,
    ThreadArchiveParams,
    ThreadArchiveResponse,
    ThreadDeletedNotification,
    ThreadDeleteParams,
    ThreadDeleteResponse,
    ThreadListParams,
    ThreadListResponse,
    ThreadLoadedListParams,
    ThreadLoadedListResponse,
    ThreadMetadataUpdateParams,
    ThreadMetadataUpdateResponse,
    ThreadNameUpdatedNotification,
    ThreadQuery,
    ThreadSearchParams,
    ThreadSearchResponse,
    ThreadSearchResult,
    ThreadSetNameParams,
    ThreadSetNameResponse,
    ThreadUnarchivedNotification,
    ThreadUnarchiveParams,
    ThreadUnarchiveResponse,
)
from protocol.errors import RpcError

_SORT_COLUMNS: dict[str | None, SortColumn] = {
    "updated_at": "updated_ms",
    "recency_at": "recency_ms",
}


async def thread_list(request: Request, params: ThreadListParams) -> ThreadListResponse:
    listing = request.server.threads.listing
    if any((params.attached_to_thread_id, params.project_id, params.section_id)):
        return ThreadListResponse(data=[])
    selection = _selection(params)._replace(
        ids=params.included_thread_ids,
        excluded_ids=params.excluded_thread_ids or (),
        cwds=_folders(request, params.cwd),
        providers=params.model_providers or None,
        parent=params.parent_thread_id,
        ancestor=params.ancestor_thread_id,
        title=params.search_term,
    )
    if (selection.parent or selection.ancestor) and not params.source_kinds:
        selection = selection._replace(sources=None)
    page = listing.select(selection)
    return ThreadListResponse(
        data=[listing.describe(row) for row in page.rows],
        next_cursor=page.next_cursor,
        backwards_cursor=page.backwards_cursor,
    )


async def thread_search(request: Request, params: ThreadSearchParams) -> ThreadSearchResponse:
    listing = request.server.threads.listing
    if not (term := params.search_term.strip()):
        raise RpcError("searchTerm must not be empty")

    selection = _selection(params)._replace(cwds=_folders(request, params.cwd))
    page, snippets = await listing.search(selection, term)
    return ThreadSearchResponse(
        data=[
            ThreadSearchResult(thread=listing.describe(row), snippet=snippet)
            for row, snippet in zip(page.rows, snippets, strict=True)
        ],
        next_cursor=page.next_cursor,
        backwards_cursor=page.backwards_cursor,
    )


async def thread_loaded_list(
    request: Request, params: ThreadLoadedListParams
) -> ThreadLoadedListResponse:
    """The cursor is the last id of the page before."""
    ids = sorted(thread.id for thread in request.server.threads.loaded.all())
    if params.cursor is not None:
        try:
            last = check_id(params.cursor)
        except RpcError:
            raise RpcError(f"invalid cursor: {params.cursor}") from None
        ids = [each for each in ids if each > last]
    page = ids if params.limit is None else ids[: max(1, params.limit)]
    return ThreadLoadedListResponse(data=page, next_cursor=page[-1] if page != ids else None)


async def thread_set_name(request: Request, params: ThreadSetNameParams) -> ThreadSetNameResponse:
    if not (name := params.name.strip()):
        raise RpcError("thread name must not be empty")
    await request.server.threads.listing.rename(params.thread_id, name)
    renamed = ThreadNameUpdatedNotification(thread_id=params.thread_id, thread_name=name)
    request.broadcast_after_reply(renamed)
    return ThreadSetNameResponse()


async def thread_metadata_update(
    request: Request, params: ThreadMetadataUpdateParams
) -> ThreadMetadataUpdateResponse:
    changes = params.git_info.model_dump(exclude_unset=True) if params.git_info else {}
    if not changes:
        raise RpcError("gitInfo must include at least one field")
    if empty := [name for name, value in changes.items() if value == ""]:
        raise RpcError(f"gitInfo.{empty[0]} must not be empty")
    thread = await request.server.threads.listing.change_git_info(params.thread_id, changes)
    return ThreadMetadataUpdateResponse(thread=thread)


async def thread_archive(request: Request, params: ThreadArchiveParams) -> ThreadArchiveResponse:
    await request.server.threads.archive(params.thread_id)
    request.broadcast_after_reply(ThreadArchivedNotification(thread_id=params.thread_id))
    return ThreadArchiveResponse()


async def thread_unarchive(
    request: Request, params: ThreadUnarchiveParams
) -> ThreadUnarchiveResponse:
    thread = await request.server.threads.listing.unarchive(params.thread_id)
    request.broadcast_after_reply(ThreadUnarchivedNotification(thread_id=thread.id))
    return ThreadUnarchiveResponse(thread=thread)


async def thread_delete(request: Request, params: ThreadDeleteParams) -> ThreadDeleteResponse:
    await request.server.threads.delete(params.thread_id)
    request.broadcast_after_reply(ThreadDeletedNotification(thread_id=params.thread_id))
    return ThreadDeleteResponse()


def _folders(request: Request, cwd: str | list[str] | None) -> list[str] | None:
    if cwd is None:
        return None
    cwds = [cwd] if isinstance(cwd, str) else cwd
    return request.server.threads.listing.with_worktrees(list(map(os.path.abspath, cwds)))


def _selection(query: ThreadQuery) -> Selection:
    kinds = query.source_kinds or ["cli", "vscode"]
    return Selection(
        limit=page_size(query.limit),
        sort=_SORT_COLUMNS.get(query.sort_key, "created_ms"),
        descending=query.sort_direction != "asc",
        cursor=query.cursor,
        archived=bool(query.archived),
        sources=["subAgentThreadSpawn" if kind == "subAgent" else kind for kind in kinds],
    )


ROUTES: list[Route[Any]] = [
    Route("thread/list", ThreadListParams, thread_list),
    Route("thread/search", ThreadSearchParams, thread_search),
    Route("thread/loaded/list", ThreadLoadedListParams, thread_loaded_list),
    Route("thread/name/set", ThreadSetNameParams, thread_set_name),
    Route("thread/metadata/update", ThreadMetadataUpdateParams, thread_metadata_update),
    Route("thread/archive", ThreadArchiveParams, thread_archive),
    Route("thread/unarchive", ThreadUnarchiveParams, thread_unarchive),
    Route("thread/delete", ThreadDeleteParams, thread_delete),
]
