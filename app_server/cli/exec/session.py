"""One task, from starting the server to the exit status.

The first Ctrl-C stops the turn in good order, so that the thread can be resumed. A second leaves.
"""

import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from app_server.cli import SIGNALLED
from app_server.cli.connecting import connected
from app_server.cli.exec.activity import Activity
from app_server.cli.exec.display import Display, describe, show_hook
from app_server.cli.exec.events import Events
from app_server.cli.exec.opening import open_thread
from app_server.cli.exec.questions import Questions
from app_server.cli.exec.summary import closing_line, heading, show_changes, show_worktree
from app_server.cli.exec.task import Task
from app_server.cli.exec.terminal import Terminal
from app_server.cli.exec.trust import ask_about_trust, give_trust, unused_content
from app_server.processes.git import ask_git
from app_server.server import Server
from protocol import items, threads, turns
from protocol.client import Client, Event
from protocol.errors import RpcError

FAILED = 1
LAST_OUTPUT_SECONDS = 2


async def run_task(server: Server, task: Task, provider: str | None, terminal: Terminal) -> int:
    server.runs_goals = False
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with connected(server) as client:
            await _check_revision(server, task)
            return await Session(client, terminal, task).run(server, provider, signals)


async def _check_revision(server: Server, task: Task) -> None:
    """A model that is sent to review what does not exist would report on something else."""
    if revision := task.options.base or task.options.commit:
        question = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if not await ask_git(server.keepers, task.cwd, *question):
            raise RpcError(f"git knows no branch or commit named {revision} here")


class Session:
    def __init__(self, client: Client, terminal: Terminal, task: Task) -> None:
        self._client = client
        self._terminal = terminal
        self._task = task
        self._activity: Activity | None = None  # Set once there is a turn to stop.
        self._signal: int = signal.SIGINT  # Answering `quit` counts as Ctrl-C.
        self._question = anyio.CancelScope()

    async def run(self, server: Server, provider: str | None, signals: AsyncIterator[int]) -> int:
        client, terminal, task = self._client, self._terminal, self._task
        outcome = "interrupted"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._on_signals, signals, tasks)
            if task.options.trust:
                await give_trust(client, task.cwd)
            elif terminal.interactive and server.home.reads_config and not task.options.continues:
                await ask_about_trust(client, terminal, task.cwd)
            outcome = await self._work_in(
                await open_thread(client, server, task, provider, terminal)
            )
            tasks.cancel_scope.cancel()
        terminal.end_line()
        return {"completed": 0, "interrupted": SIGNALLED + self._signal}.get(outcome, FAILED)

    async def _on_signals(self, signals: AsyncIterator[int], tasks: TaskGroup) -> None:
        self._signal = await anext(signals)
        if activity := self._activity:
            self._question.cancel()
            tasks.start_soon(activity.interrupt, self._client)
            await anext(signals)
        tasks.cancel_scope.cancel()

    async def _work_in(self, opened: threads.OpenedThread) -> turns.TurnStatus:
        task, terminal, thread = self._task, self._terminal, opened.thread
        output = task.options.output
        display = Display(terminal, Path(opened.cwd), holds_answer=task.schema is not None)
        if output == "text":
            terminal.note(heading(opened))
        warnings = [*task.warnings, *await unused_content(self._client, opened.cwd)]
        for folder in task.options.add_dir:
            if opened.sandbox.type == "readOnly":
                terminal.note(f"--add-dir {folder} has no effect: the sandbox is read-only.")
            elif not (path := task.cwd / folder).is_dir():
                terminal.note(f"--add-dir: there is no folder {os.path.abspath(path)}.")
        turn = await self._start_turn(thread.id)
        # A turn that cannot start leaves stdout empty.
        events = Events(terminal, thread.id) if output == "json" else None
        for message in warnings:
            (events or display).show(turns.WarningNotification(message=message))
        if turn is None:
            terminal.note(f"Thread {thread.id}")
            return "completed"
        activity = self._activity = Activity(thread.id, turn)
        shown = display if output == "text" else events
        await self._follow(activity, shown, Questions(self._client, terminal, display))
        await self._wind_up(activity, events)
        await self._conclude(opened, activity, shown)
        # Codex's SDKs expect a turn that the events call completed to end with a status of 0.
        is_told_complete = events is not None and activity.turn.status == "completed"
        return "failed" if activity.was_refused and not is_told_complete else activity.turn.status

    async def _conclude(
        self, opened: threads.OpenedThread, activity: Activity, shown: Display | Events | None
    ) -> None:
        terminal, turn = self._terminal, activity.turn
        answer = activity.answer if turn.status == "completed" else ""
        if isinstance(shown, Display):
            shown.finish(answer)
        if self._task.answer_file:  # A program may read it as soon as the last event comes.
            self._task.answer_file.write(answer)
        if isinstance(shown, Events):
            shown.finish(turn)
        if turn.error:
            terminal.error(describe(turn.error))
        if isinstance(shown, Display) and activity.used_tools:
            await show_changes(self._client, terminal, opened, turn.id)
        if opened.treadle:
            await show_worktree(self._client, terminal, opened.thread)
        if isinstance(shown, Display):
            terminal.note(closing_line(opened.thread, turn, shown.usage))

    async def _start_turn(self, thread_id: str) -> turns.Turn | None:
        task = self._task
        if task.review:
            review = turns.ReviewStartParams(thread_id=thread_id, target=task.review)
            return (await self._client.request(review, turns.ReviewStartResponse)).turn
        if not task.input:
            return None
        start = turns.TurnStartParams(
            thread_id=thread_id, input=task.input, output_schema=task.schema
        )
        return (await self._client.request(start, turns.TurnStartResponse)).turn

    async def _follow(
        self, activity: Activity, shown: Display | Events | None, questions: Questions
    ) -> None:
        while activity.turn.status == "inProgress":
            event = await anext(self._client)
            activity.take(event)
            is_shown = shown is not None and activity.is_ours(event)
            if shown is None:
                self._terminal.record(_as_sent(event))
            elif is_shown:
                shown.show(_as_warning(event) or event.params)
                if event.method == "hook/completed":
                    show_hook(self._terminal, event.params)
            if not is_shown:
                questions.note_unseen(event.params)
            if event.id is not None and not self._question.cancel_called:
                with anyio.CancelScope() as self._question:
                    await questions.answer(event)

    async def _wind_up(self, activity: Activity, events: Events | None) -> None:
        """Stop what the turn has left running, and tell a program how its commands ended."""
        await activity.stop_jobs(self._client, self._terminal)
        with anyio.move_on_after(LAST_OUTPUT_SECONDS):
            while activity.open_commands:
                event = await anext(self._client)
                match event.params:
                    case items.ItemCompletedNotification(item=item) if (
                        item.id in activity.open_commands
                    ):
                        activity.take(event)
                        if events:
                            events.show(event.params)


def _as_warning(event: Event) -> turns.WarningNotification | None:
    """A tool server that cannot start has no other place to show."""
    if event.method == "mcpServer/startupStatus/updated" and (error := event.raw.get("error")):
        return turns.WarningNotification(message=error)
    return None


def _as_sent(event: Event) -> dict[str, object]:
    identity = {} if event.id is None else {"id": event.id}
    return {**identity, "method": event.method, "params": event.raw}
