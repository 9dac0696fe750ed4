"""Running a hook's process. It has an owner, a time limit, and a limit on its output."""

import re
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial

import anyio

from app_server.hooks.outcomes import INTERRUPTED, Exit
from app_server.processes.capture import relay
from app_server.processes.child import Child, Launch, spawn
from app_server.processes.environment import shell_argv, user_shell
from app_server.processes.keepers import Keepers
from app_server.processes.pipes import Reader
from app_server.scope import Scope

MOST_OUTPUT_BYTES = 1 << 20
GRACE_SECONDS = 3
_INLINE_PYTHON = re.compile(r"\bpython[\d.]*(\s+-\w+)*\s*(\s-\w*c\b|\s-(\s|$)|<<)")


def shell_launch(launch: Launch, command: str) -> Launch:
    """Inline Python would import a `json.py` that the agent had left in the thread's folder."""
    more: Mapping[str, str] = {"PYTHONSAFEPATH": "1"} if _INLINE_PYTHON.search(command) else {}
    return launch._replace(argv=shell_argv(user_shell(), command), env={**launch.env, **more})


class Program:
    """One run. What it leaves in the background may go on until its time is up."""

    def __init__(self, keepers: Keepers, launch: Launch, stdin: bytes, seconds: float) -> None:
        self._keepers = keepers
        self._launch = launch
        self._stdin = stdin
        self._seconds = seconds
        self._life = anyio.CancelScope(shield=True)
        self._exited = anyio.Event()
        self._exit = INTERRUPTED

    async def run(self, owner: Scope) -> Exit:
        """Wait for the process itself. Cancelling this ends all that it started."""
        owner.spawn(self._live, 0)
        try:
            await self._exited.wait()
        except BaseException:
            self.stop()
            raise
        return self._exit

    def start(self, owner: Scope, on_exit: Callable[[Exit | None], None]) -> None:
        """Nobody waits for it, so it gets a moment to finish when its owner closes.

        `on_exit` is given None if it was stopped.
        """

        async def report() -> None:
            await self._exited.wait()
            on_exit(None if self._life.cancel_called else self._exit)

        owner.spawn(self._live, GRACE_SECONDS)
        owner.spawn(report)

    def stop(self) -> None:
        self._life.cancel()

    async def _live(self, grace: float) -> None:
        over = anyio.Event()

        async def work() -> None:
            try:
                with self._life:
                    await self._work()
            finally:
                self._exited.set()
                over.set()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work)
            try:
                await over.wait()
            finally:
                self._life.deadline = anyio.current_time() + grace

    async def _work(self) -> None:
        try:
            with anyio.move_on_after(self._seconds):
                async with spawn(self._keepers, self._launch) as child:
                    self._exit = await self._converse(child)
                    self._exited.set()
                    await _together(
                        *(partial(relay, x, child.gone, len) for x in (child.stdout, child.stderr))
                    )
        except OSError as error:
            self._exit = Exit(fault=f"The hook could not be started: {error}")
            return
        if not self._exited.is_set():
            self._exit = Exit(fault=f"The hook did not finish within {self._seconds:g} s.")

    async def _converse(self, child: Child) -> Exit:
        stdout, stderr = bytearray(), bytearray()

        async def feed() -> None:
            with suppress(anyio.BrokenResourceError):  # A hook need not read its input.
                await child.stdin.send(self._stdin)
            child.stdin.close()

        async def keep(stream: Reader, kept: bytearray) -> None:
            def take(chunk: bytes) -> None:
                kept.extend(chunk[: MOST_OUTPUT_BYTES + 1 - len(kept)])

            await relay(stream, child.exited, take)

        async with anyio.create_task_group() as feeding:
            feeding.start_soon(feed)
            await _together(
                partial(keep, child.stdout, stdout), partial(keep, child.stderr, stderr)
            )
            feeding.cancel_scope.cancel()
        code = await child.wait()
        if code == 0 and len(stdout) > MOST_OUTPUT_BYTES:
            return Exit(fault="The hook printed more than 1 MiB.")
        return Exit(code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


async def _together(*jobs: Callable[[], Coroutine[object, object, None]]) -> None:
    async with anyio.create_task_group() as tasks:
        for job in jobs:
            tasks.start_soon(job)
