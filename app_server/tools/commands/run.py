"""Carries out the shell tools: from a call, through the gate, to a terminal and its report."""

import math
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from app_server.errors import ToolError
from app_server.gate.commands import CommandEffect, InputEffect
from app_server.gate.recorder import CommandRecording
from app_server.gate.script import read_script
from app_server.sandbox.environment import command_environment
from app_server.terminals.actions import only_reads
from app_server.terminals.report import report
from app_server.terminals.terminal import Terminal
from app_server.thread_scope import TurnScope
from app_server.tools.base import ToolContext, ToolResult, text_result
from app_server.tools.command_view import command_view
from app_server.tools.commands.arguments import (
    BACKGROUND_MS,
    INPUT_MS,
    POLL_MS,
    TIMEOUT_MS,
    YIELD_MS,
    CommandArguments,
    InputArguments,
)
from app_server.tools.commands.heredoc import NAMES, Patch, find_patch
from app_server.tools.masking import current_masks, refuse_masks

LONGEST_COMMAND = 131_071  # Linux takes no longer argument.
LONGEST_WAIT_MS = 600_000
CTRL_C = "\x03"
# Each sandbox sees only its own processes, so a real `kill` could not find an earlier command's.
KILL_JOB = re.compile(r"kill (?:-\w+ )?%(\d{5})")


async def prepare(context: ToolContext) -> None:
    server = context.turn.thread.server
    if context.gate.policy().confined:
        await server.sandbox.choose()
        with suppress(ToolError):  # The first command will say so.
            await server.guards.protect(context.gate.policy().access())
    await command_environment(server.login_environment, context.config)
    read_script("true")


async def run_command(
    context: ToolContext, call_id: str, arguments: CommandArguments
) -> ToolResult:
    script = arguments.shell_and_script()[1]
    if not script.strip():
        raise ToolError("The command is empty.")
    if job := KILL_JOB.fullmatch(script.strip()):
        await _session(context, job[1]).stop()
        return text_result(f"Session {job[1]} has ended.")
    cwd = await _folder(context, arguments.workdir)
    if patch := patch_in(arguments, script):
        from app_server.tools.patching.run import PatchRun

        return await PatchRun(context, call_id).run(patch.text, cwd / patch.folder)
    refuse_masks(context, script)
    if len(script.encode()) > LONGEST_COMMAND:
        raise ToolError("The command is too long to run. Write large files with your editing tool.")
    terminal = await _run_in_terminal(context, call_id, arguments, cwd)
    if not terminal.gone.is_set():
        context.turn.spawn(_stop_on_interrupt, context.turn, terminal)
    result = await _result(context, terminal, arguments.max_output_tokens)
    return result._replace(changed_nothing=only_reads(script))


async def write_stdin(context: ToolContext, arguments: InputArguments) -> ToolResult:
    text, terminal = arguments.chars or "", _session(context, str(arguments.session_id))
    refuse_masks(context, text)
    to_approve = "" if text == CTRL_C or terminal.finished.is_set() else text
    if to_approve and not terminal.interactive:
        raise ToolError("Its stdin is closed. To type into a command, run it with `tty: true`.")
    patience = _seconds(arguments.yield_time_ms, INPUT_MS if text else POLL_MS)
    async with context.gate.admit(
        InputEffect(terminal.item, terminal.access, to_approve)
    ) as permit:
        if terminal.recording:
            await terminal.recording.pass_to(context.turn.recorder, permit.policy, text)
        typing = bool(text) and not terminal.finished.is_set()
        terminal.announce_input(text)
        if text == CTRL_C and not (typing and terminal.interactive):
            await terminal.stop()
        await terminal.wait(patience, text.encode(errors="replace") if typing else b"")
    return await _result(context, terminal, arguments.max_output_tokens)


