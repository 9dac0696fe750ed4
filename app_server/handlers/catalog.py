"""Finding and organising stored threads."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from app_server.handlers.call import Call
from app_server.store import catalog
from app_server.store.catalog import Selection, SortColumn, ThreadPage, ThreadRecord
from app_server.store.database import Database
from app_server.store.store import check_id, no_rollout
from app_server.threads.loaded import LoadedThreads
from app_server.threads.views import View, describe, find_view, page_size
from protocol.base import Wire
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
from protocol.threads import GitInfo

SNIPPET_MARGIN = 80

_SORT_COLUMNS: dict[str | None, SortColumn] = {
    "updated_at": "updated_ms",
    "recency_at": "recency_ms",
}


async def thread_list(call: Call, params: ThreadListParams) -> ThreadListResponse:
    threads = call.server.get(LoadedThreads)
    relatives = params.parent_thread_id, params.ancestor_thread_id, params.attached_to_thread_id
    if any((*relatives, params.project_id, params.section_id)):
        return ThreadListResponse(data=[])
    cwds = [params.cwd] if isinstance(params.cwd, str) else params.cwd
    selection = replace(
        _selection(params),
        ids=params.included_thread_ids,
        excluded_ids=params.excluded_thread_ids or (),
        cwds=None if cwds is None else [os.path.abspath(cwd) for cwd in cwds],
        providers=params.model_providers or None,
        title=params.search_term,
    )
    page = catalog.select(threads.store.database, selection)
    return ThreadListResponse(
        data=[describe(record, threads.find(record.id)) for record in page.records],
        next_cursor=page.next_cursor,
        backwards_cursor=page.backwards_cursor,
    )


async def thread_search(call: Call, params: ThreadSearchParams) -> ThreadSearchResponse:
    threads = call.server.get(LoadedThreads)
    if not (term := params.search_term.strip()):
        raise RpcError("searchTerm must not be empty")

    def search(database: Database) -> tuple[ThreadPage, list[str]]:
        page = catalog.select(database, replace(_selection(params), text=term))
        texts = [
            catalog.matching_text(database, record.key, term) or record.name or record.preview
            for record in page.records
        ]
        return page, [_snippet(text, term) for text in texts]

    page, snippets = await threads.store.database.in_background(search)
    return ThreadSearchResponse(
        data=[
            ThreadSearchResult(thread=describe(record, threads.find(record.id)), snippet=snippet)
            for record, snippet in zip(page.records, snippets, strict=True)
        ],
        next_cursor=page.next_cursor,
        backwards_cursor=page.backwards_cursor,
    )


async def thread_loaded_list(
    call: Call, params: ThreadLoadedListParams
) -> ThreadLoadedListResponse:
    """The cursor is the last id of the page before."""
    ids = sorted(thread.id for thread in call.server.get(LoadedThreads).all())
    if params.cursor is not None:
        try:
            last = check_id(params.cursor)
        except RpcError:
            raise RpcError(f"invalid cursor: {params.cursor}") from None
        ids = [each for each in ids if each > last]
    page = ids if params.limit is None else ids[: max(1, params.limit)]
    return ThreadLoadedListResponse(data=page, next_cursor=page[-1] if page != ids else None)


async def thread_set_name(call: Call, params: ThreadSetNameParams) -> ThreadSetNameResponse:
    if not (name := params.name.strip()):
        raise RpcError("thread name must not be empty")
    log = _existing(call, params.thread_id).log
    catalog.update(log.database, log.key, name=name)
    _announce(call, ThreadNameUpdatedNotification(thread_id=params.thread_id, thread_name=name))
    return ThreadSetNameResponse()


async def thread_metadata_update(
    call: Call, params: ThreadMetadataUpdateParams
) -> ThreadMetadataUpdateResponse:
    changes = params.git_info.model_dump(exclude_unset=True) if params.git_info else {}
    if not changes:
        raise RpcError("gitInfo must include at least one field")
    if empty := [name for name, value in changes.items() if value == ""]:
        raise RpcError(f"gitInfo.{empty[0]} must not be empty")
    view = _existing(call, params.thread_id)
    thread = describe(view.record, view.loaded)
    merged = (thread.git_info or GitInfo()).model_dump() | changes
    thread.git_info = GitInfo.model_validate(merged) if any(merged.values()) else None
    stored = thread.git_info.model_dump_json() if thread.git_info else None
    catalog.update(view.log.database, view.log.key, git_info=stored)
    return ThreadMetadataUpdateResponse(thread=thread)


async def thread_archive(call: Call, params: ThreadArchiveParams) -> ThreadArchiveResponse:
    threads = call.server.get(LoadedThreads)
    if threads.store.existing(params.thread_id).archived:
        raise no_rollout(params.thread_id)
    async with _taken_out(threads, params.thread_id) as record:
        catalog.update(threads.store.database, record.key, archived=True)
    _announce(call, ThreadArchivedNotification(thread_id=record.id))
    return ThreadArchiveResponse()


async def thread_unarchive(call: Call, params: ThreadUnarchiveParams) -> ThreadUnarchiveResponse:
    store = call.server.get(LoadedThreads).store
    record = store.find(check_id(params.thread_id, "session"))
    if record is None or not record.archived:
        raise RpcError(f"no archived rollout found for thread id {params.thread_id}")
    catalog.update(store.database, record.key, archived=False)
    _announce(call, ThreadUnarchivedNotification(thread_id=record.id))
    return ThreadUnarchiveResponse(thread=describe(record, None))


async def thread_delete(call: Call, params: ThreadDeleteParams) -> ThreadDeleteResponse:
    from app_server.workspace.checkpoints.history import forget_thread

    threads = call.server.get(LoadedThreads)
    view = _existing(call, params.thread_id)
    if view.loaded and (view.loaded.scope.ephemeral or not view.record.listed):
        await threads.unload(view.loaded)
    else:
        async with _taken_out(threads, params.thread_id) as record:
            # It is gone from here on. If we die midway, a later start sweeps up the rest.
            catalog.update(view.log.database, record.key, listed=False)
            await view.log.erase()
            catalog.remove(view.log.database, record.key)
    await forget_thread(call.server, params.thread_id)
    _announce(call, ThreadDeletedNotification(thread_id=params.thread_id))
    return ThreadDeleteResponse()


@asynccontextmanager
async def _taken_out(threads: LoadedThreads, thread_id: str) -> AsyncIterator[ThreadRecord]:
    """The thread, loaded in no process for the length of the block."""
    record = threads.store.existing(thread_id)
    if thread := threads.find(thread_id):
        await threads.unload(thread)
    threads.store.claim(thread_id, record.key)
    try:
        yield record
    finally:
        threads.store.claims.release(record.key)


def _existing(call: Call, thread_id: str) -> View:
    if view := find_view(call.server.get(LoadedThreads), check_id(thread_id)):
        return view
    raise no_rollout(thread_id)


def _announce(call: Call, notification: Wire) -> None:
    call.after_reply(lambda: call.server.broadcast(notification))


def _selection(query: ThreadQuery) -> Selection:
    return Selection(
        limit=page_size(query.limit),
        sort=_SORT_COLUMNS.get(query.sort_key, "created_ms"),
        descending=query.sort_direction != "asc",
        cursor=query.cursor,
        archived=bool(query.archived),
        sources=query.source_kinds or ("cli", "vscode"),
    )


def _snippet(text: str, term: str) -> str:
    found = max(0, text.lower().find(term.lower()))
    start, end = max(0, found - SNIPPET_MARGIN), found + len(term) + SNIPPET_MARGIN
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
