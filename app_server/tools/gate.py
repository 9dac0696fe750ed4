"""The gate that every side effect passes, and the only place that asks for approval.

Each `check_` gathers the facts for `decide`, and raises `ToolError` on a refusal, before any item
exists. Each `approve_` returns only if the action may go ahead. With a reviewer other than the
user, the client is never asked: some clients accept whatever they are sent.
"""

import os
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from app_server.audience import AskError
from app_server.config.mcp import ApprovalMode
from app_server.config.trust import project_root
from app_server.ids import new_id, now_ms
from app_server.sandbox.access import Access, thread_access
from app_server.sandbox.backends import Backends
from app_server.scope import ThreadScope
from app_server.tools import auto_review
from app_server.tools.base import ToolError, TurnContext
from app_server.tools.commands.rules import load_rules, save_rule, stays_in
from app_server.tools.commands.script import read_script
from app_server.tools.decision import (
    RUN,
    Action,
    CallTool,
    ChangeFiles,
    RunCommand,
    TypeInput,
    Verdict,
    decide,
)
from protocol.approvals import (
    AcceptWithAmendment,
    CommandDecision,
    CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse,
    Decision,
    ExecpolicyAmendment,
    FileChangeRequestApprovalParams,
    FileChangeRequestApprovalResponse,
    ReviewedAction,
    ReviewedCommand,
    ReviewedInput,
    ReviewedMcpCall,
    ReviewedPatch,
)
from protocol.editor import Proposal, Settlement
from protocol.items import CommandExecutionItem, FileChangeItem, McpToolCallItem, UpdateKind
from protocol.policy import ReadOnly, WorkspaceWrite


class DeclinedError(ToolError):
    """The user or the reviewer said no."""


@dataclass(frozen=True, slots=True)
class CommandRequest:
    script: str
    cwd: Path
    terminal: bool = False
    escalate: bool = False
    justification: str = ""
    prefix: tuple[str, ...] = ()  # The rule that the model would like to have saved.


class Memory:
    """What the user has accepted for as long as a thread is loaded."""

    def __init__(self, thread: ThreadScope) -> None:
        self.accepted: set[Hashable] = set()


async def check_command(turn: TurnContext, command: CommandRequest, access: Access) -> Verdict:
    server, missing = turn.thread.server, ""
    if access.confined:
        backend = await server.get(Backends).choose()
        missing = backend.problem if backend.name == "none" else ""
        if backend.diagnosis:
            turn.warn_once(backend.diagnosis)
    in_project = _runs_in_project(turn, command)
    rules = load_rules(server.home, turn.config, turn.settings.cwd, in_project=in_project)
    for fault in rules.faults:
        turn.warn_once(f"{fault}. Until it is fixed, every command needs approval.")
    ruling = rules.judge(read_script(command.script))
    verdict = _decide(turn, RunCommand(command.escalate, command.justification, ruling, missing))
    subject = (command.script, command.cwd, command.terminal, verdict.sandboxed)
    return _unless_accepted(turn, verdict, [subject])


async def approve_command(
    turn: TurnContext, verdict: Verdict, item: CommandExecutionItem, command: CommandRequest
) -> None:
    if not verdict.asks:
        return
    home, cwd = turn.thread.server.home, turn.settings.cwd

    async def ask() -> Decision:
        rules, script = load_rules(home, turn.config, cwd), read_script(command.script)
        prefix = None
        # A saved rule would not outweigh one that prompts, nor count outside the project.
        if rules.judge(script).decision != "prompt" and _runs_in_project(turn, command):
            prefix = rules.propose(script, command.prefix, outside=not verdict.sandboxed)
        request = _command_request(turn, item, verdict.reason, prefix)
        decision = (await turn.ask(request, CommandExecutionRequestApprovalResponse)).decision
        if not isinstance(decision, AcceptWithAmendment):
            return decision
        prefix = decision.accept_with_execpolicy_amendment.execpolicy_amendment
        try:
            save_rule(home, project_root(turn.config, cwd), prefix, sandboxed=verdict.sandboxed)
        except OSError as error:
            turn.warn(f"The rule could not be saved: {error}")
        return "accept"

    action = ReviewedCommand(
        command=item.command,
        cwd=item.cwd,
        source="shell" if item.source == "agent" else "unifiedExec",
    )
    try:
        await _settle(turn, verdict, _Question(item.id, action, "command rejected by user"), ask)
    except DeclinedError:
        item.status = "declined"
        raise


async def approve_input(
    turn: TurnContext, item: CommandExecutionItem, text: str, beyond_sandbox: bool
) -> None:
    """Typing into a shell is running a command, so it cannot be a way around the gate."""
    verdict = _unless_accepted(turn, _decide(turn, TypeInput(beyond_sandbox)), [item.process_id])
    action = ReviewedInput(
        approval_id=new_id(), cwd=item.cwd, process_id=item.process_id or "", stdin=text
    )

    async def ask() -> Decision:
        reason = f"Type {text!r} into this running command. {verdict.reason}".strip()
        request = _command_request(turn, item, reason, None)
        request.kind, request.approval_id = "writeStdin", action.approval_id
        decision = (await turn.ask(request, CommandExecutionRequestApprovalResponse)).decision
        return "accept" if isinstance(decision, AcceptWithAmendment) else decision

    question = _Question(item.id, action, "input rejected by user", f"Running: {item.command}")
    await _settle(turn, verdict, question, ask)


