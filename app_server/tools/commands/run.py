"""Carries out the command tools: from a call, through the gate, to a terminal and its report."""

import math
import os
import re
import shlex
import shutil
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext
from pathlib import Path

import anyio
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

from app_server.ids import new_id
from app_server.model.items import Call
from app_server.processes.child import Launch, TerminalSize
from app_server.processes.environment import shell_argv, user_shell
from app_server.sandbox.access import UNCONFINED, Access, thread_access
from app_server.sandbox.backends import Backends
from app_server.sandbox.environment import command_environment
from app_server.tools import gate
from app_server.tools.apply_patch import run_patch
from app_server.tools.base import ToolError, TurnContext, parse_arguments
from app_server.tools.commands.actions import describe_actions, only_reads
from app_server.tools.commands.heredoc import NAMES, Patch, find_patch
from app_server.tools.commands.report import report
from app_server.tools.commands.script import read_script
from app_server.tools.commands.terminals import Terminal, Terminals
from app_server.tools.recording import recording
from app_server.tools.shell import INPUT_MS, POLL_MS, TIMEOUT_MS, YIELD_MS
from protocol.items import CommandExecutionItem, CommandSource

USER_OUTPUT_BYTES = 16_000
LONGEST_COMMAND = 131_071  # Linux takes no longer argument.
LONGEST_WAIT_MS = 600_000
CTRL_C = "\x03"
SHELL_CALL = re.compile(r"(?:/usr)?(?:/bin/)?(bash|zsh|sh) (?:-l?c|-l -c)")
# Each sandbox sees only its own processes, so a real `kill` could not find an earlier command's.
KILL_JOB = re.compile(r"kill (?:-\w+ )?%(\d{5})")
# Nobody is there to page, edit or type a password.
UNATTENDED = {
    "GH_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "TERM": "dumb",
}


class CommandArguments(BaseModel):
    """Either tool takes the other's arguments too, since models mix them up."""

    model_config = ConfigDict(defer_build=True)

    command: str | list[str] = Field(validation_alias=AliasChoices("command", "cmd"))
    workdir: str | None = None
    tty: bool | None = None
    timeout_ms: NonNegativeFloat | None = None
    yield_time_ms: NonNegativeFloat | None = None
    max_output_tokens: PositiveInt | None = None
    sandbox_permissions: str | None = None
    justification: str | None = None
    prefix_rule: list[str] | None = None

    @property
    def escalate(self) -> bool:
        return self.sandbox_permissions == "require_escalated"

    def shell_and_script(self) -> tuple[str, str]:
        """An argv becomes a script too, so that rules, approvals and errors have one form."""
        match self.command:
            case str(script) | [str(script)]:
                return user_shell(), script
            case [*start, script] if named := SHELL_CALL.fullmatch(" ".join(start)):
                return shutil.which(named[1], path="/bin:/usr/bin") or user_shell(), script
        return user_shell(), shlex.join(self.command)


class InputArguments(BaseModel):
    model_config = ConfigDict(defer_build=True)

    session_id: int
    chars: str | None = None
    yield_time_ms: NonNegativeFloat | None = None
    max_output_tokens: PositiveInt | None = None


async def prepare(turn: TurnContext) -> None:
    server = turn.thread.server
    if _access(turn).confined:
        await server.get(Backends).choose()
    await command_environment(server, turn.config)
    read_script("true")


async def run_user_command(turn: TurnContext, script: str, timeout: float) -> None:
    """The user's own command. It needs no approval and gets no sandbox, and the model is told."""
    cwd = turn.settings.cwd
    launch = await _launch(turn, shell_argv(user_shell(), script), cwd, terminal=False)
    terminal = Terminal(turn, _item(turn, new_id(), launch, "userShell"), launch, UNCONFINED)
    with ExitStack() as open_item:
        open_item.enter_context(turn.item(terminal.item))
        turn.thread.get(Terminals).start(terminal, open_item.pop_all(), timeout)
    try:
        await terminal.wait(math.inf)
    finally:
        with anyio.CancelScope(shield=True):
            result = await report(turn, terminal, USER_OUTPUT_BYTES)
        turn.thread.tell(f"<user_shell_command>\n$ {script}\n{result}\n</user_shell_command>")


