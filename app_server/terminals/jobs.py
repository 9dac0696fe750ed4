"""Tells clients which commands run on in the background. The end of an item cannot say that: what
`server &` leaves behind outlives its item."""

from functools import partial

from app_server.terminals.terminal import Terminal
from app_server.thread_scope import ThreadScope
from protocol.grants import Job, JobsChangedNotification


class Jobs:
    def __init__(self, thread: ThreadScope) -> None:
        self._thread = thread
        self._running: list[Job] = []

    def follow(self, terminal: Terminal) -> None:
        """Call it once the model's call no longer waits for `terminal`."""
        if "grants" in self._thread.audience.extensions:
            self._thread.spawn(partial(self._follow, terminal))

    async def _follow(self, terminal: Terminal) -> None:
        if not await terminal.is_running():
            return
        job = Job(process_id=terminal.name, command=terminal.item.command)
        self._announce([*self._running, job])
        await terminal.gone.wait()
        self._announce([each for each in self._running if each is not job])

    def _announce(self, running: list[Job]) -> None:
        self._running = running
        notice = JobsChangedNotification(thread_id=self._thread.id, running=running)
        self._thread.audience.emit(notice)
