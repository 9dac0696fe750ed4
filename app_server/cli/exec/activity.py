"""What a run keeps track of while its turn goes on, and stops when that has ended."""

from contextlib import suppress

from app_server.cli.exec.display import script_of
from app_server.cli.exec.terminal import Terminal
from protocol import hooks, items, turns
from protocol.client import Client, Event
from protocol.errors import RpcError

# After a turn with no other kind of item, there is no need to look for changed files.
_ONLY_TALK = (items.UserMessageItem, items.AgentMessageItem, items.ReasoningItem)
# Where a hook that blocks or stops keeps the task from being done.
_GATES = ("sessionStart", "userPromptSubmit", "preCompact", "postCompact")


class Activity:
    def __init__(self, thread_id: str, turn: turns.Turn) -> None:
        self.thread_id = thread_id
        self.turn = turn
        self.answer = ""
        self.used_tools = False
        self.was_refused = False  # By a hook.
        self.open_commands: set[str] = set()  # The ids of their items.
        self._ran_commands = False

    def is_ours(self, event: Event) -> bool:
        """Not if it is about another thread, or the start or end of another turn."""
        match event.params:
            case turns.TurnStartedNotification() | turns.TurnCompletedNotification() as edge:
                return edge.turn.id == self.turn.id
        return getattr(event.params, "thread_id", None) in (None, self.thread_id)

    def take(self, event: Event) -> None:
        match event.params if self.is_ours(event) else None:
            case turns.TurnCompletedNotification(turn=turn):
                self.turn = turn
            case hooks.HookCompletedNotification(run=run) if run.event_name in _GATES:
                self.was_refused |= run.status in ("blocked", "stopped")
            case items.ItemStartedNotification(item=items.CommandExecutionItem() as item):
                self.open_commands.add(item.id)
                self._ran_commands = True
            case items.ItemCompletedNotification(item=item):
                self.open_commands.discard(item.id)
                self.used_tools |= not isinstance(item, _ONLY_TALK)
                if isinstance(item, items.AgentMessageItem | items.PlanItem):
                    self.answer = item.text

    async def interrupt(self, client: Client) -> None:
        params = turns.TurnInterruptParams(thread_id=self.thread_id, turn_id=self.turn.id)
        with suppress(RpcError):  # The turn had just ended by itself.
            await client.request(params, turns.TurnInterruptResponse)

    async def stop_jobs(self, client: Client, terminal: Terminal) -> None:
        """None would outlive the run. Stopping them now lets what they wrote be listed."""
        if not self._ran_commands:
            return
        from protocol import commands

        query = commands.ThreadBackgroundTerminalsListParams(thread_id=self.thread_id)
        jobs = await client.request(query, commands.ThreadBackgroundTerminalsListResponse)
        for job in jobs.data:
            terminal.line(script_of(job.command), "yellow", "Stopping a running job: ")
        if jobs.data:
            clean = commands.ThreadBackgroundTerminalsCleanParams(thread_id=self.thread_id)
            await client.request(clean, commands.ThreadBackgroundTerminalsCleanResponse)
