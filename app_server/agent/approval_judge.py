"""`approvalsReviewer: auto_review`: a model answers for the user. All but a clear yes is a no.

The judge sees no tool output and no AGENTS.md, where a hostile page or repository would speak.
"""

import json
from typing import Any, Literal

import anyio
from pydantic import BaseModel, ConfigDict, ValidationError

from app_server.agent.inquiry import TextInquiry, ask_model
from app_server.agent.prompts import prompt
from app_server.agent.turn import AgentTurn
from app_server.excerpts import shorten
from app_server.gate.effect import Case
from app_server.ids import new_id, now_ms
from app_server.model.events import ModelError, Prompt
from app_server.model.items import Call, Message, message
from app_server.secrets.spellings import is_spelled_in
from protocol.approvals import (
    ItemGuardianApprovalReviewCompletedNotification,
    ItemGuardianApprovalReviewStartedNotification,
    Review,
    ReviewedAction,
    RiskLevel,
)

JUDGE_SECONDS = 90
MESSAGES_SHOWN, CALLS_SHOWN = 12, 8


class Assessment(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_extra={"additionalProperties": False})

    rationale: str
    risk_level: RiskLevel
    outcome: Literal["allow", "deny"]


async def judge(turn: AgentTurn, case: Case) -> Review:
    started = ItemGuardianApprovalReviewStartedNotification(
        **turn.address,
        review_id=new_id(),
        target_item_id=case.item_id,
        started_at_ms=now_ms(),
        action=case.action,
        review=Review(status="inProgress"),
    )
    turn.scope.emit(started)
    result = Review(status="aborted")
    try:
        with anyio.move_on_after(JUDGE_SECONDS) as timer:
            result = await _assess(turn, case.action, case.detail)
        if timer.cancelled_caught:
            result = Review(status="timedOut", rationale="The reviewer did not answer in time.")
        return result
    finally:
        outcome: dict[str, Any] = dict(started, review=result, completed_at_ms=now_ms())
        turn.scope.emit(ItemGuardianApprovalReviewCompletedNotification(**outcome))


async def _assess(turn: AgentTurn, action: ReviewedAction, detail: str) -> Review:
    if not turn.endpoint.dialect.may_judge:
        return _denied("The embedded model is too small to judge a request.")
    # What is to be approved is never shortened, since the harm could be in the part left out.
    room = turn.endpoint.dialect.window // 2
    if len(action.model_dump_json()) + len(detail) > room:
        return _denied("The action is too large to review. Split it into smaller ones.")
    brief = _brief(turn, action, detail, room)
    try:
        answer = await ask_model(turn, _judgement(_instructions(turn), brief, turn.scope.thread.id))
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


def _instructions(turn: AgentTurn) -> str:
    """An administrator's policy for the judge takes the place of the user's."""
    config = turn.spec.config
    policies = [config.auto_review.policy]
    if required := config.requirements:
        policies = [required.guardian_policy_config or policies[0], required.guardian_extra_policy]
    stated = [f"Also deny whatever this policy rules out:\n{x}" for x in policies if x.strip()]
    return "\n\n".join([prompt("approval_judge"), *stated])


def _brief(turn: AgentTurn, action: ReviewedAction, detail: str, room: int) -> str:
    each = room // MESSAGES_SHOWN
    calls = [
        f"{item.name} {item.arguments}" for item in turn.history.items() if isinstance(item, Call)
    ]
    # Only what the user really said, and not all that the model sees in their role. A
    # sub-agent's task is another model's words, which must not pass for the user's.
    requests = [
        record.item.text
        for record in (turn.users_history or turn.history).records
        if record.topic in ("request", "earlier request") and isinstance(record.item, Message)
    ]
    # The action is the agent's own text. What it wrote is not masked in the detail either, or it
    # could hide anything from the judge by first saving it as a secret.
    written = "\n".join(calls)
    masks = turn.scope.thread.secrets.masks.only(lambda x: not is_spelled_in(x.secret, written))
    case = {
        "user_messages": [shorten(text, each) for text in requests[-MESSAGES_SHOWN:]],
        "recent_calls": [shorten(text, each // 4) for text in calls[-CALLS_SHOWN:]],
        "action": action.model_dump(),
        "detail": masks.apply(detail),
    }
    return json.dumps(case, ensure_ascii=False)


def _judgement(instructions: str, brief: str, thread_id: str) -> TextInquiry:
    question = Prompt(
        instructions=instructions,
        tools=(),
        input=[message("user", brief)],
        cache_key=f"review-{thread_id}",
        output_schema=Assessment.model_json_schema(),
    )
    return TextInquiry(question, kind="approval_review")


def _denied(rationale: str) -> Review:
    return Review(status="denied", rationale=rationale)