def check_patch(turn: TurnContext, paths: Iterable[Path]) -> Verdict:
    """`paths` are all that the patch reads or writes. A link counts as itself and as its target."""
    access = thread_access(turn.settings, turn.thread.server.home)
    named = [turn.settings.cwd / path for path in paths]
    real = [os.path.realpath(path) for path in named]
    # Deleting or moving a link changes the folder that it is in.
    places = [*real, *(os.path.realpath(path.parent) for path in named if os.path.islink(path))]
    hidden = [place for place in places if not access.can_read(Path(place))]
    unwritable = [place for place in dict.fromkeys(places) if not access.can_write(Path(place))]
    verdict = _decide(turn, ChangeFiles(hidden, unwritable))
    asked_about = real if turn.settings.approval_policy == "untrusted" else []
    return _unless_accepted(turn, verdict, map(Path, [*unwritable, *asked_about]))


async def approve_patch(
    turn: TurnContext, verdict: Verdict, item: FileChangeItem, proposal: Proposal | None = None
) -> Settlement | None:
    """The text that the user settled on, if they were shown `proposal` and changed it."""
    if not verdict.asks:
        return None
    settlement = None

    async def ask() -> Decision:
        nonlocal settlement
        request = FileChangeRequestApprovalParams(
            thread_id=turn.thread.id,
            turn_id=turn.id,
            item_id=item.id,
            started_at_ms=now_ms(),
            reason=verdict.reason or None,
            treadle=proposal,
        )
        reply = await turn.ask(request, FileChangeRequestApprovalResponse)
        settlement = reply.treadle if proposal else None
        return reply.decision

    files = [change.path for change in item.changes]
    kinds = (change.kind for change in item.changes)
    files += [kind.move_path for kind in kinds if isinstance(kind, UpdateKind) and kind.move_path]
    action = ReviewedPatch(cwd=str(turn.settings.cwd), files=files)
    diffs = "\n".join(f"{c.kind.type} {c.path}\n{c.diff}" for c in item.changes)
    try:
        await _settle(
            turn, verdict, _Question(item.id, action, "patch rejected by user", diffs), ask
        )
    except DeclinedError:
        item.status = "declined"
        raise
    return settlement


async def approve_mcp_call(
    turn: TurnContext,
    item: McpToolCallItem,
    mode: ApprovalMode,
    ask: Callable[[], Awaitable[Decision]],
) -> None:
    verdict = _decide(turn, CallTool(bool(item.read_only_hint), mode))
    verdict = _unless_accepted(turn, verdict, [(item.server, item.tool)])
    if verdict.asks:
        action = ReviewedMcpCall(server=item.server, tool_name=item.tool)
        arguments = item.model_dump_json(include={"arguments"})
        question = _Question(item.id, action, "user rejected MCP tool call", arguments)
        await _settle(turn, verdict, question, ask)


@dataclass(frozen=True, slots=True)
class _Question:
    item_id: str
    action: ReviewedAction
    if_declined: str
    detail: str = ""  # What a reviewer needs to see beyond the action.


async def _settle(
    turn: TurnContext, verdict: Verdict, question: _Question, ask: Callable[[], Awaitable[Decision]]
) -> None:
    if not verdict.asks:
        return
    if turn.settings.reviewer != "user":
        detail = "\n".join(filter(None, (verdict.reason, question.detail)))
        review = await auto_review.review(turn, question.item_id, question.action, detail)
        if review.status != "approved":
            raise DeclinedError(
                f"The automatic review did not approve this: {review.rationale} Do not seek the "
                "same result another way. Choose a safer step, or ask the user."
            )
        return
    try:
        decision = await ask()
    except AskError as error:
        raise ToolError(
            f"Nothing was done, since the request for approval failed: {error}"
        ) from None
    if decision == "acceptForSession":
        turn.thread.get(Memory).accepted.update(verdict.subjects)
    if decision == "cancel":
        turn.interrupt()
    if decision in ("decline", "cancel"):
        raise DeclinedError(question.if_declined)


def _runs_in_project(turn: TurnContext, command: CommandRequest) -> bool:
    project = project_root(turn.config, turn.settings.cwd)
    return stays_in(project, read_script(command.script), command.cwd)


def _decide(turn: TurnContext, action: Action) -> Verdict:
    confined = isinstance(turn.settings.sandbox, ReadOnly | WorkspaceWrite)
    verdict = decide(turn.settings.approval_policy, confined, action)
    if verdict.outcome == "refuse":
        raise ToolError(verdict.reason)
    return verdict


def _unless_accepted(turn: TurnContext, verdict: Verdict, subjects: Iterable[Hashable]) -> Verdict:
    if not verdict.asks:
        return verdict
    wanted = frozenset(subjects)
    if wanted and wanted <= turn.thread.get(Memory).accepted:
        return replace(RUN, sandboxed=verdict.sandboxed)
    return replace(verdict, subjects=wanted)


def _command_request(
    turn: TurnContext, item: CommandExecutionItem, reason: str, prefix: list[str] | None
) -> CommandExecutionRequestApprovalParams:
    decisions: list[CommandDecision] = ["accept", "acceptForSession", "decline", "cancel"]
    if prefix:
        amendment = ExecpolicyAmendment(execpolicy_amendment=prefix)
        decisions.insert(2, AcceptWithAmendment(accept_with_execpolicy_amendment=amendment))
    return CommandExecutionRequestApprovalParams(
        thread_id=turn.thread.id,
        turn_id=turn.id,
        item_id=item.id,
        started_at_ms=now_ms(),
        command=item.command,
        cwd=item.cwd,
        command_actions=item.command_actions,
        reason=reason or None,
        proposed_execpolicy_amendment=prefix,
        available_decisions=decisions,
    )
