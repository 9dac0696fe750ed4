"""One turn of a sub-agent, run for a turn of its parent.

For as long as it lasts, what the sub-agent asks, changes and spends is the parent's. Nothing of it
outlives it: its commands are ended with it, and it ends before the parent's turn does.
"""

from app_server.model.events import Usage
from app_server.threads.active_turn import ActiveTurn
from app_server.threads.agent_states import state_after
from app_server.threads.agents.relay import Relay
from app_server.threads.thread import LoadedThread
from protocol.items import AgentState

CACHED_TOKENS_PER_TOKEN = 10  # About what providers charge.


class Errand:
    def __init__(self, sender: ActiveTurn, child: LoadedThread, turn: ActiveTurn) -> None:
        """Call this before the sub-agent's turn first runs."""
        lineage = child.services.lineage
        assert lineage
        self.child, self.turn, self.nickname = child, turn, lineage.nickname
        self._sender = sender
        scope = turn.scope
        scope.root = sender.scope.root
        if not lineage.worktree:  # What it changes in one becomes the parent's only when merged.
            scope.owner = sender.scope.owner
            scope.recorder.owner = scope.owner.recorder
        turn.agent.users_history = sender.agent.users_history or sender.agent.history
        name = f"{lineage.nickname} ({lineage.role})" if lineage.role else lineage.nickname
        child.subscribers.relay = Relay(
            scope.root, child.id, name, shows_patches=scope.owner is scope.root
        )
        child.conversation.usage.pass_on = self._charge
        scope.on_close(self._finish)

    @property
    def has_ended(self) -> bool:
        return self.turn.ended.is_set()

    @property
    def state(self) -> AgentState:
        return state_after(self.turn.result)

    def _charge(self, spent: Usage | None) -> None:
        sender = self._sender.agent
        meter = sender.conversation.usage
        if spent is None:
            meter.miss_request()
        else:
            meter.add(spent)
            if sender.scope.root is sender.scope:  # Every request is passed on as far as here.
                fresh = spent.input - spent.cached + spent.output
                sender.scope.delegated_tokens += fresh + spent.cached // CACHED_TOKENS_PER_TOKEN
        meter.save(sender.scope.id, sender.endpoint.dialect.window)
        sender.charge_goal()
        sender.report_usage()

    async def _finish(self) -> None:
        child = self.child
        try:
            if child.services.has_run_commands:
                await child.services.terminals.stop_all()
        finally:
            child.subscribers.relay = child.conversation.usage.pass_on = None
