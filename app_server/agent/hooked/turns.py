"""The hooks around a turn: the session's start, the user's words, the stop, and an interrupt."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from html import escape

import anyio

from app_server.agent.history import Record
from app_server.agent.hooked.firing import (
    about,
    agent_type,
    as_context,
    context_of,
    fire,
    occasion_of,
    refusal,
)
from app_server.agent.turn import AgentTurn
from app_server.errors import ToolError
from app_server.excerpts import shorten
from app_server.hooks.runner import Run
from app_server.ids import new_id
from app_server.model.items import Message, message
from protocol.items import HookPromptFragment, HookPromptItem

MOST_BLOCKS, MOST_BLOCKS_WITHOUT_WORK = 32, 8
GAVE_UP = (
    "The turn was ended, although a hook still blocks that: it has sent the model back {} times."
)
NEWS_BYTES = 8000  # For each of two texts. Escapes can make six bytes of one, in a single argument.


class HookedTurn:
    """For one turn of a thread's own conversation. A sub-agent has its own start and stop."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._hooks = turn.scope.thread.hooks
        self._lineage = turn.scope.thread.lineage
        self._refused = ""  # The reason, from the latest hook to stop a start or a message.
        self._blocks = self._blocks_without_work = 0
        self._hooks.begin_turn(occasion_of(turn))
        turn.scope.on_close(self._tell_of_interrupt)

    async def begin(self) -> bool:
        inbox = self._turn.conversation.inbox
        had_input = inbox.needs_answer
        if await self._start_session():
            await self._admit_input()
            if inbox.needs_answer or not had_input:
                return True
        inbox.show_all()
        if self._lineage:  # Its parent would take an empty turn for work that was done.
            raise ToolError(f"A hook of the user's refused this task: {self._refused}")
        return False

    async def before_request(self) -> None:
        if not await self._start_session():
            await _halt(self._turn)
        await self._admit_input()

    async def after_response(self, *, made_calls: bool) -> None:
        if made_calls:
            self._blocks_without_work = 0
        await self._admit_input()

    async def may_stop(self) -> bool:
        turn = self._turn
        said = turn.last_message.text if turn.last_message else None
        members = {"stop_hook_active": self._blocks > 0, "last_assistant_message": said}
        if self._lineage:
            subject = about(agent_type(self._lineage), **members, agent_transcript_path=None)
            runs = await fire(turn, "SubagentStop", subject)
        else:
            runs = await fire(turn, "Stop", about(**members))
        self._stop_goal(runs)
        blocks = [run for run in runs if run.outcome.status == "blocked"]
        if blocks and not any(run.outcome.status == "stopped" for run in runs):
            if self._blocks < MOST_BLOCKS and self._blocks_without_work < MOST_BLOCKS_WITHOUT_WORK:
                self._send_back(blocks)
                return False
            turn.scope.thread.warn(GAVE_UP.format(self._blocks))
        if turn.spec.config.notify and not (self._lineage or turn.conversation.inbox.needs_answer):
            await self._notify(said)
        return True

    async def _start_session(self) -> bool:
        """If it has just begun, or begun again after a compaction. False if a hook stops it."""
        hooks, turn = self._hooks, self._turn
        if hooks.session_has_started and not hooks.was_compacted:
            return True
        source = "compact" if hooks.was_compacted else "resume" if _is_resumed(turn) else "startup"
        if self._lineage:
            runs = await fire(turn, "SubagentStart", about(agent_type(self._lineage)))
        else:
            runs = await fire(turn, "SessionStart", about(source, source=source))
        hooks.session_has_started, hooks.was_compacted = True, False
        turn.history.append(context_of(runs))
        self._stop_goal(runs)
        self._refused = refusal(runs)
        return not self._refused

    async def _admit_input(self) -> None:
        """Store each held message that no hook refuses. The others leave no trace."""
        conversation, late = self._turn.conversation, self._hooks.late_context
        inbox = conversation.inbox
        while inbox.held:
            runs = await fire(self._turn, "UserPromptSubmit", about(prompt=inbox.held[0].text))
            await conversation.log.database.caught_up()
            self._refused = refusal(runs)
            inbox.settle_held(admitted=not self._refused)
            inbox.store(context_of(runs))
            self._stop_goal(runs)
        if late:
            inbox.store(as_context(late))
            late.clear()

    def _stop_goal(self, runs: Sequence[Run]) -> None:
        """If a hook has said to stop, or else the goal would start the next turn at once."""
        scope = self._turn.scope
        stops = [run for run in runs if run.outcome.status == "stopped"]
        goal = scope.thread.goal_tracker.goal if stops and scope.thread.has_goal else None
        if goal and goal.status == "active":
            scope.thread.goal_tracker.stop(
                "blocked", f"a hook said to stop. {refusal(stops)}", scope.id
            )

    def _send_back(self, blocks: Sequence[Run]) -> None:
        self._blocks += 1
        self._blocks_without_work += 1
        fragments = [HookPromptFragment(text=refusal([x]), hook_run_id=x.id) for x in blocks]
        texts = (
            f'<hook_prompt hook_run_id="{escape(each.hook_run_id)}">{each.text}</hook_prompt>'
            for each in fragments
        )
        with self._turn.scope.item(HookPromptItem(id=new_id(), fragments=fragments)):
            told = message("user", "\n".join(texts))
            # As a part of this turn's request, it is kept word for word over a compaction.
            record = Record(item=told, topic="attachment", turn=self._turn.scope.id)
            self._turn.conversation.inbox.store([record])

    async def _notify(self, said: str | None) -> None:
        turn = self._turn
        asked = [
            record.item.text
            for record in turn.history.records
            if (record.topic, record.turn) == ("request", turn.scope.id)
            and isinstance(record.item, Message)
        ]
        news = {
            "type": "agent-turn-complete",
            "thread-id": turn.scope.thread.id,
            "turn-id": turn.scope.id,
            "cwd": str(turn.spec.settings.cwd),
            "input-messages": [shorten(text, NEWS_BYTES // len(asked)) for text in asked],
            "last-assistant-message": said and shorten(said, NEWS_BYTES),
        }
        await self._hooks.notify(occasion_of(turn), news)

    async def _tell_of_interrupt(self) -> None:
        if self._turn.scope.interrupted and not self._lineage:
            await fire(self._turn, "Interrupt", about())


@asynccontextmanager
async def around_compaction(turn: AgentTurn, trigger: str) -> AsyncIterator[None]:
    subject = about(trigger, trigger=trigger)
    if refusal(await fire(turn, "PreCompact", subject)):
        await _halt(turn)
    yield
    turn.scope.thread.hooks.was_compacted |= not turn.conversation.is_child
    if refusal(await fire(turn, "PostCompact", subject)):
        await _halt(turn)


async def _halt(turn: AgentTurn) -> None:
    """End the turn in the middle of its work, as the user's own interrupt would."""
    turn.scope.interrupt()
    await anyio.sleep_forever()


def _is_resumed(turn: AgentTurn) -> bool:
    """Whether the thread had turns before it was loaded."""
    log = turn.conversation.log
    opened = log.latest("opened")
    return opened is not None and log.latest("turn", before=opened.position) is not None
