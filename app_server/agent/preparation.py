"""Getting a turn ready to ask the model: its endpoint, its history, and up-to-date context."""

from app_server.agent.context import update_context
from app_server.agent.history import History
from app_server.agent.turn import AgentTurn
from app_server.model.endpoint import open_endpoint
from app_server.scope import ThreadScope

ABORTED = "aborted: the turn was stopped before this call finished, so it may be partly done"


class _KeptHistory:
    """A loaded thread's history, replayed once and then kept from turn to turn."""

    def __init__(self, thread: ThreadScope) -> None:
        self.history: History | None = None


def forget_history(thread: ThreadScope) -> None:
    """The log lost entries, so the next turn must replay it."""
    thread.get(_KeptHistory).history = None


async def prepare(turn: AgentTurn) -> None:
    """Safe to repeat, as is needed when the settings or the provider's dialect change."""
    provider = turn.settings.provider
    server = turn.thread.server
    turn.endpoint = await open_endpoint(server, turn.config, provider, turn.settings.model)
    if turn.endpoint.warning:
        turn.warn_once(turn.endpoint.warning)
    if turn.side_log:
        turn.history = await History.load(turn.side_log, provider)
    else:
        kept = turn.thread.get(_KeptHistory)
        if kept.history is None or kept.history.provider != provider:
            kept.history = await History.load(turn.log, provider)
        turn.history = kept.history
    turn.history.answer_open_calls(ABORTED)
    await update_context(turn)
