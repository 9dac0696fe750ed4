"""Commands that a client runs with `command/exec`. They belong to its connection, not to a thread.

The client is the user, so nothing here passes the gate. The sandbox still applies.
"""

import base64
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import anyio

from app_server.audience import Listener
from app_server.processes.capture import relay
from app_server.processes.child import TIMED_OUT, Child
from protocol.commands import (
    CommandExecOutputDeltaNotification,
    CommandExecParams,
    CommandExecResponse,
    OutputStream,
)
from protocol.errors import RpcError

TIMEOUT_MS = 10_000
OUTPUT_BYTES = 1_048_576
DELTA_BYTES = 32_768


@dataclass(slots=True)
class Slot:
    """A name that is in use. It is taken at once, so that a write may follow without waiting."""

    params: CommandExecParams
    child: Child | None = None
    launched: anyio.Event = field(default_factory=anyio.Event)  # It has started, or never will.
    writing: anyio.Lock = field(default_factory=anyio.Lock)

    async def started(self) -> Child:
        await self.launched.wait()
        if self.child is None:
            raise _unknown(self.params.process_id)
        return self.child


class StandaloneCommands:
    def __init__(self) -> None:
        self._slots: dict[str, Slot] = {}

    @contextmanager
    def reserve(self, params: CommandExecParams) -> Iterator[Slot]:
        name, slot = params.process_id, Slot(params)
        if name in self._slots:
            raise RpcError(f"duplicate active command/exec process id: {name!r}")
        if name is not None:
            self._slots[name] = slot
        try:
            yield slot
        finally:
            if name is not None:
                del self._slots[name]
            slot.child = None
            slot.launched.set()

    def find(self, name: str) -> Slot:
        if name not in self._slots:
            raise _unknown(name)
        return self._slots[name]


async def follow(client: Listener, child: Child, params: CommandExecParams) -> CommandExecResponse:
    """Pass on the output until the command exits, or is ended at its timeout."""
    outputs = [_Output(client, params, "stdout"), _Output(client, params, "stderr")]
    milliseconds = TIMEOUT_MS if params.timeout_ms is None else params.timeout_ms
    async with anyio.create_task_group() as tasks:
        for stream, output in zip((child.stdout, child.stderr), outputs, strict=True):
            tasks.start_soon(relay, stream, child.exited, output.take, client.drain)
        with anyio.move_on_after(
            math.inf if params.disable_timeout else milliseconds / 1000
        ) as timer:
            await child.wait()
        if timer.cancelled_caught:
            child.end()
    stdout, stderr = (output.kept.decode(errors="replace") for output in outputs)
    code = TIMED_OUT if timer.cancelled_caught else await child.wait()
    return CommandExecResponse(exit_code=code, stdout=stdout, stderr=stderr)


class _Output:
    def __init__(self, client: Listener, params: CommandExecParams, stream: OutputStream) -> None:
        self.kept = bytearray()
        self._client, self._stream = client, stream
        self._streamed_as = params.process_id if params.stream_stdout_stderr or params.tty else None
        cap = OUTPUT_BYTES if params.output_bytes_cap is None else params.output_bytes_cap
        self._room = sys.maxsize if params.disable_output_cap else cap

    def take(self, chunk: bytes) -> None:
        for at in range(0, len(chunk), DELTA_BYTES):
            if self._room < 0:
                return
            piece = chunk[at : at + DELTA_BYTES]
            piece, self._room = piece[: self._room], self._room - len(piece)
            if self._streamed_as is None:
                self.kept += piece
            else:
                delta = CommandExecOutputDeltaNotification(
                    process_id=self._streamed_as,
                    stream=self._stream,
                    delta_base64=base64.b64encode(piece).decode(),
                    cap_reached=self._room < 0,
                )
                self._client.emit(delta)


def _unknown(name: str | None) -> RpcError:
    return RpcError(f"no active command/exec for process id {name!r}")