def may_run_beside_others(context: ToolContext, arguments: CommandArguments) -> bool:
    """Only what reads, and asks nothing: a later call may depend on anything else."""
    wants_more = arguments.escalate or arguments.writable or arguments.host_ports
    asks = wants_more or context.gate.policy().settings.approval_policy == "untrusted"
    return not asks and only_reads(arguments.shell_and_script()[1])


async def _run_in_terminal(
    context: ToolContext, call_id: str, arguments: CommandArguments, cwd: Path
) -> Terminal:
    """Returns when the command exits, or when it is time to hand the model its session."""
    turn, terminals = context.turn, context.turn.thread.terminals
    session, tty = arguments.wants_session, bool(arguments.tty)
    timeout = arguments.timeout_seconds or (math.inf if session else TIMEOUT_MS / 1000)
    patience = _seconds(
        arguments.yield_time_ms, BACKGROUND_MS if arguments.background else YIELD_MS
    )
    shell, script = arguments.shell_and_script()
    launch = await terminals.launch(context.config, shell, script, cwd, tty)
    item = terminals.item(call_id, launch, "unifiedExecStartup" if session else "agent")
    effect = CommandEffect(
        turn.thread.server.sandbox,
        turn.thread.server.guards,
        item,
        script,
        cwd,
        terminal=tty,
        escalate=arguments.escalate,
        writable=arguments.writable or (),
        host_ports=arguments.host_ports or (),
        justification=arguments.justification or "",
        prefix=tuple(arguments.prefix_rule or ()),
    )
    with ExitStack() as open_item:
        admission = context.gate.admit(effect, lambda: open_item.enter_context(turn.item(item)))
        async with admission as permit:
            recording = CommandRecording(turn.recorder, permit.policy, script, permit.access)
            terminal = Terminal(
                turn, item, launch, permit.access, approved=permit.approved, recording=recording
            )
            terminals.start(terminal, context.gate, open_item.pop_all(), timeout)
            await terminal.wait(patience if session else math.inf)
            terminals.jobs.follow(terminal)
    return terminal


async def _result(context: ToolContext, terminal: Terminal, tokens: int | None) -> ToolResult:
    await context.turn.thread.terminals.hosts.answered()
    most = context.dialect.output_limit
    policy = context.gate.policy().settings.approval_policy
    limit = min(tokens * 4, most) if tokens else most
    masks = await current_masks(context)
    thread = context.turn.thread
    text = await report(thread.terminals, terminal, policy, limit, masks, thread.save_output)
    return text_result(text, failed=terminal.failed)


async def _stop_on_interrupt(turn: TurnScope, terminal: Terminal) -> None:
    """What a turn leaves running outlives it, unless the user has stopped that turn."""
    try:
        await terminal.gone.wait()
    finally:
        if turn.interrupted:
            await terminal.stop()


def patch_in(arguments: CommandArguments, script: str) -> Patch | None:
    match arguments.command:
        case [name, text] if name in NAMES:
            return Patch(text)
    return find_patch(script)


async def _folder(context: ToolContext, workdir: str | None) -> Path:
    cwd = context.settings.cwd
    if "\0" in (workdir or ""):
        raise ToolError("`workdir` cannot hold a NUL character.")
    folder = os.path.normpath(cwd / os.path.expanduser(workdir or "."))
    if not os.path.isdir((await command_view(context)).follow(Path(folder)) if workdir else folder):
        raise ToolError(f"{folder} is not a folder. Without `workdir`, it is {cwd}.")
    return Path(folder)


def _session(context: ToolContext, name: str) -> Terminal:
    terminal = context.turn.thread.terminals.find(name)
    # A review must leave the user's own servers and jobs alone.
    if terminal and (terminal.turn_id == context.turn.id or not context.gate.policy().only_looks):
        return terminal
    raise ToolError(f"There is no session {name}. Its command has ended, or never began.")


def _seconds(milliseconds: float | None, default: int) -> float:
    return min(default if milliseconds is None else milliseconds, LONGEST_WAIT_MS) / 1000
