"""Starting, resuming, forking and reverting threads."""

from typing import Any

from app_server.agent.instruction_files import find_instructions
from app_server.config.worktrees import place_of
from app_server.handlers.request import Request, Route
from app_server.store.store import check_id
from app_server.threads.shown_settings import collaboration_mode, settings_in_force
from app_server.threads.thread import LoadedThread
from app_server.threads.views import View, view_of
from protocol.errors import RpcError
from protocol.threads import (
    OpenedExtras,
    Thread,
    ThreadForkParams,
    ThreadForkResponse,
    ThreadInjectItemsParams,
    ThreadInjectItemsResponse,
    ThreadOptions,
    ThreadResumeParams,
    ThreadResumeResponse,
    ThreadRevertParams,
    ThreadRevertResponse,
    ThreadSettingsUpdateParams,
    ThreadSettingsUpdateResponse,
    ThreadStartedNotification,
    ThreadStartParams,
    ThreadStartResponse,
    ThreadUnsubscribeParams,
    ThreadUnsubscribeResponse,
    WorktreePlace,
)


async def thread_start(request: Request, params: ThreadStartParams) -> ThreadStartResponse:
    _check_options(request, params.treadle)
    async with request.server.threads.start(params) as thread:
        described = await view_of(thread).describe(with_turns=False)
        _announce_start(request, described)
        return ThreadStartResponse(**_opened(request, thread, described))


async def thread_resume(request: Request, params: ThreadResumeParams) -> ThreadResumeResponse:
    async with request.server.threads.resume(params) as thread:
        view = view_of(thread).for_client(request.client)
        described = await view.describe(with_turns=not params.exclude_turns)
        page, opened = params.initial_turns_page, _opened(request, thread, described)
        _announce_goal(request, thread)
        return ThreadResumeResponse(
            **opened,
            **_backwards_cursors(view),
            collaboration_mode=collaboration_mode(thread.settings),
            initial_turns_page=view.turns_page(page) if page else None,
        )


async def thread_fork(request: Request, params: ThreadForkParams) -> ThreadForkResponse:
    _check_options(request, params.treadle)
    async with request.server.threads.fork(params) as thread:
        view = view_of(thread).for_client(request.client)
        described = await view.describe(with_turns=not params.exclude_turns)
        opened = _opened(request, thread, described)
        _announce_start(request, described)
        if thread.services.has_goal:
            _announce_goal(request, thread)
        return ThreadForkResponse(**opened)


async def thread_revert(request: Request, params: ThreadRevertParams) -> ThreadRevertResponse:
    view = await request.server.threads.revert(params.thread_id, params.before_turn_id)
    described = await view.describe(with_turns=False)
    return ThreadRevertResponse(thread=described, **_backwards_cursors(view))


async def thread_unsubscribe(
    request: Request, params: ThreadUnsubscribeParams
) -> ThreadUnsubscribeResponse:
    loaded = request.server.threads.loaded
    if loaded.unsubscribe(check_id(params.thread_id), request.client):
        return ThreadUnsubscribeResponse(status="unsubscribed")
    is_loaded = loaded.find(params.thread_id) is not None
    return ThreadUnsubscribeResponse(status="notSubscribed" if is_loaded else "notLoaded")


async def thread_inject_items(
    request: Request, params: ThreadInjectItemsParams
) -> ThreadInjectItemsResponse:
    await request.server.threads.inject(params)
    return ThreadInjectItemsResponse()


async def thread_settings_update(
    request: Request, params: ThreadSettingsUpdateParams
) -> ThreadSettingsUpdateResponse:
    await request.server.threads.update_settings(params)
    return ThreadSettingsUpdateResponse()


def _check_options(request: Request, options: ThreadOptions | None) -> None:
    """To pass over this one would let the thread write the user's checkout."""
    if options and options.worktree and "worktrees" not in request.client.extensions:
        raise RpcError("a worktree requires the treadle.worktrees capability")


def _extras(request: Request, thread: LoadedThread) -> OpenedExtras | None:
    place = place_of(thread.settings.cwd) if "worktrees" in request.client.extensions else None
    return place and OpenedExtras(worktree=WorktreePlace(path=place.root, checkout=place.shown))


def _opened(request: Request, thread: LoadedThread, described: Thread) -> dict[str, Any]:
    """What each reply that opens a thread holds. The client is subscribed once it has that."""
    settings = thread.settings
    instructions = find_instructions(request.server.home, thread.config(), settings.cwd)
    request.after_reply(lambda: thread.subscribe(request.client))
    return settings_in_force(settings) | {
        "thread": described,
        "reasoning_effort": settings.effort,
        "sandbox": settings.sandbox,
        "runtime_workspace_roots": settings.roots,
        "instruction_sources": instructions.sources,
        "treadle": _extras(request, thread),
    }


def _announce_start(request: Request, described: Thread) -> None:
    started = ThreadStartedNotification(thread=described.model_copy(update={"turns": []}))
    request.broadcast_after_reply(started)


def _announce_goal(request: Request, thread: LoadedThread) -> None:
    request.after_reply(lambda: request.server.threads.goals.welcome(thread, request.client))


def _backwards_cursors(view: View) -> dict[str, Any]:
    return {
        "turns_backwards_cursor": view.timeline.last_cursor("turn"),
        "items_backwards_cursor": view.timeline.last_cursor("item"),
    }


ROUTES: list[Route[Any]] = [
    Route("thread/start", ThreadStartParams, thread_start),
    Route("thread/resume", ThreadResumeParams, thread_resume),
    Route("thread/fork", ThreadForkParams, thread_fork),
    Route("thread/revert", ThreadRevertParams, thread_revert),
    Route("thread/unsubscribe", ThreadUnsubscribeParams, thread_unsubscribe),
    Route("thread/inject_items", ThreadInjectItemsParams, thread_inject_items),
    Route("thread/settings/update", ThreadSettingsUpdateParams, thread_settings_update),
]
