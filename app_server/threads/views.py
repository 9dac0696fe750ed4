"""Looking at a thread, loaded or not, without changing it."""

from pathlib import Path
from typing import NamedTuple

from app_server.client import Client
from app_server.services.server import ServerServices
from app_server.store.catalog import ThreadRow
from app_server.store.log import Log
from app_server.store.timeline import Timeline
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import LoadedThread
from protocol import PROTOCOL_VERSION
from protocol.threads import (
    GitInfo,
    InactiveStatus,
    SpawnedAgent,
    SubAgentSource,
    Thread,
    ThreadSpawn,
    TurnsPage,
    TurnsPageRequest,
)

DEFAULT_PAGE = 25
MAX_PAGE = 100


class View(NamedTuple):
    row: ThreadRow
    log: Log
    live: bool  # Whether some server may be at work on it.
    loaded: LoadedThread | None
    with_asides: bool = False

    def for_client(self, client: Client) -> "View":
        return self._replace(with_asides="asides" in client.extensions)

    @property
    def timeline(self) -> Timeline:
        in_progress = self.loaded.services.items.in_progress() if self.loaded else None
        return Timeline(
            self.log, live=self.live, in_progress=in_progress, with_asides=self.with_asides
        )

    async def describe(self, *, with_turns: bool) -> Thread:
        """For a thread that is at work this does not wait, so that no notification is missed."""
        thread = describe(self.row, self.loaded, self.log.database.path)
        if with_turns and self.loaded and self.loaded.is_at_work:
            thread.turns = self.timeline.turns()
        elif with_turns:
            thread.turns = await self.log.database.in_background(
                lambda database: Timeline(
                    Log(database, self.log.key), live=self.live, with_asides=self.with_asides
                ).turns()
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


async def find_view(server: ServerServices, loaded: LoadedThreads, thread_id: str) -> View | None:
    # Only a thread that holds its claim can have writes in the backlog.
    if (thread := loaded.find(thread_id)) and thread.claim.held:
        await thread.log.database.caught_up()
    if thread := await loaded.current(thread_id):
        return view_of(thread)
    store = server.store
    if row := store.find(thread_id):
        return View(row, Log(store.database, row.key), store.claims.held_elsewhere(row.key), None)
    return None


def view_of(thread: LoadedThread) -> View:
    return View(thread.row, thread.log, True, thread)


def describe(row: ThreadRow, loaded: LoadedThread | None, store: Path | None) -> Thread:
    thread = Thread(
        id=row.id,
        session_id=row.id,
        forked_from_id=row.forked_from,
        name=row.name,
        preview=row.preview,
        ephemeral=loaded is not None and loaded.services.ephemeral,
        model=row.model,
        model_provider=row.provider,
        created_at=row.created_ms // 1000,
        updated_at=row.updated_ms // 1000,
        recency_at=row.recency_ms // 1000,
        status=loaded.status if loaded else InactiveStatus(type="notLoaded"),
        # To clients a path means that the thread is stored. Some delete it, so it names no file.
        path=str(store.parent / "sessions" / f"{row.id}.jsonl") if store else None,
        cwd=row.cwd,
        cli_version=PROTOCOL_VERSION,
        source=row.source,
        git_info=GitInfo.model_validate_json(row.git_info) if row.git_info else None,
    )
    if lineage := row.read_lineage():
        thread.session_id, thread.thread_source = lineage.root_id, "subagent"
        thread.parent_thread_id, thread.can_accept_direct_input = lineage.parent_id, True
        thread.agent_nickname, thread.agent_role = lineage.nickname, lineage.role
        spawn = ThreadSpawn(
            parent_thread_id=lineage.parent_id,
            depth=lineage.depth,
            agent_nickname=lineage.nickname,
            agent_role=lineage.role,
        )
        thread.source = SubAgentSource(sub_agent=SpawnedAgent(thread_spawn=spawn))
    return thread


def page_size(limit: int | None) -> int:
    return DEFAULT_PAGE if limit is None else max(1, min(limit, MAX_PAGE))
