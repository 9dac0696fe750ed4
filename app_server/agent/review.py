"""Code review: a read-only turn on a fresh history, whose findings then join the thread's."""

import shlex
from contextlib import closing

from pydantic import ValidationError

from app_server.agent.history import Record, enqueue
from app_server.agent.loop import run_turn
from app_server.agent.prompts import prompt, tagged
from app_server.agent.turn import AgentTurn
from app_server.ids import new_id
from app_server.model.items import Frozen, Message, message
from app_server.settings import Settings
from app_server.store.database import Database
from app_server.store.log import Log
from protocol.errors import RpcError
from protocol.items import AgentMessageItem, EnteredReviewModeItem, ExitedReviewModeItem
from protocol.policy import ExternalSandbox, ReadOnly
from protocol.turns import ReviewTarget

UNFINISHED = "The review was stopped before it had a result."


class _Lines(Frozen):
    start: int
    end: int


class _Place(Frozen):
    absolute_file_path: str
    line_range: _Lines


class _Finding(Frozen):
    title: str
    body: str = ""
    priority: int | None = None
    code_location: _Place


class _Report(Frozen):
    findings: list[_Finding]
    overall_explanation: str = ""


def describe(target: ReviewTarget) -> tuple[str, str]:
    """What the user is told is under review, and what the model is asked."""
    if target.type == "uncommittedChanges":
        return "current changes", "Review the uncommitted changes: staged, unstaged and untracked."
    if target.type == "custom":
        return (text := _required("instructions", target.instructions)), text
    if target.type == "baseBranch":
        branch = _revision("branch", target.branch)
        command = f"git diff --merge-base {shlex.quote(branch)}"
        return f"changes against '{branch}'", f"Review the changes that `{command}` shows."
    sha = _revision("sha", target.sha)
    subject = f"commit {sha[:7]}" + (f": {target.title}" if target.title else "")
    return subject, f"Review the changes that `git show {shlex.quote(sha)}` shows."


def review_settings(settings: Settings, model: str | None) -> Settings:
    confined_outside = isinstance(settings.sandbox, ExternalSandbox)
    return settings.model_copy(
        update={
            "model": model or settings.model,
            "approval_policy": "never",
            "sandbox": settings.sandbox if confined_outside else ReadOnly(),
            "mode": "default",
            "mode_instructions": None,
            "base_instructions": prompt("review"),
        }
    )


async def run_review(turn: AgentTurn, subject: str, request: str) -> None:
    with turn.item(EnteredReviewModeItem(id=new_id(), review=subject)):
        pass
    turn.shows_messages = False
    result = UNFINISHED
    try:
        with closing(Database(None)) as memory:
            log = turn.side_log = Log(memory, 0)
            enqueue(log, [Record(item=message("user", request), topic="request", turn=turn.id)])
            await run_turn(turn)
        last = turn.history.records[-1].item
        said = last.text if isinstance(last, Message) and last.role == "assistant" else ""
        result = render(said) or "The reviewer gave no answer."
    finally:
        action = tagged("user_action", f"The user ran a review of {subject}. Its result follows.")
        told = message("user", action), message("assistant", result)
        enqueue(turn.log, [Record(item=each) for each in told])
        with turn.item(ExitedReviewModeItem(id=new_id(), review=result)):
            pass
    with turn.item(AgentMessageItem(id=new_id(), text=result)) as turn.last_message:
        pass


def render(answer: str) -> str:
    """The report as text. An answer that is not the JSON asked for is passed through."""
    try:
        report = _Report.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValidationError:
        return answer.strip()
    sections = [report.overall_explanation.strip()]
    for finding in sorted(report.findings, key=lambda x: 9 if x.priority is None else x.priority):
        path, lines = finding.code_location.absolute_file_path, finding.code_location.line_range
        body = "".join(f"\n  {line}" for line in finding.body.splitlines())
        sections.append(f"- {finding.title} — {path}:{lines.start}-{lines.end}{body}")
    return "\n\n".join(filter(None, sections)) or "No findings."


def _required(name: str, value: str) -> str:
    if not value.strip():
        raise RpcError(f"{name} must not be empty")
    return value.strip()


def _revision(name: str, value: str) -> str:
    if (revision := _required(name, value)).startswith("-"):
        raise RpcError(f"{name} must not start with a dash")
    return revision
