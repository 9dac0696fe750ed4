"""The turn loop: ask the model, run the calls that it makes, and ask again until it answers."""

import anyio

from app_server.agent.calls import run_calls
from app_server.agent.compaction import compact, token_limit
from app_server.agent.context import announce_changes
from app_server.agent.history import History, Reset
from app_server.agent.preparation import forget_history, prepare
from app_server.agent.response import Response, request_response
from app_server.agent.trimming import without_extras
from app_server.agent.turn import AgentTurn, window_exceeded
from app_server.model.events import ModelError
from app_server.tools import recording, shell

MAX_FUTILE_COMPACTIONS = 2
WARM_UP_DELAY_SECONDS = 0.2
SILENCE = (
    "The model ended the turn without an answer. Local servers do this when they cannot parse a "
    "tool call. Try again, or use another model."
)


async def run_turn(turn: AgentTurn) -> None:
    """Work until the model has answered all of the turn's input."""
    await prepare(turn)
    turn.spawn(_warm_up_commands, turn)
    futile = 0
    while True:
        if turn.next_settings:
            (turn.settings, turn.config), turn.next_settings = turn.next_settings, None
            await prepare(turn)
        compacted = await _make_room(turn)
        response = await _request(turn)
        if response is None:
            continue
        usage = turn.count_usage(response.usage)
        try:
            await run_calls(turn, response.calls)
        finally:
            turn.emit(usage)
        if not response.calls and not turn.has_input:
            if not response.spoke:
                turn.warn(SILENCE)
            return
        futile = futile + 1 if compacted and response.usage.input >= token_limit(turn) else 0
        if futile >= MAX_FUTILE_COMPACTIONS:
            raise window_exceeded("Compacting the conversation no longer makes room in it.")


async def run_compaction(turn: AgentTurn) -> None:
    await prepare(turn)
    turn.history.deliver()
    await compact(turn)


async def _warm_up_commands(turn: AgentTurn) -> None:
    """Use the wait for the model, once the request is surely on its way."""
    await anyio.sleep(WARM_UP_DELAY_SECONDS)
    turn.thread.spawn(shell.warm_up, turn)
    turn.thread.spawn(recording.warm_up, turn)


async def _make_room(turn: AgentTurn) -> bool:
    history = turn.history
    if history.tokens() + history.queued_tokens() < token_limit(turn) or not history.has_work:
        return False
    await compact(turn)
    return True


async def _request(turn: AgentTurn) -> Response | None:
    """One response, after whatever remedies the provider's errors call for. Each is bounded."""
    compactions = 0
    while True:
        await announce_changes(turn)
        turn.show_input()
        turn.history.deliver()
        try:
            return await _request_or_repair(turn)
        except ModelError as error:
            if error.remedy == "reopen":
                await prepare(turn)
            elif error.remedy != "compact":
                raise
            elif compactions < MAX_FUTILE_COMPACTIONS and turn.history.has_work:
                compactions += 1
                await compact(turn)
            else:
                reason = f"The request does not fit the model's window: {error.message}"
                raise window_exceeded(reason) from error


async def _request_or_repair(turn: AgentTurn) -> Response | None:
    """A refused history is tried without its extras. It is put back if that was not the cause."""
    history = turn.history
    try:
        return await request_response(turn)
    except ModelError as error:
        if error.remedy != "repair" or without_extras(history.records) == history.records:
            raise
    # An encrypted compaction goes too, so what it stood for must come back.
    whole = await History.load(history.log, provider=None)
    position = history.reset(Reset(records=without_extras(whole.records)))
    try:
        return await request_response(turn)
    except BaseException as outcome:
        if not (isinstance(outcome, ModelError) and outcome.remedy == "compact"):
            history.log.remove(position)
            forget_history(turn.thread)
        raise
