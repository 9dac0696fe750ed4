"""The effects of running a command, and of typing into one that is running."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from app_server.config.trust import home_project, project_root
from app_server.gate.decision import RUN, Grant, Ruling, RunCommand, TypeInput, Verdict
from app_server.gate.effect import Answer, ApprovableEffect, Case
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.gate.rule_files import load_rules, save_rule
from app_server.gate.rules import Reach, stays_in
from app_server.gate.script import read_script
from app_server.gate.wishes import Wishes, may_write_git, repositories_written, unmet_wishes
from app_server.guard.guards import Guards
from app_server.ids import new_id, now_ms
from app_server.sandbox.access import Access
from app_server.sandbox.backends import Sandbox
from app_server.thread_scope import TurnScope
from protocol.approvals import (
    AcceptWithAmendment,
    AdditionalPermissions,
    ApplyNetworkAmendment,
    CommandDecision,
    CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse,
    ExecpolicyAmendment,
    FileSystemPermissions,
    GrantQuestion,
    ReviewedCommand,
    ReviewedInput,
)
from protocol.items import CommandExecutionItem
from protocol.policy import ReadOnly


@dataclass
class CommandEffect(ApprovableEffect):
    sandbox: Sandbox
    guards: Guards
    item: CommandExecutionItem
    script: str
    cwd: Path
    terminal: bool = False
    escalate: bool = False
    writable: Sequence[str] = ()
    host_ports: Sequence[int] = ()
    justification: str = ""
    prefix: Sequence[str] = ()  # The rule that the model would like to have saved.
    _wishes: Wishes = field(default_factory=Wishes)  # As of the last weighing.

    family = "shell"
    if_declined = "command rejected by user"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        in_project, script = self._runs_in_project(policy), read_script(self.script)
        rules = load_rules(policy.home, policy.config, policy.settings.cwd, in_project=in_project)
        for fault in rules.faults:
            turn.thread.warn_once(f"{fault}. Until it is fixed, every command needs approval.")
        ruling = rules.judge(script)
        if policy.only_looks and ruling.decision in ("allow", "allow-git"):
            ruling = Ruling("allow-sandboxed")
        elif isinstance(policy.settings.sandbox, ReadOnly) or policy.must_stay_confined:
            ruling = ruling._replace(leaves=False)
        action = RunCommand(self.escalate, self.justification, ruling)
        required = policy.config.requirements
        if self.host_ports and required and required.network_proxy.restricts:
            return Verdict("refuse", "This machine's administrator keeps its ports closed.")
        self._wishes = Wishes()
        if policy.confined:
            action = await self._within_sandbox(turn, policy, action)
        verdict = policy.decide(action)
        reach = self._reach(verdict)
        this = Grant("command", self.script, (reach, self.cwd, self.terminal, self._wishes.git))
        # A folder or a port is granted to the thread, and then the command needs no question.
        by_itself = policy.decide(action._replace(more=())).asks
        return policy.decide(action, [*[this] * by_itself, *self._wishes.grants])

    async def _within_sandbox(
        self, turn: TurnScope, policy: Policy, action: RunCommand
    ) -> RunCommand:
        backend, weaker = await self.sandbox.choose(), policy.config.sandbox_fallback == "weaker"
        if diagnosis := backend.diagnosis(weaker=weaker):
            turn.thread.warn_once(diagnosis)
        if backend.name == "none":
            return action._replace(missing_sandbox=backend.problem)
        if action.escalate or action.ruling.leaves:
            return action
        if not (self.writable or self.host_ports or may_write_git(self.script)):
            return action
        access = await self.guards.protect(policy.access())
        wishes = unmet_wishes(access, self.cwd, self.writable, self.host_ports)
        if backend.name == "landlock":
            # It has no loopback, and writes only in the weaker mode, where `.git` is open anyway.
            if self.host_ports or (self.writable and not weaker):
                return action._replace(escalate=True)
            wishes = wishes._replace(git=())
        elif not wishes.git:
            entries = repositories_written(access, read_script(self.script), self.cwd)
            # Where nobody can be asked, the rest of the script should still run.
            if entries and policy.decide(action._replace(git=entries)).outcome != "refuse":
                wishes = wishes._replace(git=entries)
        self._wishes = wishes
        if action.ruling.decision == "allow-git" and not self._writes_only_projects_git(policy):
            action = action._replace(ruling=Ruling("allow-sandboxed"))
        return action._replace(git=wishes.git_folders, more=wishes.phrases)

    def access(self, policy: Policy) -> Access:
        return policy.access(self._wishes.grants).opening_git(self._wishes.git)

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        config, cwd, reach = policy.config, policy.settings.cwd, self._reach(verdict)
        rules, script = load_rules(policy.home, config, cwd), read_script(self.script)
        request = command_request(turn, self.item, verdict.reason)
        # A saved rule would not outweigh one that prompts, count outside the project, or grant.
        fit = rules.judge(script).decision != "prompt" and self._runs_in_project(policy)
        if (
            fit
            and self._writes_only_projects_git(policy)
            and not self._wishes.grants
            and (prefix := rules.propose(script, self.prefix, reach))
        ):
            amendment = ExecpolicyAmendment(execpolicy_amendment=prefix)
            request.proposed_execpolicy_amendment = prefix
            request.available_decisions = with_choice(
                AcceptWithAmendment(accept_with_execpolicy_amendment=amendment)
            )
        if paths := self._wishes.paths:
            writes = FileSystemPermissions(write=paths)
            request.additional_permissions = AdditionalPermissions(file_system=writes)
        request.treadle = self._question(policy, verdict)
        reply = await turn.ask(request, CommandExecutionRequestApprovalResponse)
        if not isinstance(reply.decision, AcceptWithAmendment):
            return plain_answer(reply)
        prefix = reply.decision.accept_with_execpolicy_amendment.execpolicy_amendment
        try:
            save_rule(policy.home, home_project(config, cwd), prefix, reach)
        except OSError as error:
            turn.thread.warn(f"The rule could not be saved: {error}")
        return Answer("accept")

    def _question(self, policy: Policy, verdict: Verdict) -> GrantQuestion | None:
        if not verdict.sandboxed:
            return GrantQuestion(outside=True) if policy.confined else None
        git, grants = self._wishes.git_folders, self._wishes.grants
        if not (git or grants):
            return None
        return GrantQuestion(
            git=git or None,
            folders=[x.subject for x in grants if x.kind == "folder"] or None,
            host_ports=[int(x.subject) for x in grants if x.kind == "hostPort"] or None,
        )

    def _reach(self, verdict: Verdict) -> Reach:
        return "outside" if not verdict.sandboxed else "git" if self._wishes.git else "sandbox"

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
        return recorder.preparing(policy) if access.writable_roots else nullcontext()

    def _writes_only_projects_git(self, policy: Policy) -> bool:
        return self._wishes.git_belongs_to(project_root(policy.config, policy.settings.cwd))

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

    family = "shell"
    if_declined = "input rejected by user"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        if not self.text:
            return RUN
        beyond_sandbox = self.running_with.exceeds(policy.access())
        return policy.decide(
            TypeInput(beyond_sandbox), [Grant("input", self.item.command, self.item.process_id)]
        )

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        reason = f"Type {self.text!r} into this running command. {verdict.reason}".strip()
        request = command_request(turn, self.item, reason)
        request.kind, request.approval_id = "writeStdin", self.approval_id
        return plain_answer(await turn.ask(request, CommandExecutionRequestApprovalResponse))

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
        return recorder.preparing(policy) if writes else nullcontext()


def command_request(
    turn: TurnScope, item: CommandExecutionItem, reason: str
) -> CommandExecutionRequestApprovalParams:
    return CommandExecutionRequestApprovalParams(
        thread_id=turn.thread.id,
        turn_id=turn.id,
        item_id=item.id,
        started_at_ms=now_ms(),
        command=item.command,
        cwd=item.cwd,
        command_actions=item.command_actions,
        reason=reason or None,
        available_decisions=with_choice(),
    )


def with_choice(*lasting: CommandDecision) -> list[CommandDecision]:
    return ["accept", "acceptForSession", *lasting, "decline", "cancel"]


def plain_answer(reply: CommandExecutionRequestApprovalResponse) -> Answer:
    """For a question that had no rule to save of the kind that the reply names."""
    match reply.decision:
        case AcceptWithAmendment():
            return Answer("accept")
        case ApplyNetworkAmendment(apply_network_policy_amendment=choice):
            allows = choice.network_policy_amendment.action == "allow"
            return Answer("accept" if allows else "decline", reply.treadle)
        case decision:
            return Answer(decision, reply.treadle)
