"""The effects of running a command, and of typing into one that is running."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from app_server.config.trust import project_root
from app_server.gate.decision import RUN, RunCommand, TypeInput, Verdict
from app_server.gate.effect import ApprovableEffect, Case
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.gate.rules import load_rules, save_rule, stays_in
from app_server.gate.script import read_script
from app_server.ids import new_id, now_ms
from app_server.sandbox.access import Access
from app_server.sandbox.backends import Sandbox
from app_server.thread_scope import TurnScope
from protocol.approvals import (
    AcceptWithAmendment,
    CommandDecision,
    CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse,
    Decision,
    ExecpolicyAmendment,
    ReviewedCommand,
    ReviewedInput,
)
from protocol.items import CommandExecutionItem


@dataclass(frozen=True)
class CommandEffect(ApprovableEffect):
    sandbox: Sandbox
    item: CommandExecutionItem
    script: str
    cwd: Path
    terminal: bool = False
    escalate: bool = False
    justification: str = ""
    prefix: tuple[str, ...] = ()  # The rule that the model would like to have saved.

    if_declined = "command rejected by user"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        missing = ""
        if policy.confined:
            backend = await self.sandbox.choose()
            missing = backend.problem if backend.name == "none" else ""
            if backend.diagnosis:
                turn.thread.warn_once(backend.diagnosis)
        in_project = self._runs_in_project(policy)
        rules = load_rules(policy.home, policy.config, policy.settings.cwd, in_project=in_project)
        for fault in rules.faults:
            turn.thread.warn_once(f"{fault}. Until it is fixed, every command needs approval.")
        ruling = rules.judge(read_script(self.script))
        sandboxed = policy.confined and not (self.escalate or missing)
        subject = (self.script, self.cwd, self.terminal, sandboxed)
        action = RunCommand(self.escalate, self.justification, ruling, missing)
        return policy.decide(action, [subject])

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Decision:
        config, cwd = policy.config, policy.settings.cwd
        rules, script = load_rules(policy.home, config, cwd), read_script(self.script)
        prefix = None
        # A saved rule would not outweigh one that prompts, nor count outside the project.
        if rules.judge(script).decision != "prompt" and self._runs_in_project(policy):
            prefix = rules.propose(script, self.prefix, outside=not verdict.sandboxed)
        request = _command_request(turn, self.item, verdict.reason, prefix)
        decision = (await turn.ask(request, CommandExecutionRequestApprovalResponse)).decision
        if not isinstance(decision, AcceptWithAmendment):
            return decision
        prefix = decision.accept_with_execpolicy_amendment.execpolicy_amendment
        try:
            save_rule(policy.home, project_root(config, cwd), prefix, sandboxed=verdict.sandboxed)
        except OSError as error:
            turn.thread.warn(f"The rule could not be saved: {error}")
        return "accept"

    def case(self, policy: Policy) -> Case:
        item = self.item
        action = ReviewedCommand(
            command=item.command,
            cwd=item.cwd,
            source="shell" if item.source == "agent" else "unifiedExec",
        )
        return Case(item.id, action)

    def mark_declined(self) -> None:
        self.item.status = "declined"

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        return recorder.watching(policy) if access.writable_roots else nullcontext()

    def _runs_in_project(self, policy: Policy) -> bool:
        project = project_root(policy.config, policy.settings.cwd)
        return stays_in(project, read_script(self.script), self.cwd)


@dataclass(frozen=True)
class InputEffect(ApprovableEffect):
    """Typing into a shell is running a command, so it cannot be a way around the gate.

    With no `text`, the model only waits for the command or stops it, which needs no approval.
    """

    item: CommandExecutionItem
    running_with: Access
    text: str
    approval_id: str = field(default_factory=new_id)

    if_declined = "input rejected by user"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        if not self.text:
            return RUN
        beyond_sandbox = self.running_with.exceeds(policy.access())
        return policy.decide(TypeInput(beyond_sandbox), [self.item.process_id])

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Decision:
        reason = f"Type {self.text!r} into this running command. {verdict.reason}".strip()
        request = _command_request(turn, self.item, reason, None)
        request.kind, request.approval_id = "writeStdin", self.approval_id
        decision = (await turn.ask(request, CommandExecutionRequestApprovalResponse)).decision
        return "accept" if isinstance(decision, AcceptWithAmendment) else decision

    def case(self, policy: Policy) -> Case:
        item = self.item
        action = ReviewedInput(
            approval_id=self.approval_id,
            cwd=item.cwd,
            process_id=item.process_id or "",
            stdin=self.text,
        )
        return Case(item.id, action, f"Running: {item.command}")

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        writes = self.running_with.writable_roots
        return recorder.watching(policy) if writes else nullcontext()


def _command_request(
    turn: TurnScope, item: CommandExecutionItem, reason: str, prefix: list[str] | None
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
