"""Firing an event from within a turn."""

from collections.abc import Sequence
from typing import Any

from app_server.agent.history import Record
from app_server.agent.turn import AgentTurn
from app_server.hooks.events import EventName
from app_server.hooks.runner import Occasion, Run, Subject
from app_server.lineage import Lineage
from app_server.model.items import message


def occasion_of(turn: AgentTurn) -> Occasion:
    """A thread is stored in a database, so there is no transcript that a hook could open."""
    spec, thread = turn.latest_spec(), turn.scope.thread
    session = {"session_id": thread.session_id, "transcript_path": None}
    if thread.lineage:
        session |= {"agent_id": thread.id, "agent_type": agent_type(thread.lineage)}
    return Occasion(spec.settings, spec.config, turn.scope, session)


async def fire(
    turn: AgentTurn, event: EventName, *subjects: Subject, call_id: str = ""
) -> list[Run]:
    return await turn.scope.thread.hooks.fire(occasion_of(turn), event, *subjects, call_id=call_id)


def agent_type(lineage: Lineage) -> str:
    return lineage.role or "default"


def about(name: str = "", /, **members: Any) -> Subject:
    """`name` is what a matcher is held against."""
    return Subject([name], members)


def refusal(runs: Sequence[Run]) -> str:
    """The reasons of the hooks that blocked or stopped the work. Empty if none did."""
    return "\n\n".join(text for run in runs for text in run.outcome.texts("feedback", "stop"))


def context_of(runs: Sequence[Run]) -> list[Record]:
    return as_context([text for run in runs for text in run.outcome.texts("context")])


def as_context(texts: Sequence[str]) -> list[Record]:
    return [Record(item=message("developer", text), topic="notice") for text in texts]
