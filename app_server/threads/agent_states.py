"""How a sub-agent stands, as its latest turn shows, and the note that tells its parent's model."""

import json

from app_server.agent.conversation import Conversation
from app_server.agent.prompts import tagged
from app_server.store import catalog
from app_server.store.log import Log
from app_server.store.timeline import Timeline
from app_server.tools.agents import for_model
from protocol.items import AgentMessageItem, AgentState
from protocol.turns import Turn

LONGEST_RESULT_AFTER_A_CRASH = 8000


def state_after(turn: Turn | None) -> AgentState:
    """None stands for a turn that is still running."""
    if turn is None or turn.status == "inProgress":
        return AgentState(status="running")
    if turn.status == "completed":
        answers = (item.text for item in turn.items if isinstance(item, AgentMessageItem))
        return AgentState(status="completed", message=next(answers, None))
    if turn.error:
        return AgentState(status="errored", message=turn.error.message)
    return AgentState(status="interrupted")


def stored_state(log: Log, timeline: Timeline) -> AgentState:
    entry = log.latest("turn")
    return state_after(timeline.turn(entry, "summary")) if entry else AgentState(status="shutdown")


def notification(agent_id: str, nickname: str, state: AgentState, limit: int) -> str:
    facts = {"agent_path": agent_id, "nickname": nickname, "status": for_model(state, limit)}
    # A sub-agent may repeat what a file told it, so it must not be able to close the tag.
    text = json.dumps(facts, ensure_ascii=False).replace("</", "<\\/")
    return tagged("subagent_notification", text)


def note_cut_agents(thread_id: str, conversation: Conversation) -> None:
    """The thread's last turn died with its server. Say how those that worked in it now stand."""
    log = conversation.log
    children = [
        row for row in catalog.descendants(log.database, thread_id) if row.parent == thread_id
    ]
    cut = log.latest("turn") if children else None
    began = log.arrival_of(cut.turn) if cut and cut.turn else 0
    for row in children:
        child, lineage = Log(log.database, row.key), row.read_lineage()
        latest = child.latest("turn")
        if (
            lineage
            and not lineage.closed
            and latest
            and child.arrival_of(latest.turn or "") > began
        ):
            state = stored_state(child, Timeline(child, live=False))
            limit = LONGEST_RESULT_AFTER_A_CRASH
            conversation.tell(notification(row.id, lineage.nickname, state, limit))
