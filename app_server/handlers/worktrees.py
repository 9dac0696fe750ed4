"""Listing, applying, keeping and discarding the worktrees that threads work in."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from app_server.config.worktrees import Place
from app_server.handlers.request import Request, Route
from app_server.threads.worktrees import Found
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import changed_file
from protocol import worktrees as wire
from protocol.editor import ChangedBinary


async def worktree_list(
    request: Request, params: wire.WorktreeListParams
) -> wire.WorktreeListResponse:
    cwd = Path(params.cwd) if params.cwd else None
    found = await request.server.threads.worktrees.all(cwd, params.thread_id)
    return wire.WorktreeListResponse(data=list(map(_summary, found)))


async def worktree_changes(
    request: Request, params: wire.WorktreeChangesParams
) -> wire.WorktreeChangesResponse:
    worktrees = request.server.threads.worktrees
    worktree = await worktrees.of(params.thread_id)
    changes, ignored = await worktrees.changes(worktree)
    client_paths = ClientPaths(Path(worktree.place.shown))
    files = [
        ChangedBinary(path=client_paths.absolute(each), binary=True)
        if isinstance(each, Path)
        else changed_file(each, client_paths)
        for each in changes
    ]
    return wire.WorktreeChangesResponse(files=files, ignored=_shown(worktree.place, ignored))


async def worktree_apply(
    request: Request, params: wire.WorktreeApplyParams
) -> wire.WorktreeApplyResponse:
    worktrees = request.server.threads.worktrees
    worktree = await worktrees.of(params.thread_id)
    done = await worktrees.apply(worktree, params.paths, request.client, overwrite=params.overwrite)
    return wire.WorktreeApplyResponse(
        applied=_shown(worktree.place, done.written),
        conflicts=_shown(worktree.place, done.conflicts),
        skipped=_shown(worktree.place, done.skipped),
        ignored=_shown(worktree.place, done.ignored),
    )


async def worktree_undo(
    request: Request, params: wire.WorktreeUndoParams
) -> wire.WorktreeUndoResponse:
    worktrees = request.server.threads.worktrees
    worktree = await worktrees.of(params.thread_id)
    done = await worktrees.undo(worktree, params.paths, request.client)
    return wire.WorktreeUndoResponse(
        restored=_shown(worktree.place, done.written),
        conflicts=_shown(worktree.place, done.conflicts),
        skipped=_shown(worktree.place, done.skipped),
    )


async def worktree_keep(
    request: Request, params: wire.WorktreeKeepParams
) -> wire.WorktreeKeepResponse:
    worktrees = request.server.threads.worktrees
    worktree = await worktrees.of(params.thread_id)
    kept = await worktrees.keep(worktree, params.branch, params.message)
    return wire.WorktreeKeepResponse(
        branch=kept.branch,
        commit=kept.commit,
        skipped=_shown(worktree.place, kept.skipped),
        ignored=_shown(worktree.place, kept.ignored),
    )


async def worktree_discard(
    request: Request, params: wire.WorktreeDiscardParams
) -> wire.WorktreeDiscardResponse:
    worktrees = request.server.threads.worktrees
    await worktrees.discard(await worktrees.of(params.thread_id), force=params.force)
    return wire.WorktreeDiscardResponse()


def _summary(found: Found) -> wire.WorktreeSummary:
    place, holdings = found.place, found.holdings
    summary = wire.WorktreeSummary(
        path=place.root, checkout=place.shown, thread_id=found.thread_id, leftover=found.is_leftover
    )
    for row in found.rows:
        if row.id == found.thread_id:
            summary.title, summary.archived = row.name or row.preview or None, bool(row.archived)
        elif not row.archived:
            summary.shared_with.append(row.id)
    if isinstance(holdings, str):
        summary.error = holdings
    else:
        summary.changed = _shown(place, holdings.changes)
        latest = (path for apply in holdings.ledger.applies[-1:] for x in apply for path in x.bases)
        summary.undoable = _shown(place, latest)
        summary.ignored = _shown(place, holdings.ignored)
        summary.commits = holdings.commits
        summary.holds_work = holdings.holds_work or found.has_child_with_work
        summary.branch = holdings.ledger.kept.branch if holdings.ledger.kept else None
    return summary


def _shown(place: Place, paths: Iterable[str]) -> list[str]:
    return [str(Path(place.shown, path)) for path in paths]


ROUTES: list[Route[Any]] = [
    Route("treadle/worktree/apply", wire.WorktreeApplyParams, worktree_apply),
    Route("treadle/worktree/changes", wire.WorktreeChangesParams, worktree_changes),
    Route("treadle/worktree/discard", wire.WorktreeDiscardParams, worktree_discard),
    Route("treadle/worktree/keep", wire.WorktreeKeepParams, worktree_keep),
    Route("treadle/worktree/list", wire.WorktreeListParams, worktree_list),
    Route("treadle/worktree/undo", wire.WorktreeUndoParams, worktree_undo),
]
