"""`approvalsReviewer: auto_review`: a model answers for the user. All but a clear yes is a no.

The reviewer sees no tool output and no AGENTS.md, where a hostile page or repository would speak.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import anyio
from pydantic import BaseModel, ConfigDict, ValidationError

from app_server.ids import new_id, now_ms
from app_server.model.events import Event, Finished, ModelError, Prompt, Retrying
from app_server.model.items import Call, Message, message
from app_server.processes.capture import shorten
from app_server.tools.base import TurnContext
from protocol.approvals import (
    ItemGuardianApprovalReviewCompletedNotification,
    ItemGuardianApprovalReviewStartedNotification,
    Review,
    ReviewedAction,
    RiskLevel,
)

REVIEW_SECONDS = 90
MESSAGES_SHOWN, CALLS_SHOWN = 12, 8


class Assessment(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_extra={"additionalProperties": False})

    rationale: str
    risk_level: RiskLevel
    outcome: Literal["allow", "deny"]


async def review(turn: TurnContext, item_id: str, action: ReviewedAction, detail: str) -> Review:
    started = ItemGuardianApprovalReviewStartedNotification(
        thread_id=turn.thread.id,
        turn_id=turn.id,
        review_id=new_id(),
        target_item_id=item_id,
        started_at_ms=now_ms(),
        action=action,
        review=Review(status="inProgress"),
    )
    turn.emit(started)
    result = Review(status="aborted")
    try:
        with anyio.move_on_after(REVIEW_SECONDS) as timer:
            result = await _assess(turn, action, detail)
        if timer.cancelled_caught:
            result = Review(status="timedOut", rationale="The reviewer did not answer in time.")
        return result
    finally:
        outcome: dict[str, Any] = dict(started, review=result, completed_at_ms=now_ms())
        turn.emit(ItemGuardianApprovalReviewCompletedNotification(**outcome))


async def _assess(turn: TurnContext, action: ReviewedAction, detail: str) -> Review:
    if not turn.endpoint.dialect.may_review:
        return _denied("The embedded model is too small to judge a request.")
    # What is to be approved is never shortened, since the harm could be in the part left out.
    room = turn.endpoint.dialect.window // 2
    if len(action.model_dump_json()) + len(detail) > room:
        return _denied("The action is too large to review. Split it into smaller ones.")
    try:
        answer = await _consult(turn, _case(turn, action, detail, room))
        fenceless = answer.strip().removeprefix("```json").strip("`")
        assessment = Assessment.model_validate_json(fenceless)
    except ModelError as error:
        return _denied(f"The reviewer failed: {error.message}")
    except ValidationError:
        return _denied("The reviewer gave no clear answer.")
    allowed = assessment.outcome == "allow" and assessment.risk_level != "critical"
    return Review(
        status="approved" if allowed else "denied",
        rationale=assessment.rationale,
        risk_level=assessment.risk_level,
    )


def _case(turn: TurnContext, action: ReviewedAction, detail: str, room: int) -> str:
    each = room // MESSAGES_SHOWN
    calls = [
        f"{item.name} {item.arguments}" for item in turn.transcript() if isinstance(item, Call)
    ]
    case = {
        "user_messages": [shorten(text, each) for text in turn.requests()[-MESSAGES_SHOWN:]],
        "recent_calls": [shorten(text, each // 4) for text in calls[-CALLS_SHOWN:]],
        "action": action.model_dump(),
        "detail": detail,
    }
    return json.dumps(case, ensure_ascii=False)


async def _consult(turn: TurnContext, case: str) -> str:
    answer = ""

    async def on_event(event: Event) -> None:
        nonlocal answer
        if isinstance(event, Retrying):
            answer = ""
        elif isinstance(event, Finished) and isinstance(event.item, Message):
            answer = event.item.text

    prompt = Prompt(
        instructions=_instructions(),
        tools=(),
        input=[turn.endpoint.render(message("user", case))],
        cache_key=f"review-{turn.thread.id}",
        output_schema=Assessment.model_json_schema(),
    )
    await turn.endpoint.respond(prompt, on_event)
    return answer


def _denied(rationale: str) -> Review:
    return Review(status="denied", rationale=rationale)


@cache
def _instructions() -> str:
    return files(__package__).joinpath("auto_review.md").read_text("utf-8")
