"""Finding and organising stored threads. Any server may do this to any thread, loaded or not."""

from collections.abc import Mapping
from contextlib import AsyncExitStack

from app_server.config.worktrees import all_places
from app_server.services.server import ServerServices
from app_server.store import catalog
from app_server.store.catalog import Selection, ThreadPage, ThreadRow
from app_server.store.database import Database
from app_server.store.store import check_id, no_rollout
from app_server.threads.loaded import LoadedThreads
from app_server.threads.views import View, describe, find_view
from protocol.errors import RpcError
from protocol.threads import GitInfo, Thread

SNIPPET_MARGIN = 80


class Listing:
    def __init__(self, server: ServerServices, loaded: LoadedThreads) -> None:
        self._server = server
        self._loaded = loaded

    def describe(self, row: ThreadRow) -> Thread:
        return describe(row, self._loaded.find(row.id), self._server.store.database.path)

    def select(self, selection: Selection) -> ThreadPage:
        return catalog.select(self._server.store.database, selection)

    def with_worktrees(self, cwds: list[str]) -> list[str]:
        """A thread in a worktree is listed with those of the folder that it stands for."""
        inside = (place.counterpart(cwd) for place in all_places(self._server.home) for cwd in cwds)
        return [*cwds, *(str(path) for path in inside if path)]

    async def search(self, selection: Selection, term: str) -> tuple[ThreadPage, list[str]]:
        """The threads that hold `term`, and for each the text around it."""

        def search(database: Database) -> tuple[ThreadPage, list[str]]:
            page = catalog.select(database, selection._replace(text=term))
            texts = [
                catalog.matching_text(database, row.key, term) or row.name or row.preview
                for row in page.rows
            ]
            return page, [_snippet(text, term) for text in texts]

        return await self._server.store.database.in_background(search)

    async def rename(self, thread_id: str, name: str) -> None:
        log = (await self._existing(thread_id)).log
        async with log.database.transaction():
            catalog.update(log.database, log.key, name=name)

    async def change_git_info(self, thread_id: str, changes: Mapping[str, str | None]) -> Thread:
        view = await self._existing(thread_id)
        thread = self.describe(view.row)
        merged = {**(thread.git_info or GitInfo()).model_dump(), **changes}
        thread.git_info = GitInfo.model_validate(merged) if any(merged.values()) else None
        stored = thread.git_info.model_dump_json() if thread.git_info else None
        async with view.log.database.transaction():
            catalog.update(view.log.database, view.log.key, git_info=stored)
        return thread

    async def archive(self, thread_id: str) -> None:
        store = self._server.store
        if store.existing(thread_id).archived:
            raise no_rollout(thread_id)
        async with self._loaded.taken_out(thread_id) as row, AsyncExitStack() as family:
            children = catalog.descendants(store.database, thread_id)
            for child in children:
                await family.enter_async_context(self._loaded.taken_out(child.id))
            async with store.database.transaction():
                for each in (row, *children):
                    catalog.update(store.database, each.key, archived=True)

    async def unarchive(self, thread_id: str) -> Thread:
        store = self._server.store
        async with store.database.transaction():
            row = store.find(check_id(thread_id, "session"))
            if row is None or not row.archived:
                raise RpcError(f"no archived rollout found for thread id {thread_id}")
            for each in (row, *catalog.descendants(store.database, thread_id)):
                catalog.update(store.database, each.key, archived=False)
        return self.describe(row)

    async def _existing(self, thread_id: str) -> View:
        if view := await find_view(self._server, self._loaded, check_id(thread_id)):
            return view
        raise no_rollout(thread_id)


def _snippet(text: str, term: str) -> str:
    found = max(0, text.lower().find(term.lower()))
    start, end = max(0, found - SNIPPET_MARGIN), found + len(term) + SNIPPET_MARGIN
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