async def run_command(turn: TurnContext, call: Call, *, session: bool) -> str:
    arguments = parse_arguments(call, CommandArguments)
    shell, script = arguments.shell_and_script()
    if not script.strip():
        raise ToolError("The command is empty.")
    if job := KILL_JOB.fullmatch(script.strip()):
        await _session(turn, job[1]).stop()
        return f"Session {job[1]} has ended."
    cwd = _folder(turn, arguments.workdir)
    if patch := _patch_in(arguments, script):
        return await run_patch(turn, call.call_id, patch.text, cwd / patch.folder)

    if len(script.encode()) > LONGEST_COMMAND:
        raise ToolError("The command is too long to run. Write large files with apply_patch.")
    request = gate.CommandRequest(
        script,
        cwd,
        terminal=bool(arguments.tty),
        escalate=arguments.escalate,
        justification=arguments.justification or "",
        prefix=tuple(arguments.prefix_rule or ()),
    )
    timeout = (arguments.timeout_ms or (math.inf if session else TIMEOUT_MS)) / 1000
    patience = _seconds(arguments.yield_time_ms, YIELD_MS) if session else math.inf
    access = _access(turn)
    verdict = await gate.check_command(turn, request, access)
    launch = await _launch(turn, shell_argv(shell, script), cwd, request.terminal)
    item = _item(turn, call.call_id, launch, "unifiedExecStartup" if session else "agent")
    with ExitStack() as open_item:
        open_item.enter_context(turn.item(item))
        await gate.approve_command(turn, verdict, item, request)
        if not verdict.sandboxed:
            access = UNCONFINED
        elif verdict.asks:
            access = _access(turn)  # The user may have run `git init` while deciding.
        async with _recording(turn, access):
            terminal = Terminal(turn, item, launch, access)
            turn.thread.get(Terminals).start(terminal, open_item.pop_all(), timeout)
            await terminal.wait(patience)
    if not terminal.gone.is_set():
        turn.spawn(_stop_on_interrupt, turn, terminal)
    return await report(turn, terminal, _limit(turn, arguments.max_output_tokens))


async def write_stdin(turn: TurnContext, call: Call) -> str:
    arguments = parse_arguments(call, InputArguments)
    text, terminal = arguments.chars or "", _session(turn, str(arguments.session_id))
    typing = bool(text) and not terminal.finished.is_set()
    if typing and text != CTRL_C:
        if not terminal.interactive:
            raise ToolError("Its stdin is closed. To type into a command, run it with `tty: true`.")
        await gate.approve_input(turn, terminal.item, text, terminal.access.exceeds(_access(turn)))
    terminal.announce_input(text)
    patience = _seconds(arguments.yield_time_ms, INPUT_MS if text else POLL_MS)
    async with _recording(turn, terminal.access):
        if text == CTRL_C and not (typing and terminal.interactive):
            await terminal.stop()
        await terminal.wait(patience, text.encode(errors="replace") if typing else b"")
    return await report(turn, terminal, _limit(turn, arguments.max_output_tokens))


def may_run_beside_others(turn: TurnContext, call: Call) -> bool:
    """Only what reads, and asks nothing: a later call may depend on anything else."""
    try:
        arguments = parse_arguments(call, CommandArguments)
    except ToolError:
        return False
    asks = arguments.escalate or turn.settings.approval_policy == "untrusted"
    return not asks and only_reads(arguments.shell_and_script()[1])


async def _stop_on_interrupt(turn: TurnContext, terminal: Terminal) -> None:
    """What a turn leaves running outlives it, unless the user has stopped that turn."""
    try:
        await terminal.gone.wait()
    finally:
        if turn.interrupted:
            await terminal.stop()


def _patch_in(arguments: CommandArguments, script: str) -> Patch | None:
    match arguments.command:
        case [name, text] if name in NAMES:
            return Patch(text)
    return find_patch(script)


def _folder(turn: TurnContext, workdir: str | None) -> Path:
    if "\0" in (workdir or ""):
        raise ToolError("`workdir` cannot hold a NUL character.")
    folder = os.path.normpath(turn.settings.cwd / os.path.expanduser(workdir or "."))
    if not os.path.isdir(folder):
        raise ToolError(f"{folder} is not a folder. Without `workdir`, it is {turn.settings.cwd}.")
    return Path(folder)


async def _launch(turn: TurnContext, argv: list[str], cwd: Path, terminal: bool) -> Launch:
    env = await command_environment(turn.thread.server, turn.config, UNATTENDED)
    size = TerminalSize() if terminal else None
    return Launch(argv, cwd, env, stdin="closed", stderr="stdout", terminal=size)


def _item(
    turn: TurnContext, item_id: str, launch: Launch, source: CommandSource
) -> CommandExecutionItem:
    shell, *_, script = launch.argv
    return CommandExecutionItem(
        id=item_id,
        command=shlex.join([shell, "-c", script]),  # The form that clients know how to unwrap.
        cwd=str(launch.cwd),
        process_id=turn.thread.get(Terminals).new_id(),
        source=source,
        command_actions=describe_actions(script, launch.cwd),
    )


def _session(turn: TurnContext, name: str) -> Terminal:
    if terminal := turn.thread.get(Terminals).find(name):
        return terminal
    raise ToolError(f"There is no session {name}. Its command has ended, or never began.")


def _access(turn: TurnContext) -> Access:
    return thread_access(turn.settings, turn.thread.server.home)


def _recording(turn: TurnContext, access: Access) -> AbstractAsyncContextManager[object]:
    return recording(turn) if access.writable_roots else nullcontext()


def _seconds(milliseconds: float | None, default: int) -> float:
    return min(default if milliseconds is None else milliseconds, LONGEST_WAIT_MS) / 1000


def _limit(turn: TurnContext, tokens: int | None) -> int:
    most = turn.endpoint.dialect.output_limit
    return min(tokens * 4, most) if tokens else most
