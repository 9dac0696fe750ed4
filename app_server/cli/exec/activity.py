"""What a run keeps track of while its turn goes on, and stops when that has ended."""

from contextlib import suppress

from app_server.cli.exec.display import script_of
from app_server.cli.exec.terminal import Terminal
from protocol import items, turns
from protocol.client import Client, Event
from protocol.errors import RpcError

# After a turn with no other kind of item, there is no need to look for changed files.
_ONLY_TALK = (items.UserMessageItem, items.AgentMessageItem, items.ReasoningItem)


class Activity:
    def __init__(self, thread_id: str, turn: turns.Turn) -> None:
        self.thread_id = thread_id
        self.turn = turn
        self.answer = ""
        self.used_tools = False
        self.open_commands: set[str] = set()  # The ids of this turn's items.
        self.other_turns: dict[str, str] = {}  # The running turn of each sub-agent's thread.
        self._ran_commands = False

    def is_ours(self, event: Event) -> bool:
        """The turns of sub-agents are reported on the same connection."""
        match event.params:
            case turns.TurnStartedNotification() | turns.TurnCompletedNotification() as edge:
                return edge.turn.id == self.turn.id
            case turns.WarningNotification():
                return True
        return getattr(event.params, "thread_id", None) in (None, self.thread_id)

    def take(self, event: Event) -> None:
        match event.params, self.is_ours(event):
            case turns.TurnCompletedNotification(turn=turn), True:
                self.turn = turn
            case turns.TurnStartedNotification(thread_id=thread_id, turn=turn), False:
                self.other_turns[thread_id] = turn.id
            case turns.TurnCompletedNotification(thread_id=thread_id), False:
                self.other_turns.pop(thread_id, None)
            case items.ItemStartedNotification(item=items.CommandExecutionItem() as item), True:
                self.open_commands.add(item.id)
                self._ran_commands = True
            case items.ItemCompletedNotification(item=item), True:
                self.open_commands.discard(item.id)
                self.used_tools |= not isinstance(item, _ONLY_TALK)
                if isinstance(item, items.AgentMessageItem | items.PlanItem):
                    self.answer = item.text

    async def stop_the_rest(self, client: Client, terminal: Terminal) -> None:
        """Nothing outlives the run. Stopping it now lets what it wrote be listed."""
        if self.other_turns:
            terminal.note(f"Stopping sub-agents that are still at work: {len(self.other_turns)}")
        for thread_id, turn_id in self.other_turns.items():
            await interrupt(client, thread_id, turn_id)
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


async def interrupt(client: Client, thread_id: str, turn_id: str) -> None:
    params = turns.TurnInterruptParams(thread_id=thread_id, turn_id=turn_id)
    with suppress(RpcError):  # The turn had just ended by itself.
        await client.request(params, turns.TurnInterruptResponse)
