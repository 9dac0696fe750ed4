"""Looking at a thread, loaded or not, without changing it."""

from dataclasses import dataclass

from app_server.store.catalog import ThreadRecord
from app_server.store.log import Log
from app_server.store.store import check_id
from app_server.store.timeline import Timeline
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import LoadedThread
from protocol import PROTOCOL_VERSION
from protocol.errors import RpcError
from protocol.threads import GitInfo, InactiveStatus, Thread, TurnsPage, TurnsPageRequest

DEFAULT_PAGE = 25
MAX_PAGE = 100


@dataclass(frozen=True)
class View:
    record: ThreadRecord
    log: Log
    live: bool  # Whether some process is its writer.
    loaded: LoadedThread | None

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.log, live=self.live)

    async def describe(self, *, with_turns: bool) -> Thread:
        """For a thread that is at work this does not wait, so that no notification is missed."""
        thread = describe(self.record, self.loaded)
        if with_turns and self.loaded and (self.loaded.active or self.loaded.items.any_open):
            thread.turns = self.timeline.turns()
        elif with_turns:
            thread.turns = await self.log.database.in_background(
                lambda database: Timeline(Log(database, self.log.key), live=self.live).turns()
            )
        return thread

    def turns_page(self, request: TurnsPageRequest, cursor: str | None = None) -> TurnsPage:
        timeline = self.timeline
        direction = request.sort_direction or "desc"
        page = timeline.page("turn", cursor, direction, page_size(request.limit))
        return TurnsPage(
            data=[timeline.turn(entry, request.items_view or "summary") for entry in page.entries],
            next_cursor=page.next_cursor,
            backwards_cursor=page.backwards_cursor,
        )


def find_view(threads: LoadedThreads, thread_id: str) -> View | None:
    if thread := threads.find(thread_id):
        return view_of(thread)
    if record := threads.store.find(thread_id):
        live = threads.store.claims.held_elsewhere(record.key)
        return View(record, Log(threads.store.database, record.key), live, None)
    return None


def get_view(threads: LoadedThreads, thread_id: str) -> View:
    if view := find_view(threads, check_id(thread_id)):
        return view
    raise RpcError(f"thread not loaded: {thread_id}")


def view_of(thread: LoadedThread) -> View:
    thread.items.save_progress()
    return View(thread.record, thread.log, True, thread)


def describe(record: ThreadRecord, loaded: LoadedThread | None) -> Thread:
    return Thread(
        id=record.id,
        session_id=record.id,
        forked_from_id=record.forked_from,
        name=record.name,
        preview=record.preview,
        ephemeral=loaded is not None and loaded.scope.ephemeral,
        model=record.model,
        model_provider=record.provider,
        created_at=record.created_ms // 1000,
        updated_at=record.updated_ms // 1000,
        recency_at=record.recency_ms // 1000,
        status=loaded.status if loaded else InactiveStatus(type="notLoaded"),
        cwd=record.cwd,
        cli_version=PROTOCOL_VERSION,
        source=record.source,
        git_info=GitInfo.model_validate_json(record.git_info) if record.git_info else None,
    )


def page_size(limit: int | None) -> int:
    return DEFAULT_PAGE if limit is None else max(1, min(limit, MAX_PAGE))
