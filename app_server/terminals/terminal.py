"""One command and its output. Its item completes when the command exits."""

import codecs
import re
import time
from contextlib import AbstractAsyncContextManager, ExitStack, suppress

import anyio

from app_server.errors import ToolError
from app_server.excerpts import Capture, Kept, excerpt
from app_server.gate.recorder import CommandRecording
from app_server.processes.capture import relay
from app_server.processes.child import TIMED_OUT, Child, Launch
from app_server.sandbox.access import Access
from app_server.sandbox.saved_output import FILE_BYTES
from app_server.secrets.masks import Masks
from app_server.secrets.output import UnreadOutput
from app_server.terminals.enclosure import Running
from app_server.thread_scope import TurnScope
from protocol.items import (
    CommandExecutionItem,
    CommandExecutionOutputDeltaNotification,
    TerminalInteractionNotification,
)

KEPT_BYTES = 262_144  # Of a command's output, in its item.
STREAMED_BYTES = 1_048_576  # Of a command's output, in deltas.
DELTA_LENGTH = 8192  # Some clients cannot read a line over 64 KiB.
LEAST_DELTA_COST = 100  # So that a million one-byte writes are not a million notifications.
VANISHING_SECONDS = 0.3  # How long a sandbox may take to vanish after its command.
TYPING_SECONDS = 10
MAY_LEAVE_JOBS = re.compile(r"(?<![&>|])&(?![&>])|>\(|setsid|daemon|detach|\bstart\b")
STREAM_ENDED = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Terminal:
    def __init__(
        self,
        turn: TurnScope,
        item: CommandExecutionItem,
        launch: Launch,
        access: Access,
        *,
        approved: bool,
        recording: CommandRecording | None = None,
    ) -> None:
        """`approved` says that the user, or their judge, chose to run this very command."""
        self.approved = approved
        self.recording = recording
        self.turn_id = turn.id
        self.launch = launch
        self.outlawed = False  # It was ended because the policy no longer allows its access.
        self.item = item
        self.name = item.process_id or ""
        self.interactive = launch.terminal is not None
        self.access = access
        self.child: Child | None = None
        self.timed_out = False
        self.reported = False
        self.started = anyio.Event()
        self.finished = anyio.Event()  # Its item is complete.
        self.gone = anyio.Event()
        self.thread = turn.thread
        self._about = {"thread_id": turn.thread.id, "turn_id": turn.id, "item_id": item.id}
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._whole = Capture(KEPT_BYTES // 2, KEPT_BYTES // 2)
        self._unread = UnreadOutput(FILE_BYTES, KEPT_BYTES // 2, access)
        self._stream_budget = STREAMED_BYTES
        self._ending = False
        self._finished_at = 0.0

    @property
    def failed(self) -> bool:
        return self.finished.is_set() and self.item.exit_code != 0

    @property
    def may_be_serving(self) -> bool:
        """Any sandbox takes a moment to vanish, so one that has just exited may not count."""
        vanishing = time.monotonic() < self._finished_at + VANISHING_SECONDS
        likely = not vanishing or MAY_LEAVE_JOBS.search(self.item.command)
        return not self.gone.is_set() and bool(likely)

    def read(self, masks: Masks) -> Kept:
        """The output since the last read."""
        return self._unread.read(masks, more_to_come=not self.finished.is_set())

    def end(self) -> None:
        self._ending = True
        if self.child:
            self.child.end()

    def announce_input(self, text: str) -> None:
        if not self.finished.is_set():
            notice = TerminalInteractionNotification(
                **self._about, process_id=self.name, stdin=text
            )
            self.thread.audience.emit(notice)

    async def wait(self, seconds: float, typed: bytes = b"") -> None:
        """Type, then wait for the exit, or so long. An interrupt meanwhile ends the command."""
        try:
            await self.started.wait()
            if typed and self.child:
                with anyio.move_on_after(TYPING_SECONDS) as timer, suppress(*STREAM_ENDED):
                    await self.child.stdin.send(typed)
                if timer.cancelled_caught:
                    raise ToolError("The command is not reading, so it got only part of the input.")
            with anyio.move_on_after(seconds):
                await self.finished.wait()
        except anyio.get_cancelled_exc_class():
            await self.stop()
            raise

    async def stop(self) -> None:
        self.end()
        with anyio.CancelScope(shield=True):
            await self.gone.wait()

    async def is_running(self) -> bool:
        if self.finished.is_set():
            with anyio.move_on_after(self._finished_at + VANISHING_SECONDS - time.monotonic()):
                await self.gone.wait()
        return not self.gone.is_set()

    async def run(
        self, starting: AbstractAsyncContextManager[Running], open_item: ExitStack, timeout: float
    ) -> None:
        began = time.monotonic()
        try:
            async with starting as (self.child, settle):
                self.started.set()
                await self._follow(self.child, timeout)
                await settle()
                self._finish(open_item, began)
                # What it left running would block on a full pipe, or die on a closed one.
                await relay(self.child.stdout, self.child.gone, self._take_late)
        except OSError as error:
            self._whole.add(str(error), 0)
        finally:
            self._finish(open_item, began)
            self.child = None
            self.started.set()
            self.gone.set()

    async def _follow(self, child: Child, timeout: float) -> None:
        if self._ending:
            child.end()
        # A client that is behind slows the command, but never delays its end.
        with anyio.move_on_after(timeout) as timer:
            await relay(child.stdout, child.exited, self._take, self.thread.audience.drain)
        if timer.cancelled_caught:
            self.timed_out = True
            child.end()
            await relay(child.stdout, child.gone, self._take)
        self._take(b"", final=True)
        self.item.exit_code = TIMED_OUT if self.timed_out else child.returncode

    def _take_late(self, chunk: bytes) -> None:
        self._unread.add(self._decoder.decode(chunk), len(chunk))

    def _take(self, chunk: bytes, final: bool = False) -> None:
        text = self._decoder.decode(chunk, final)
        self._whole.add(text, len(chunk))
        self._unread.add(text, len(chunk))
        for at in range(0, len(text), DELTA_LENGTH):
            if self._stream_budget <= 0:
                break
            delta = text[at : at + DELTA_LENGTH]
            self._stream_budget -= max(len(delta.encode()), LEAST_DELTA_COST)
            if self._stream_budget <= 0:
                delta += "\n[... no more output is streamed ...]\n"
            notice = CommandExecutionOutputDeltaNotification(**self._about, delta=delta)
            self.thread.audience.emit(notice)

    def _finish(self, open_item: ExitStack, began: float) -> None:
        if self.finished.is_set():
            return
        self._finished_at = time.monotonic()
        self.item.status = "completed" if self.item.exit_code == 0 else "failed"
        self.item.aggregated_output = excerpt(self._whole.kept(), KEPT_BYTES) or None
        self.item.duration_ms = round((self._finished_at - began) * 1000)
        self._whole = Capture(0, 0)
        try:
            open_item.close()
        finally:
            self.finished.set()
