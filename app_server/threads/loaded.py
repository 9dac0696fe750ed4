"""The threads in memory. A stored thread is here only while this process holds its claim."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio

from app_server.config.schema import Config
from app_server.ids import new_id, now_ms
from app_server.rpc.queues import Queues
from app_server.scope import ServerScope
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import ThreadRecord
from app_server.store.database import Database, StoreError
from app_server.store.log import Log
from app_server.store.store import Store, check_id
from app_server.threads.thread import LoadedThread
from protocol.errors import RpcError
from protocol.threads import (
    InactiveStatus,
    ThreadClosedNotification,
    ThreadStatusChangedNotification,
)

BUSY_RECHECK_SECONDS = 1


class LoadedThreads:
    def __init__(self, server: ServerScope) -> None:
        self._server = server
        self._threads: dict[str, LoadedThread] = {}
        self._idle_timers: dict[str, anyio.CancelScope] = {}

    @property
    def store(self) -> Store:
        return self._server.get(Store)

    def all(self) -> list[LoadedThread]:
        return [thread for thread in self._threads.values() if not thread.scope.cancelled]

    def find(self, thread_id: str) -> LoadedThread | None:
        thread = self._threads.get(thread_id)
        return None if thread is None or thread.scope.cancelled else thread

    def get(self, thread_id: str) -> LoadedThread:
        if thread := self.find(thread_id):
            return thread
        raise RpcError(f"thread not found: {check_id(thread_id)}")

    async def create(
        self, settings: Settings, *, ephemeral: bool, source: tuple[ThreadRecord, Log, int] | None
    ) -> LoadedThread:
        """A new thread, for the caller to subscribe to. A fork's `source` is a thread, its log,
        and the position to stop before.
        """
        now = now_ms()
        database = Database(None) if ephemeral else self.store.database
        place = str(settings.cwd), settings.provider, settings.model
        record = catalog.add(database, ThreadRecord(new_id(), *place, now, now, now))
        log = Log(database, record.key)
        with self._claimed(record.id, log):
            if source:
                origin, origin_log, before = source
                await log.copy_from(origin_log, before)
            log.append("settings", settings.to_json())
            if source:
                kept = {"preview": origin.preview, "git_info": origin.git_info}
                catalog.update(database, log.key, listed=True, forked_from=origin.id, **kept)
            thread = LoadedThread(self._server, record.id, log, settings, self._watch)
        return await self._start(thread)

    async def load(self, thread_id: str) -> LoadedThread:
        if thread := self.find(thread_id):
            return thread
        if closing := self._threads.get(thread_id):
            await closing.closed.wait()
        log = Log(self.store.database, self.store.existing(thread_id).key)
        with self._claimed(thread_id, log):
            self.store.existing(thread_id)  # Its last writer may have just deleted it.
            thread = LoadedThread(self._server, thread_id, log, stored_settings(log), self._watch)
        return await self._start(thread)

    @asynccontextmanager
    async def borrow(self, thread_id: str) -> AsyncIterator[LoadedThread]:
        """The thread, loaded for the length of the block if it is not already."""
        was_loaded = self.find(thread_id) is not None
        thread = await self.load(thread_id)
        try:
            yield thread
        finally:
            if not was_loaded:
                await self._stop(thread)

    async def unload(self, thread: LoadedThread) -> None:
        await self._stop(thread)
        status = InactiveStatus(type="notLoaded")
        self._server.broadcast(ThreadStatusChangedNotification(thread_id=thread.id, status=status))

    def drop_if_unused(self, thread: LoadedThread) -> None:
        if not (thread.subscribers.clients or thread.id in self._idle_timers):
            thread.scope.cancel()

    @contextmanager
    def _claimed(self, thread_id: str, log: Log) -> Iterator[None]:
        """Take the claim, and keep it unless the block fails."""
        if log.database.path:
            self.store.claim(thread_id, log.key)
        try:
            yield
        except BaseException:
            self._release(thread_id, log)
            raise

    def _release(self, thread_id: str, log: Log) -> None:
        if log.database.path is None:
            log.database.close()
            return
        with suppress(StoreError):  # What is left is swept up at a later start.
            if (record := catalog.find(log.database, thread_id)) and not record.listed:
                catalog.remove(log.database, log.key)
        self.store.claims.release(log.key)

    async def _start(self, thread: LoadedThread) -> LoadedThread:
        ready = anyio.Event()
        self._threads[thread.id] = thread
        self._server.spawn(self._own, thread, ready)
        with anyio.CancelScope(shield=True):
            await ready.wait()
        return thread

    async def _stop(self, thread: LoadedThread) -> None:
        thread.scope.cancel()
        await thread.closed.wait()

    async def _own(self, thread: LoadedThread, ready: anyio.Event) -> None:
        try:
            async with thread.scope.running():
                ready.set()
                await anyio.sleep_forever()
        finally:
            thread.scope.cancel()
            del self._threads[thread.id]
            for client in list(thread.subscribers.clients):
                thread.subscribers.remove(client)
            self._watch(thread)
            self._release(thread.id, thread.log)
            thread.closed.set()

    def _watch(self, thread: LoadedThread) -> None:
        """A timer runs for each loaded thread that nobody follows."""
        if thread.subscribers.clients or thread.scope.cancelled:
            if timer := self._idle_timers.pop(thread.id, None):
                timer.cancel()
        elif thread.id not in self._idle_timers:
            timer = self._idle_timers[thread.id] = anyio.CancelScope()
            self._server.spawn(self._unload_when_idle, thread, timer)

    async def _unload_when_idle(self, thread: LoadedThread, timer: anyio.CancelScope) -> None:
        delay = Config().thread_unload_delay_secs
        with suppress(RpcError):  # Broken config is no reason to stay in memory.
            delay = thread.config().thread_unload_delay_secs
        with timer:
            await anyio.sleep(delay)
            while not await self._unload_if_idle(thread, timer):
                await anyio.sleep(BUSY_RECHECK_SECONDS)

    async def _unload_if_idle(self, thread: LoadedThread, timer: anyio.CancelScope) -> bool:
        async with self._server.get(Queues).of(thread.id):
            # An open item outside a turn is a background terminal.
            if timer.cancel_called or thread.active or thread.items.any_open:
                return False
            del self._idle_timers[thread.id]
            await self.unload(thread)
            self._server.broadcast(ThreadClosedNotification(thread_id=thread.id))
            return True


def stored_settings(log: Log) -> Settings:
    entry = log.latest("settings")
    if entry is None:
        raise StoreError(log.database.path, "a thread's settings are missing")
    return log.parse(entry, Settings)
