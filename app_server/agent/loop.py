"""The turn loop: ask the model, run the calls that it makes, and ask again until it answers."""

from typing import TYPE_CHECKING

import anyio

from app_server.agent.calls import run_calls
from app_server.agent.compaction import compact, token_limit
from app_server.agent.context import announce_changes, prepare, update_context
from app_server.agent.delegation import attend_to_agents, gather_agents
from app_server.agent.inquiry import Inquiry, ask_model
from app_server.agent.remedies import Repairs, SizeTest
from app_server.agent.response import Response, request_response
from app_server.agent.streamed_items import Presenter, show
from app_server.agent.tool_context import gate_of, tool_context
from app_server.agent.turn import AgentTurn, TurnHooks, window_exceeded
from app_server.config.worktrees import place_of
from app_server.model.endpoint import Endpoint
from app_server.model.events import ModelError
from app_server.tools import shell
from app_server.tools.base import ToolContext

if TYPE_CHECKING:
    from app_server.agent.guidance.guide import Guide

MAX_COMPACTIONS_IN_A_ROW = 2
WARM_UP_DELAY_SECONDS = 0.2
SILENCE = (
    "The model ended the turn without an answer. Local servers do this when they cannot parse a "
    "tool call. Try again, or use another model."
)


async def run_turn(turn: AgentTurn, present: Presenter = show) -> None:
    """Work until the model has answered all of the turn's input."""
    await prepare(turn)
    turn.scope.spawn(_warm_up_commands, tool_context(turn))
    await _attend_to_commands(turn)
    if (hooks := _hooks_of(turn)) and not await hooks.begin():
        return
    await _set_up_worktree(turn)
    fruitless = 0  # Compactions in a row after which the window was still full.
    guide = _guide_for(turn)
    while True:
        if turn.latest_spec() != turn.spec:
            await prepare(turn)
        await attend_to_agents(turn)
        compacted = await _make_room(turn)
        try:
            response = await ask_model(turn, _NextResponse(turn, present, guide))
            if response is None:
                continue
            if guide and not response.calls:
                response = response._replace(calls=await guide.calls_instead())
            await run_calls(turn, response.calls)
            if guide and response.calls:
                await guide.after_calls()
            await _attend_to_commands(turn)
        finally:
            turn.report_usage()
        if hooks := _hooks_of(turn):
            await hooks.after_response(made_calls=bool(response.calls))
        if not (response.calls or response.paused or turn.conversation.inbox.needs_answer):
            if await gather_agents(turn) or (guide and guide.remind()):
                continue
            if hooks and not await hooks.may_stop():
                continue
            if not response.spoke:
                turn.scope.thread.warn(SILENCE)
            return
        if not turn.conversation.inbox.needs_answer:  # The user may be putting it right.
            turn.repeats.check()
        fruitless = fruitless + 1 if compacted and response.usage.input >= token_limit(turn) else 0
        if fruitless >= MAX_COMPACTIONS_IN_A_ROW:
            raise window_exceeded("Compacting the conversation no longer makes room in it.")


async def run_compaction(turn: AgentTurn) -> None:
    # For any other turn, this was done when its input came.
    await turn.scope.thread.secrets.glance(turn.spec.settings, turn.spec.config)
    await prepare(turn)
    await turn.conversation.take_in_inbox()
    await compact(turn, "manual")


def _hooks_of(turn: AgentTurn) -> TurnHooks | None:
    """A review has only the hooks of its tool calls and requests."""
    conversation = turn.conversation
    if not turn.hooks and (turn.has_hooks or conversation.inbox.held) and not conversation.is_child:
        from app_server.agent.hooked.turns import HookedTurn

        turn.hooks = HookedTurn(turn)
    return turn.hooks


def _guide_for(turn: AgentTurn) -> "Guide | None":
    if not turn.endpoint.dialect.is_guided or turn.conversation.is_child:
        return None
    from app_server.agent.guidance.guide import Guide

    return Guide(turn)


async def _set_up_worktree(turn: AgentTurn) -> None:
    script, place = turn.spec.config.worktrees.setup, place_of(turn.spec.settings.cwd)
    if script and place and not {"shell", "edit"} & turn.spec.toolset.withheld:
        from app_server.agent.worktree_setup import set_up

        await set_up(turn, place, script)


async def _warm_up_commands(context: ToolContext) -> None:
    """Prepare for a first command while the model thinks, once the request is surely on its way."""
    await anyio.sleep(WARM_UP_DELAY_SECONDS)
    turn = context.turn
    if "shell" not in context.withheld:
        turn.thread.spawn(shell.warm_up, context)
        turn.thread.spawn(turn.recorder.warm_up, context.gate.policy())


async def _attend_to_commands(turn: AgentTurn) -> None:
    if turn.scope.thread.has_run_commands:
        await turn.scope.thread.terminals.attend(gate_of(turn))


async def _make_room(turn: AgentTurn) -> bool:
    history = turn.history
    tokens = history.tokens() + history.queued_tokens()
    if tokens < token_limit(turn) or not history.has_work:
        return False
    await turn.learn_window()  # Nothing is given up for a window that is only a default.
    if tokens < token_limit(turn):
        return False
    await compact(turn)
    return True


class _NextResponse(Inquiry[Response | None]):
    def __init__(self, turn: AgentTurn, present: Presenter, guide: "Guide | None") -> None:
        self._turn = turn
        self._guide = guide
        self._present = present
        self._compactions = 0
        self._repairs = Repairs(turn)
        self._size = SizeTest(turn)

    async def attempt(self, endpoint: Endpoint) -> Response | None:
        turn, conversation = self._turn, self._turn.conversation
        self._size.endpoint = endpoint
        try:
            await announce_changes(turn)
            if hooks := _hooks_of(turn):
                await hooks.before_request()
            await conversation.take_in_inbox()
            if self._guide:
                await self._guide.before_request()
            response = await request_response(turn, endpoint, self._present)
        except BaseException as failure:
            self._repairs.conclude_trial(failure)
            raise
        self._repairs.conclude_trial(None)
        return response

    async def adapt(self) -> None:
        self._repairs.begin_again()
        await update_context(self._turn)

    async def shorten(self, error: ModelError) -> None:
        if self._compactions >= MAX_COMPACTIONS_IN_A_ROW or not self._turn.history.has_work:
            reason = f"The request does not fit the model's window: {error.message}"
            raise window_exceeded(reason) from error
        self._compactions += 1
        await compact(self._turn)
        self._repairs.begin_again()
        self._size = SizeTest(self._turn)

    async def doubt_size(self, error: ModelError) -> None:
        await self._turn.conversation.open_history(self._turn.spec.settings.provider)
        if await self._repairs.try_present_settings(error):
            return
        if await self._size.explains(error):
            await self.shorten(error)

    async def repair(self, error: ModelError) -> None:
        """Try the present settings alone, then a plainer history, and then a shorter one."""
        turn = self._turn
        await turn.conversation.open_history(turn.spec.settings.provider)
        if error.remedy == "repair" and await self._repairs.try_present_settings(error):
            return
        if await self._repairs.try_plainer(error):
            return
        may_compact = self._compactions < MAX_COMPACTIONS_IN_A_ROW
        if not (may_compact and await self._size.takes_less()):
            raise error
        await self.shorten(error)
