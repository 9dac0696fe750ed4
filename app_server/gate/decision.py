"""The one decision about a side effect: run it, ask, or refuse. It is a pure function.

The reason of a refusal is for the model, and that of a question is for the user.
"""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from app_server.config.mcp import ApprovalMode
from protocol.policy import ApprovalPolicy, GranularApproval

OUTSIDE = "It will run outside the sandbox, with full access."

# The kinds of question, named as in a granular policy.
Topic = Literal["sandbox_approval", "rules", "mcp_elicitations"]


class Ruling(NamedTuple):
    """What the user's rules say of a command."""

    decision: Literal["allow", "allow-sandboxed", "prompt", "forbidden"] | None = None
    reason: str = ""


class RunCommand(NamedTuple):
    escalate: bool = False
    justification: str = ""
    ruling: Ruling = Ruling()
    missing_sandbox: str = ""  # Why there is no back end, if there is none.


class TypeInput(NamedTuple):
    beyond_sandbox: bool  # The terminal can do more than a new command could.


class ChangeFiles(NamedTuple):
    hidden: Sequence[str] = ()
    unwritable: Sequence[str] = ()


class CallTool(NamedTuple):
    read_only: bool
    mode: ApprovalMode = "auto"


Action = RunCommand | TypeInput | ChangeFiles | CallTool


class Verdict(NamedTuple):
    outcome: Literal["run", "ask", "refuse"]
    reason: str = ""
    sandboxed: bool = True
    # What an `acceptForSession` remembers. With all of it remembered, there is no question.
    subjects: frozenset[Hashable] = frozenset()

    @property
    def asks(self) -> bool:
        return self.outcome == "ask"


RUN = Verdict("run")


def decide(policy: ApprovalPolicy, confined: bool, action: Action) -> Verdict:
    """`confined` is whether the sandbox policy sets any limit."""
    routine = Verdict("ask") if policy == "untrusted" else RUN
    match action:
        case RunCommand():
            return _decide_command(policy, confined, action)
        case TypeInput(beyond_sandbox=True):
            question = "The command is running outside the present sandbox."
            return _ask(policy, "sandbox_approval", question, question)
        case ChangeFiles(hidden=[path, *_]):
            return Verdict(
                "refuse", f"{path} is private to the user, and cannot be read or changed."
            )
        case ChangeFiles(unwritable=[path, *more]):
            others = f" and {len(more)} more" if more else ""
            fact = f"The sandbox does not allow writing to {path}{others}."
            return _ask(policy, "sandbox_approval", fact, fact)
        case CallTool(read_only, mode):
            waived = mode == "approve" or (read_only and mode != "prompt")
            if waived or (policy == "never" and not confined and mode != "prompt"):
                return RUN
            return _ask(policy, "mcp_elicitations", "", "This MCP tool needs approval.")
    return routine


def _decide_command(policy: ApprovalPolicy, confined: bool, command: RunCommand) -> Verdict:
    ruling = command.ruling
    if ruling.decision == "forbidden":
        return Verdict("refuse", f"The user's rules forbid this command. {ruling.reason}")
    leaves = confined and (command.escalate or bool(command.missing_sandbox))
    sandboxed = confined and not leaves
    notes = [command.justification.strip(), ruling.reason]
    if leaves:
        if command.missing_sandbox:
            notes.append("This machine has no sandbox.")
            need = f"No command can run without a sandbox: {command.missing_sandbox}."
        else:
            need = "Running outside the sandbox needs approval."
        if not (permitted := _ask(policy, "sandbox_approval", "", need)).asks:
            return permitted
        notes.append(OUTSIDE)
    question = " ".join(filter(None, notes))
    if ruling.decision == "prompt":
        need = f"The user's rules require approval. {ruling.reason}"
        return _ask(policy, "rules", question, need, sandboxed)
    allowed = ruling.decision == "allow" or (ruling.decision == "allow-sandboxed" and sandboxed)
    if not allowed and (leaves or policy == "untrusted"):
        return Verdict("ask", question, sandboxed)
    return Verdict("run", sandboxed=sandboxed)


def _ask(
    policy: ApprovalPolicy, topic: Topic, question: str, need: str, sandboxed: bool = True
) -> Verdict:
    granular = policy.granular if isinstance(policy, GranularApproval) else None
    if policy == "never" or (granular and not getattr(granular, topic)):
        advice = "The approval policy does not allow asking: do without it, or tell the user."
        return Verdict("refuse", f"{need} {advice}")
    return Verdict("ask", question, sandboxed)
