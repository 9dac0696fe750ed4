"""The effects of a running command's connecting to a host, and of opening its port to the user."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from app_server.config.permissions import host_keys
from app_server.config.trust import home_project
from app_server.gate.commands import command_request, plain_answer, with_choice
from app_server.gate.decision import Connect, Grant, OpenPort, Verdict
from app_server.gate.effect import Answer, ApprovableEffect, Case
from app_server.gate.policy import Policy
from app_server.gate.rule_files import load_rules, save_host_rule
from app_server.ids import new_id
from app_server.network.hosts import Listed, Target, listing, reach_of
from app_server.thread_scope import TurnScope
from protocol.approvals import (
    ApplyNetworkAmendment,
    CommandExecutionRequestApprovalResponse,
    GrantQuestion,
    NetworkAmendmentChoice,
    NetworkApprovalContext,
    NetworkPolicyAmendment,
    ReviewedConnection,
)
from protocol.items import CommandExecutionItem

if TYPE_CHECKING:
    from app_server.config.requirements import RequiredNetwork


@dataclass(frozen=True)
class HostEffect(ApprovableEffect):
    item: CommandExecutionItem
    target: Target

    @property
    def if_declined(self) -> str:
        return f"The user declined the connection to {self.target.subject}"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        target = self.target
        question = f"It wants to connect to {target.authority}, and can then send data there."
        if target.found_as:
            question += f" That is where {target.found_as} leads."
        if reach_of(target.host) != "public":
            question += " The address is on your own machine or network."
        action = Connect(target.subject, question, self._listing(policy))
        return policy.decide(action, [Grant("host", target.subject)])

    def _listing(self, policy: Policy) -> Listed:
        settings = policy.settings
        keys = host_keys(policy.config, settings.permission_profile)
        rules = load_rules(policy.home, policy.config, settings.cwd)
        words = {"allow": "allow", "deny": "deny", "forbidden": "deny"}
        saved = [(x.host, words[x.decision]) for x in rules.hosts if x.decision in words]
        listed = listing([*keys.domains, *saved], self.target)
        if listed is None and self.target.found_as and keys.names_may_be_private:
            listed = "allow"
        if listed != "deny" and policy.config.requirements:
            listed = self._as_required(listed, policy.config.requirements.network_proxy, policy)
        # A rule that cannot be read may have been meant to deny.
        return None if rules.faults and listed == "allow" else listed

    def _as_required(self, listed: Listed, required: "RequiredNetwork", policy: Policy) -> Listed:
        """An administrator's list opens a host only to a sandbox whose network is on."""
        target, is_on = self.target, getattr(policy.settings.sandbox, "network_access", False)
        if listing(((host, "allow") for host in required.review_domains), target):
            return None
        if listing(required.entries, target) == "allow":
            return "allow" if is_on else listed
        if target.found_as and required.allow_local_binding is not None:
            return listed if required.allow_local_binding else "deny"
        return "deny" if required.managed_allowed_domains_only else listed

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        target = self.target
        always = NetworkPolicyAmendment(host=target.subject, action="allow")
        choice = NetworkAmendmentChoice(network_policy_amendment=always)
        request = command_request(turn, self.item, verdict.reason)
        request.approval_id = new_id()
        request.network_approval_context = NetworkApprovalContext(
            host=target.subject, protocol=target.protocol
        )
        never = always.model_copy(update={"action": "deny"})
        request.proposed_network_policy_amendments = [always, never]
        request.available_decisions = with_choice(
            ApplyNetworkAmendment(apply_network_policy_amendment=choice)
        )
        reply = await turn.ask(request, CommandExecutionRequestApprovalResponse)
        if isinstance(reply.decision, ApplyNetworkAmendment):
            action = reply.decision.apply_network_policy_amendment.network_policy_amendment.action
            project = home_project(policy.config, policy.settings.cwd)
            try:
                save_host_rule(policy.home, project, target.subject, action)
            except OSError as error:
                turn.thread.warn(f"The rule could not be saved: {error}")
        return plain_answer(reply)

    def case(self, policy: Policy) -> Case:
        return _case(self.item, self.target)


@dataclass(frozen=True)
class PortEffect(ApprovableEffect):
    item: CommandExecutionItem
    port: int

    if_declined = "The user chose not to open it"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        return policy.decide(OpenPort(self.port), [Grant("port", str(self.port))])

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        request = command_request(turn, self.item, verdict.reason)
        request.approval_id, request.treadle = new_id(), GrantQuestion(port=self.port)
        request.available_decisions = ["accept", "decline", "cancel"]
        return plain_answer(await turn.ask(request, CommandExecutionRequestApprovalResponse))

    def case(self, policy: Policy) -> Case:
        return _case(self.item, Target("localhost", self.port, "http"))


def _case(item: CommandExecutionItem, target: Target) -> Case:
    action = ReviewedConnection(
        host=target.host, port=target.port, protocol=target.protocol, target=target.authority
    )
    return Case(item.id, action, f"Running: {item.command}")
