"""The one decision about a side effect: run it, ask, or refuse. It is a pure function.

The reason of a refusal is for the model, and that of a question is for the user.
"""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from app_server.config.mcp import ApprovalMode
from protocol.policy import ApprovalPolicy, GranularApproval

OUTSIDE = "It will run outside the sandbox, with full access."
HISTORY_KEPT = "Hooks and config stay read-only, and a copy of the history is kept first."

# The kinds of question, named as in a granular policy.
Topic = Literal["sandbox_approval", "rules", "mcp_elicitations"]


class Grant(NamedTuple):
    """Something that the user can accept for as long as a thread is loaded."""

    kind: Literal["command", "input", "file", "tool", "folder", "host", "hostPort", "port"]
    subject: str
    detail: Hashable = None  # What else must be the same.


class Ruling(NamedTuple):
    """What the user's rules say of a command."""

    decision: Literal["allow", "allow-git", "allow-sandboxed", "prompt", "forbidden"] | None = None
    reason: str = ""
    leaves: bool = False  # They were saved from leaving the sandbox, so it is known to need that.


class RunCommand(NamedTuple):
    escalate: bool = False
    justification: str = ""
    ruling: Ruling = Ruling()
    missing_sandbox: str = ""  # Why there is no back end, if there is none.
    git: Sequence[str] = ()  # The `.git`s that it wants to write.
    more: Sequence[str] = ()  # What else it wants while in the sandbox, as in "write /srv/data".


class Connect(NamedTuple):
    subject: str
    question: str
    listed: Literal["allow", "deny"] | None = None


class OpenPort(NamedTuple):
    port: int


class TypeInput(NamedTuple):
    beyond_sandbox: bool  # The terminal can do more than a new command could.


class ChangeFiles(NamedTuple):
    hidden: Sequence[str] = ()
    unwritable: Sequence[str] = ()


class CallTool(NamedTuple):
    read_only: bool
    mode: ApprovalMode = "auto"


Action = RunCommand | Connect | OpenPort | TypeInput | ChangeFiles | CallTool


class Verdict(NamedTuple):
    outcome: Literal["run", "ask", "refuse"]
    reason: str = ""
    sandboxed: bool = True
    # What an `acceptForSession` remembers. With all of it remembered, there is no question.
    subjects: frozenset[Grant] = frozenset()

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
        case Connect(subject, _, "deny"):
            return Verdict("refuse", f"The user's settings deny connections to {subject}.")
        case Connect(listed="allow"):
            return RUN
        case Connect(subject, question):
            return _ask(policy, "sandbox_approval", question, f"{subject} is not an allowed host.")
        case OpenPort(port):
            question = (
                f"It listens on port {port}, inside the sandbox. Open that to this machine, for "
                "your browser? A page from it can use the browser's network."
            )
            return _ask(
                policy, "sandbox_approval", question, f"Opening port {port} needs approval."
            )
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
    leaves = confined and (command.escalate or ruling.leaves or bool(command.missing_sandbox))
    sandboxed = confined and not leaves
    wants = [*(f"write git's own files in {x}" for x in command.git), *command.more] * sandboxed
    notes, need = [command.justification.strip(), ruling.reason], ""
    if leaves and command.missing_sandbox:
        notes += ["This machine has no sandbox.", OUTSIDE]
        need = f"No command can run without a sandbox: {command.missing_sandbox}."
    elif leaves:
        notes.append(OUTSIDE)
        need = "Running outside the sandbox needs approval."
    elif wants:
        notes.append(f"It stays in the sandbox, and may also {' and '.join(wants)}.")
        notes.append(HISTORY_KEPT * bool(command.git))
        need = f"To {' and '.join(wants)} needs approval."
    question = " ".join(filter(None, notes))
    allowed = ruling.decision == "allow" or (
        sandboxed
        and not command.more
        and ruling.decision in ("allow-git", *["allow-sandboxed"] * (not command.git))
    )
    if allowed:
        return Verdict("run", sandboxed=sandboxed)
    beyond = _ask(policy, "sandbox_approval", question, need, sandboxed)
    if need and not beyond.asks:
        return beyond
    if ruling.decision == "prompt":
        need = f"The user's rules require approval. {ruling.reason}"
        return _ask(policy, "rules", question, need, sandboxed)
    if need or policy == "untrusted":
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
