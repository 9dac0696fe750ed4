"""Starting, resuming, forking and reverting threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app_server.agent.history import Record
from app_server.agent.instruction_files import find_instructions
from app_server.agent.trimming import made_valid
from app_server.config.load import load_layers
from app_server.handlers.call import Call
from app_server.model.parsing import parse_item
from app_server.settings import Settings
from app_server.store.store import check_id, no_rollout
from app_server.threads.loaded import LoadedThreads, stored_settings
from app_server.threads.overrides import with_thread_overrides, with_turn_overrides
from app_server.threads.thread import LoadedThread
from app_server.threads.views import View, find_view, view_of
from app_server.tools.toolbox import check_dynamic_tools, start_tools
from protocol.errors import RpcError
from protocol.policy import ActivePermissionProfile, CollaborationMode, ModeSettings
from protocol.threads import (
    Thread,
    ThreadForkParams,
    ThreadForkResponse,
    ThreadInjectItemsParams,
    ThreadInjectItemsResponse,
    ThreadResumeParams,
    ThreadResumeResponse,
    ThreadRevertedNotification,
    ThreadRevertParams,
    ThreadRevertResponse,
    ThreadSettings,
    ThreadSettingsUpdatedNotification,
    ThreadSettingsUpdateParams,
    ThreadSettingsUpdateResponse,
    ThreadStartedNotification,
    ThreadStartParams,
    ThreadStartResponse,
    ThreadUnsubscribeParams,
    ThreadUnsubscribeResponse,
)
from protocol.turns import (
    ThreadTokenUsage,
    ThreadTokenUsageUpdatedNotification,
    WarningNotification,
)


async def thread_start(call: Call, params: ThreadStartParams) -> ThreadStartResponse:
    check_dynamic_tools(tools := params.dynamic_tools or [])
    settings = await with_thread_overrides(call.server, None, params)
    settings = settings.model_copy(update={"dynamic_tools": tools})
    threads = call.server.get(LoadedThreads)
    thread = await threads.create(settings, ephemeral=bool(params.ephemeral), source=None)
    with _unless_abandoned(threads, thread):
        described = await view_of(thread).describe(with_turns=False)
        _announce_start(call, described)
        return ThreadStartResponse(**_join(call, thread, described))


async def thread_resume(call: Call, params: ThreadResumeParams) -> ThreadResumeResponse:
    threads = call.server.get(LoadedThreads)
    _resumable(threads, params.thread_id)
    thread = await threads.load(params.thread_id)
    with _unless_abandoned(threads, thread):
        settings = await with_thread_overrides(call.server, thread.settings, params)
        if settings != thread.settings:
            thread.change_settings(settings)
        view = view_of(thread)
        described = await view.describe(with_turns=not params.exclude_turns)
        page = params.initial_turns_page
        return ThreadResumeResponse(
            **_join(call, thread, described),
            **_backwards_cursors(view),
            collaboration_mode=_collaboration_mode(settings),
            initial_turns_page=view.turns_page(page) if page else None,
        )


async def thread_fork(call: Call, params: ThreadForkParams) -> ThreadForkResponse:
    threads = call.server.get(LoadedThreads)
    origin = _resumable(threads, params.thread_id)
    before = _fork_point(origin, params)
    stored = origin.loaded.settings if origin.loaded else stored_settings(origin.log)
    settings = await with_thread_overrides(call.server, stored, params)
    source = origin.record, origin.log, before
    thread = await threads.create(settings, ephemeral=params.ephemeral, source=source)
    with _unless_abandoned(threads, thread):
        described = await view_of(thread).describe(with_turns=not params.exclude_turns)
        opened = _join(call, thread, described)
        _announce_start(call, described)
        return ThreadForkResponse(**opened)


async def thread_revert(call: Call, params: ThreadRevertParams) -> ThreadRevertResponse:
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    if not thread.has_turn(params.before_turn_id):
        raise RpcError(f"turn not found: {params.before_turn_id}")
    await thread.stop()
    thread.revert(params.before_turn_id)
    view = view_of(thread)
    call.after_reply(
        lambda: thread.subscribers.emit(ThreadRevertedNotification(thread_id=thread.id))
    )
    described = await view.describe(with_turns=False)
    return ThreadRevertResponse(thread=described, **_backwards_cursors(view))


async def thread_unsubscribe(
    call: Call, params: ThreadUnsubscribeParams
) -> ThreadUnsubscribeResponse:
    thread = call.server.get(LoadedThreads).find(check_id(params.thread_id))
    if thread is None:
        return ThreadUnsubscribeResponse(status="notLoaded")
    if call.client not in thread.subscribers.clients:
        return ThreadUnsubscribeResponse(status="notSubscribed")
    thread.subscribers.remove(call.client)
    return ThreadUnsubscribeResponse(status="unsubscribed")


async def thread_inject_items(
    call: Call, params: ThreadInjectItemsParams
) -> ThreadInjectItemsResponse:
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    if not params.items:
        raise RpcError("items must not be empty")
    records = []
    for index, raw in enumerate(params.items):
        try:
            records.append(Record(item=parse_item(raw, thread.settings.provider)))
        except ValueError as error:
            raise RpcError(f"items[{index}] is not a valid response item: {error}") from None
    valid = made_valid(records)
    kept = set(map(id, valid))
    if lost := [index for index, record in enumerate(records) if id(record) not in kept]:
        raise RpcError(f"items[{lost[0]}] lacks the item that it belongs with")
    thread.inject(valid)
    return ThreadInjectItemsResponse()


async def thread_settings_update(
    call: Call, params: ThreadSettingsUpdateParams
) -> ThreadSettingsUpdateResponse:
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    settings = with_turn_overrides(call.server, thread.settings, params)
    if "service_tier" in params.model_fields_set:  # Here null clears it.
        settings = settings.model_copy(update={"service_tier": params.service_tier})
    apply_overrides(call, thread, settings)
    return ThreadSettingsUpdateResponse()


def apply_overrides(call: Call, thread: LoadedThread, settings: Settings) -> None:
    if settings == thread.settings:
        return
    thread.change_settings(settings)
    shown = ThreadSettings(
        **_settings_in_force(settings),
        effort=settings.effort,
        summary=settings.summary,
        sandbox_policy=settings.sandbox,
        collaboration_mode=_collaboration_mode(settings),
    )
    updated = ThreadSettingsUpdatedNotification(thread_id=thread.id, thread_settings=shown)
    call.after_reply(lambda: thread.subscribers.emit(updated))


@contextmanager
def _unless_abandoned(threads: LoadedThreads, thread: LoadedThread) -> Iterator[None]:
    """A request that fails after loading a thread must not keep other processes from it."""
    try:
        yield
    except BaseException:
        threads.drop_if_unused(thread)
        raise


def _resumable(threads: LoadedThreads, thread_id: str) -> View:
    view = find_view(threads, check_id(thread_id, "session"))
    if view is None or not view.record.listed:
        raise no_rollout(thread_id)
    if view.record.archived:
        raise RpcError(f"session {thread_id} is archived. Unarchive it first.")
    return view


def _fork_point(origin: View, params: ThreadForkParams) -> int:
    timeline = origin.timeline
    if params.last_turn_id and params.before_turn_id:
        raise RpcError("lastTurnId cannot be combined with beforeTurnId")
    if params.before_turn_id:
        return timeline.position_of(params.before_turn_id)
    return timeline.position_after(params.last_turn_id) if params.last_turn_id else origin.log.end()


def _join(call: Call, thread: LoadedThread, described: Thread) -> dict[str, Any]:
    """Subscribe the caller once it has the reply, and give what all such replies hold."""
    settings = thread.settings
    layers = load_layers(call.server, settings.cwd, settings.config)

    def subscribe() -> None:
        client = call.client
        if (entry := thread.log.latest("usage")) and entry.turn:
            usage = thread.log.parse(entry, ThreadTokenUsage)
            client.emit(
                ThreadTokenUsageUpdatedNotification(
                    thread_id=thread.id, turn_id=entry.turn, token_usage=usage
                )
            )
        # A client that knows our extensions asks the user about a project's content itself.
        asked = {x.how_to_accept for x in layers.contents if x.digest and client.extensions}
        for warning in layers.warnings:
            if warning not in asked:
                client.emit(WarningNotification(thread_id=thread.id, message=warning))
        thread.subscribers.add(client)
        start_tools(thread.scope, settings, layers.config)

    call.after_reply(subscribe)
    return _settings_in_force(settings) | {
        "thread": described,
        "reasoning_effort": settings.effort,
        "sandbox": settings.sandbox,
        "runtime_workspace_roots": settings.workspace_roots or [str(settings.cwd)],
        "instruction_sources": find_instructions(
            call.server.home, layers.config, settings.cwd
        ).sources,
    }


def _announce_start(call: Call, described: Thread) -> None:
    started = ThreadStartedNotification(thread=described.model_copy(update={"turns": []}))
    call.after_reply(lambda: call.server.broadcast(started))


def _settings_in_force(settings: Settings) -> dict[str, Any]:
    profile = settings.permission_profile
    return {
        "cwd": str(settings.cwd),
        "model": settings.model,
        "model_provider": settings.provider,
        "service_tier": settings.service_tier,
        "approval_policy": settings.approval_policy,
        "approvals_reviewer": settings.reviewer,
        "active_permission_profile": ActivePermissionProfile(id=profile) if profile else None,
    }


def _collaboration_mode(settings: Settings) -> CollaborationMode:
    chosen = ModeSettings(
        model=settings.model,
        reasoning_effort=settings.effort,
        developer_instructions=settings.mode_instructions,
    )
    return CollaborationMode(mode=settings.mode, settings=chosen)


def _backwards_cursors(view: View) -> dict[str, Any]:
    return {
        "turns_backwards_cursor": view.timeline.last_cursor("turn"),
        "items_backwards_cursor": view.timeline.last_cursor("item"),
    }
