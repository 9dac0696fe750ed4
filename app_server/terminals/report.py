"""What the model is told about a command: its state, its new output, and what to try next."""

import re

from app_server.sandbox.permissions import may_escalate
from app_server.secrets.masks import Masks
from app_server.terminals.terminal import Terminal
from app_server.terminals.terminals import Terminals
from protocol.policy import ApprovalPolicy

FILE_DENIAL = re.compile(
    r"read-only file system|permission denied|operation not permitted|\bE(ROFS|ACCES|PERM)\b", re.I
)
NETWORK_DENIAL = re.compile(
    r"network is unreachable|could(n't| not) (resolve|connect)|failure in name resolution"
    r"|temporary failure resolving|name or service not known|connection refused|dns error"
    r"|\bE(AI_AGAIN|NOTFOUND|NETUNREACH|CONNREFUSED)\b",
    re.I,
)
MAY_LEAVE_JOBS = re.compile(r"(?<![&>|])&(?![&>])|>\(|setsid|daemon|detach|\bstart\b")
TERMINAL_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\r(?=\n)")

ESCALATE = (
    "The sandbox may have blocked this. If the task needs it, repeat the command with "
    '`sandbox_permissions: "require_escalated"` and a `justification`.'
)
NO_ESCALATION = "The sandbox may have blocked this, and the approval policy allows no way past it."
LEFT_RUNNING = "It left a job running. To end that, run just `kill %{}`."
OUTLAWED = "It was ended, because the user narrowed what commands may do while it ran."
TIMED_OUT = "It timed out and was ended. Raise `timeout_ms`, or leave it running with `&`."


async def report(
    terminals: Terminals, terminal: Terminal, policy: ApprovalPolicy, limit: int, masks: Masks
) -> str:
    # Any sandbox takes a moment to vanish, so only a likely command is worth waiting to see.
    lingers = MAY_LEAVE_JOBS.search(terminal.item.command) and await terminal.is_running()
    # Some model servers end a string at NUL.
    output = terminal.read(limit, masks).replace("\0", "\u2400")
    if terminal.interactive:
        output = TERMINAL_CONTROL.sub("", output)
    if not terminal.finished.is_set():
        return f"Process running with session ID {terminal.name}\nOutput:\n{output}"
    terminals.dismiss(terminal)
    if terminal.item.exit_code is None:
        return f"The command could not be started: {terminal.item.aggregated_output}"
    lines = [f"Process exited with code {terminal.item.exit_code}"]
    if (seconds := (terminal.item.duration_ms or 0) / 1000) >= 1:
        lines.insert(0, f"Wall time: {seconds:.1f} seconds")
    if terminal.outlawed:
        lines.append(OUTLAWED)
    elif terminal.timed_out:
        lines.append(TIMED_OUT)
    elif terminal.item.exit_code and _looks_denied(terminal, output):
        lines.append(ESCALATE if may_escalate(policy) else NO_ESCALATION)
    if lingers:
        lines.append(LEFT_RUNNING.format(terminal.name))
    return "\n".join([*lines, "Output:", output])


def _looks_denied(terminal: Terminal, output: str) -> bool:
    """The kernel does not say that a sandbox was the cause, so this goes by the usual messages."""
    access = terminal.access
    return access.confined and bool(
        FILE_DENIAL.search(output)
        or (not access.network and NETWORK_DENIAL.search(output))
        or any(mode == "hidden" and path in output for path, mode in access.rules.items())
    )
