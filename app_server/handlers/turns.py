"""Starting, steering and stopping turns. A reply to input means that it is stored."""

from functools import partial

from app_server.agent.loop import run_compaction
from app_server.agent.submission import Submission, read_submission
from app_server.handlers.call import Call
from app_server.handlers.threads import apply_overrides
from app_server.ids import new_id
from app_server.threads.active_turn import ActiveTurn
from app_server.threads.git_info import note_git_info
from app_server.threads.loaded import LoadedThreads
from app_server.threads.overrides import with_turn_overrides
from app_server.threads.thread import LoadedThread
from protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, RpcError
from protocol.inputs import TextInput
from protocol.items import UserMessageItem
from protocol.turns import (
    ReviewStartParams,
    ReviewStartResponse,
    ThreadCompactStartParams,
    ThreadCompactStartResponse,
    Turn,
    TurnError,
    TurnInterruptParams,
    TurnInterruptResponse,
    TurnStartParams,
    TurnStartResponse,
    TurnSteerParams,
    TurnSteerResponse,
)


async def turn_start(call: Call, params: TurnStartParams) -> TurnStartResponse:
    """On a thread that is at work, this steers the active turn."""
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    await thread.settle()
    if thread.active:
        _check_steerable(thread.active, INTERNAL_ERROR)
    settings = with_turn_overrides(call.server, thread.settings, params)
    submission = read_submission(call.server, settings, params, params.tool_output)
    apply_overrides(call, thread, settings)
    if turn := thread.turn:
        thread.steer(submission)
    else:
        first = not thread.record.listed
        turn = thread.start_turn(submission=submission)
        if first and not thread.scope.ephemeral:
            thread.scope.spawn(note_git_info, thread)
        turn.output_schema = params.output_schema
        if tier := params.service_tier_for_turn:
            turn.settings = settings.model_copy(update={"service_tier": tier})
    return TurnStartResponse(turn=Turn(id=turn.id))


async def turn_steer(call: Call, params: TurnSteerParams) -> TurnSteerResponse:
    thread = call.server.get(LoadedThreads).get(params.thread_id)
    active = thread.active
    if active is None or not active.takes_work:
        raise RpcError("no active turn to steer")
    if (found := active.context.id) != params.expected_turn_id:
        raise RpcError(f"expected active turn id `{params.expected_turn_id}` but found `{found}`")
    _check_steerable(active, INVALID_REQUEST)
    if not params.input:
        raise RpcError("input must not be empty")
    thread.steer(read_submission(call.server, thread.settings, params))
    return TurnSteerResponse(turn_id=found)


async def turn_interrupt(call: Call, params: TurnInterruptParams) -> TurnInterruptResponse:
    turn = call.server.get(LoadedThreads).get(params.thread_id).turn
    if turn is None:
        raise RpcError("no active turn to interrupt")
    # A client that does not know the turn's id yet sends an empty one.
    if params.turn_id not in (turn.id, ""):
        raise RpcError(f"expected active turn id {params.turn_id} but found {turn.id}")
    turn.interrupt()
    return TurnInterruptResponse()


async def thread_compact_start(
    call: Call, params: ThreadCompactStartParams
) -> ThreadCompactStartResponse:
    thread = await _idle_thread(call, params.thread_id)
    thread.start_turn("compact", run_compaction)
    return ThreadCompactStartResponse()


async def review_start(call: Call, params: ReviewStartParams) -> ReviewStartResponse:
    from app_server.agent.review import describe, review_settings, run_review

    subject, request = describe(params.target)
    thread = await _idle_thread(call, params.thread_id)
    item = UserMessageItem(id=new_id(), content=[TextInput(text=request)])
    job = partial(run_review, subject=subject, request=request)
    turn = thread.start_turn("review", job, Submission([item], []))
    turn.settings = review_settings(turn.settings, turn.config.review_model)
    shown = UserMessageItem(id=item.id, content=[TextInput(text=subject)])
    return ReviewStartResponse(turn=Turn(id=turn.id, items=[shown]), review_thread_id=thread.id)


async def _idle_thread(call: Call, thread_id: str) -> LoadedThread:
    """As with the peer, a compaction or a review takes the place of the turn in progress."""
    thread = call.server.get(LoadedThreads).get(thread_id)
    await thread.stop()
    return thread


def _check_steerable(active: ActiveTurn, code: int) -> None:
    if not active.steerable:
        error = TurnError(
            message=f"cannot steer a {active.kind} turn",
            codex_error_info={"activeTurnNotSteerable": {"turnKind": active.kind}},
        )
        raise RpcError(error.message, code, error.model_dump())
