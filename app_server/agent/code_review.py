"""Code review: a read-only child conversation, whose findings then join the thread's own."""

import shlex

from pydantic import ValidationError

from app_server.agent.conversation import Conversation
from app_server.agent.history import Record
from app_server.agent.loop import run_turn
from app_server.agent.prompts import prompt, tagged
from app_server.agent.streamed_items import Streamed, show
from app_server.agent.turn import AgentTurn, TurnSpec
from app_server.ids import new_id
from app_server.model.events import Started
from app_server.model.items import Frozen, Message, message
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


async def run_code_review(turn: AgentTurn, subject: str, request: str) -> None:
    scope, inbox = turn.scope, turn.conversation.inbox
    with scope.item(EnteredReviewModeItem(id=new_id(), review=subject)):
        pass
    inbox.show()
    result = UNFINISHED
    try:
        with turn.conversation.child() as child:
            masks = await scope.thread.secrets.glance(turn.spec.settings, turn.spec.config)
            subject, request = masks.apply(subject), masks.apply(request)
            asked = Record(item=message("user", request), topic="request", turn=scope.id)
            child.inbox.store([asked])
            reviewer = AgentTurn(scope, lambda: _reviewer_spec(turn, child))
            await run_turn(reviewer, _show_all_but_messages)
        last = child.history.records[-1].item
        said = last.text if isinstance(last, Message) and last.role == "assistant" else ""
        result = render(said) or "The reviewer gave no answer."
    finally:
        action = tagged("user_action", f"The user ran a review of {subject}. Its result follows.")
        told = message("user", action), message("assistant", result)
        inbox.store([Record(item=each) for each in told])
        with scope.item(ExitedReviewModeItem(id=new_id(), review=result)):
            pass
    with scope.item(AgentMessageItem(id=new_id(), text=result)) as turn.last_message:
        pass


def _reviewer_spec(turn: AgentTurn, child: Conversation) -> TurnSpec:
    """The thread's own as the review began, with no way to change anything.

    Limits come from its latest, so that the user can still tighten them.
    """
    spec, latest = turn.spec, turn.latest_spec()
    sandbox = latest.settings.sandbox
    changes = {
        "model": spec.config.review_model or spec.settings.model,
        "approval_policy": "never",
        "sandbox": sandbox if isinstance(sandbox, ExternalSandbox) else ReadOnly(),
        "mode": "default",
        "mode_instructions": None,
        "base_instructions": prompt("code_review"),
    }
    toolset = latest.toolset.without("edit", "client", "mcp_write", "question", "agents", "goal")
    return TurnSpec(spec.settings.model_copy(update=changes), spec.config, child, toolset)


def _show_all_but_messages(turn: AgentTurn, started: Started) -> Streamed:
    """The reviewer's answer is JSON, which the user is shown only once it is rendered."""
    return Streamed(turn) if started.kind == "message" else show(turn, started)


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
