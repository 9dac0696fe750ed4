"""One task, from starting the server to the exit status.

The first Ctrl-C stops the turn in good order, so that the thread can be resumed. A second leaves.
"""

import json
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from app_server import __version__
from app_server.cli.exec.display import Display, describe
from app_server.cli.exec.questions import answer_request, ask_about_trust, warn_of_unused_content
from app_server.cli.exec.terminal import Terminal
from app_server.server import Server
from app_server.serving import serving_in_process
from protocol import catalog, handshake, threads, turns
from protocol.client import Client, DisconnectedError, Event
from protocol.errors import RpcError
from protocol.inputs import TextInput
from protocol.policy import SandboxMode

FAILED, INTERRUPTED = 1, 130

HANDSHAKE = handshake.InitializeParams(
    client_info=handshake.ClientInfo(name="treadle_exec", version=__version__),
    capabilities=handshake.InitializeCapabilities(
        treadle=handshake.Extensions(undo=True, cost=True)
    ),
)


@dataclass(frozen=True)
class Task:
    text: str
    cwd: Path
    move: bool  # Whether a resumed thread leaves its own folder for `cwd`.
    model: str | None
    provider: str | None
    sandbox: SandboxMode | None
    resume: str | None
    as_json: bool


async def run_task(server: Server, task: Task, terminal: Terminal) -> int:
    with anyio.open_signal_receiver(signal.SIGINT) as signals:
        try:
            async with serving_in_process(server) as transport:
                client = Client(transport.to_client, transport.to_server)
                return await Session(client, terminal, task).run(signals)
        except ExceptionGroup as group:
            cause: BaseException = group
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
    raise RpcError(str(cause)) if isinstance(cause, DisconnectedError) else cause


class Session:
    def __init__(self, client: Client, terminal: Terminal, task: Task) -> None:
        self._client = client
        self._terminal = terminal
        self._task = task
        self._stop: turns.TurnInterruptParams | None = None  # Set once there is a turn to stop.
        self._status = INTERRUPTED
        self._question = anyio.CancelScope()

    async def run(self, interrupts: AsyncIterator[int]) -> int:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._on_interrupts, interrupts, tasks)
            await self._client.request(HANDSHAKE, handshake.InitializeResponse)
            opened = await self._open_thread()
            await warn_of_unused_content(self._client, self._terminal, opened.cwd)
            self._status = await self._run_turn(opened)
            tasks.cancel_scope.cancel()
        self._terminal.end_line()
        return self._status

    async def _on_interrupts(self, interrupts: AsyncIterator[int], tasks: TaskGroup) -> None:
        async def stop(params: turns.TurnInterruptParams) -> None:
            with suppress(RpcError):  # The turn had just ended by itself.
                await self._client.request(params, turns.TurnInterruptResponse)

        await anext(interrupts)
        if self._stop:
            self._question.cancel()
            tasks.start_soon(stop, self._stop)
            await anext(interrupts)
        tasks.cancel_scope.cancel()

    async def _open_thread(self) -> threads.OpenedThread:
        task = self._task
        options = {"model": task.model, "model_provider": task.provider, "sandbox": task.sandbox}
        chosen: dict[str, Any] = {name: value for name, value in options.items() if value}
        if task.resume is None:
            if self._terminal.interactive:
                await ask_about_trust(self._client, self._terminal, task.cwd)
            start = threads.ThreadStartParams(cwd=str(task.cwd), **chosen)
            return await self._client.request(start, threads.ThreadStartResponse)
        resume = threads.ThreadResumeParams(
            thread_id=await self._latest_thread() if task.resume == "last" else task.resume,
            cwd=str(task.cwd) if task.move else None,
            exclude_turns=True,
            **chosen,
        )
        return await self._client.request(resume, threads.ThreadResumeResponse)

    async def _latest_thread(self) -> str:
        query = catalog.ThreadListParams(cwd=str(self._task.cwd), sort_key="updated_at", limit=1)
        found = await self._client.request(query, catalog.ThreadListResponse)
        if not found.data:
            raise RpcError(f"there is no thread to resume in {self._task.cwd}")
        return found.data[0].id

    async def _run_turn(self, opened: threads.OpenedThread) -> int:
        thread_id, cwd = opened.thread.id, Path(opened.cwd)
        display = Display(self._terminal, cwd)
        if not self._task.as_json:
            self._terminal.note(f"{opened.model} on {opened.model_provider}, {_access(opened)}")
        start = turns.TurnStartParams(thread_id=thread_id, input=[TextInput(text=self._task.text)])
        turn = (await self._client.request(start, turns.TurnStartResponse)).turn
        self._stop = turns.TurnInterruptParams(thread_id=thread_id, turn_id=turn.id)
        while turn.status == "inProgress":
            event = await anext(self._client)
            if self._task.as_json:
                _print_json(event)
            # Whoever is asked to approve something must have seen it.
            if not self._task.as_json or (self._terminal.interactive and _proposes_changes(event)):
                display.show(event.params)
            if event.id is not None and not self._question.cancel_called:
                with anyio.CancelScope() as self._question:
                    await answer_request(self._client, self._terminal, event, cwd)
            if isinstance(event.params, turns.TurnCompletedNotification):
                turn = event.params.turn
        display.finish()
        return self._conclude(thread_id, turn, display.usage)

    def _conclude(
        self,
        thread_id: str,
        turn: turns.Turn,
        spent: turns.ThreadTokenUsageUpdatedNotification | None,
    ) -> int:
        if turn.error:
            self._terminal.error(describe(turn.error))
        if not self._task.as_json:
            facts = ["Stopped"] if turn.status == "interrupted" else []
            if spent:
                usage = spent.token_usage.total
                facts.append(
                    f"{usage.input_tokens:,} tokens in ({usage.cached_input_tokens:,} cached), "
                    f"{usage.output_tokens:,} out"
                )
                if cost := spent.treadle:
                    facts.append(f"{'At least ' if cost.partial else ''}${cost.cost_usd:.4f}")
            self._terminal.note(". ".join([*facts, f"Thread {thread_id}"]))
        return {"completed": 0, "interrupted": INTERRUPTED}.get(turn.status, FAILED)


def _access(opened: threads.OpenedThread) -> str:
    names = {"readOnly": "read-only", "workspaceWrite": "workspace-write"}
    return f"{names.get(opened.sandbox.type, 'no sandbox')}, in {opened.cwd}"


def _proposes_changes(event: Event) -> bool:
    return event.method == "item/started" and event.raw["item"]["type"] == "fileChange"


def _print_json(event: Event) -> None:
    """In ASCII, which keeps control characters escaped here too."""
    identity = {} if event.id is None else {"id": event.id}
    print(json.dumps({**identity, "method": event.method, "params": event.raw}), flush=True)
