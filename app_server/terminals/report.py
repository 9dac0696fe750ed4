"""What the model is told about a command: its state, its new output, and what to try next."""

import re

from app_server.excerpts import Save, excerpt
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
    r"|nodename nor servname|failed to connect"
    r"|\bE(AI_AGAIN|NOTFOUND|NETUNREACH|CONNREFUSED)\b",
    re.I,
)
_SEALED = r".*: (Read-only file system|Device or resource busy|Operation not permitted)"
CONFIG_DENIAL = re.compile(rf"could not (write|lock) config file {_SEALED}")
CHECKOUT_DENIAL = re.compile(
    rf"(unable to (unlink|create file)|cannot create directory at) {_SEALED}"
)
TERMINAL_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\r(?=\n)")

_LAST_RESORT = 'The last resort is `sandbox_permissions: "require_escalated"`.'
ASK_FOR_PATH = (
    "The sandbox may have blocked this. If the task needs it, repeat the command with `writable` "
    'naming the folder, or ".git", and a `justification`. ' + _LAST_RESORT
)
ASK_FOR_PORT = (
    "The sandbox may have blocked this: it has its own localhost, and reaches other hosts only by "
    "the proxy in $https_proxy, which Node's `fetch` uses only with NODE_USE_ENV_PROXY=1. For a "
    "service on the user's machine, repeat the command with `host_ports` and a `justification`. "
    + _LAST_RESORT
)
GIT_CONFIG = "Git's config is read-only in the sandbox, so that part was not done."
GIT_FILES = (
    "Git could not update files that are read-only in the sandbox, so they are out of date and may "
    "show as changed. Do not commit them: have them restored, or tell the user."
)
NO_ESCALATION = "The sandbox may have blocked this, and the approval policy allows no way past it."
LEFT_RUNNING = "It left a job running. To end that, run just `kill %{}`."
OUTLAWED = "It was ended, because the user narrowed what commands may do while it ran."
TIMED_OUT = "It timed out and was ended. Raise `timeout_ms`, or leave it running with `&`."


async def report(
    terminals: Terminals,
    terminal: Terminal,
    policy: ApprovalPolicy,
    limit: int,
    masks: Masks,
    save: Save | None,
) -> str:
    lingers = terminal.may_be_serving and terminal.finished.is_set() and await terminal.is_running()
    kept = terminal.read(masks)
    if terminal.interactive:  # Taking out the codes may join the two halves of a secret.
        kept = kept.map(lambda text: masks.apply(TERMINAL_CONTROL.sub("", text)))
    # Some model servers end a string at NUL.
    output = excerpt(kept, limit, save).replace("\0", "\u2400")
    terminals.ports.notice(output)
    notes = list(map(masks.apply, terminal.thread.take_notes()))
    if not terminal.finished.is_set():
        state = f"Process running with session ID {terminal.name}"
        return "\n".join([state, *notes, "Output:", output])
    terminals.dismiss(terminal)
    if terminal.item.exit_code is None:
        return "\n".join(
            [f"The command could not be started: {terminal.item.aggregated_output}", *notes]
        )
    lines = [f"Process exited with code {terminal.item.exit_code}", *notes]
    if (seconds := (terminal.item.duration_ms or 0) / 1000) >= 1:
        lines.insert(0, f"Wall time: {seconds:.1f} seconds")
    if terminal.outlawed:
        lines.append(OUTLAWED)
    elif terminal.timed_out:
        lines.append(TIMED_OUT)
    elif undone := _left_undone_by_git(terminal, output):
        lines += [*undone, *[_LAST_RESORT] * may_escalate(policy)]
    elif terminal.item.exit_code and not notes and (advice := _advice(terminal, output)):
        lines.append(advice if may_escalate(policy) else NO_ESCALATION)
    if lingers:
        lines.append(LEFT_RUNNING.format(terminal.name))
    return "\n".join([*lines, "Output:", output])


def _left_undone_by_git(terminal: Terminal, output: str) -> list[str]:
    """Git says so, and may still claim success. The git grant does not help with either."""
    config = terminal.access.confined and CONFIG_DENIAL.search(output)
    files = terminal.access.open_git and CHECKOUT_DENIAL.search(output)
    return [GIT_CONFIG] * bool(config) + [GIT_FILES] * bool(files)


def _advice(terminal: Terminal, output: str) -> str:
    """The kernel does not say that a sandbox was the cause, so this goes by the usual messages."""
    access = terminal.access
    if not access.confined:
        return ""
    if not access.network and NETWORK_DENIAL.search(output):
        return ASK_FOR_PORT
    names_hidden = any(mode == "hidden" and path in output for path, mode in access.rules.items())
    return ASK_FOR_PATH if names_hidden or FILE_DENIAL.search(output) else ""
