"""`command/exec`, `thread/shellCommand` and a thread's background terminals."""

import base64
import os
from pathlib import Path
from typing import Any

import anyio

from app_server.config.limits import allowed_permissions, check_permissions
from app_server.config.load import load_config
from app_server.config.permissions import (
    Permissions,
    default_permissions,
    permissions_for,
)
from app_server.config.schema import Config
from app_server.gate.policy import as_configured
from app_server.handlers.request import Request, Route
from app_server.processes.child import Launch, TerminalSize
from app_server.sandbox.access import Access, outline_for, with_guards
from app_server.sandbox.environment import command_environment
from app_server.terminals.standalone import follow
from app_server.terminals.terminal import Terminal
from app_server.terminals.terminals import Terminals
from protocol import commands as wire
from protocol.errors import INVALID_PARAMS, RpcError
from protocol.policy import ReadOnly, WorkspaceWrite

USER_COMMAND_MS = 3_600_000
END_OF_INPUT = b"\x04"


async def command_exec(
    request: Request, params: wire.CommandExecParams
) -> wire.CommandExecResponse:
    _check(params)
    with request.client.commands.reserve(params) as slot:
        launch, access, config = await _prepare(request, params)
        try:
            async with request.client.enclosure.start(launch, access, config) as (slot.child, _):
                slot.launched.set()
                return await follow(request.client, slot.child, params)
        except OSError as error:
            raise RpcError(f"failed to start the command: {error}") from None


async def command_exec_write(
    request: Request, params: wire.CommandExecWriteParams
) -> wire.CommandExecWriteResponse:
    slot = request.client.commands.find(params.process_id)
    if not (slot.params.stream_stdin or slot.params.tty):
        raise RpcError("stdin streaming is not enabled for this command/exec")
    if params.delta_base64 is None and not params.close_stdin:
        raise RpcError("command/exec/write requires deltaBase64 or closeStdin", INVALID_PARAMS)
    try:
        data = base64.b64decode(params.delta_base64 or "", validate=True)
    except ValueError as error:
        raise RpcError(f"invalid deltaBase64: {error}", INVALID_PARAMS) from None
    async with slot.writing:
        stdin = (await slot.started()).stdin
        try:
            await stdin.send(data + END_OF_INPUT * (params.close_stdin and slot.params.tty))
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise RpcError("stdin is already closed") from None
        if params.close_stdin:
            stdin.close()
    return wire.CommandExecWriteResponse()


async def command_exec_resize(
    request: Request, params: wire.CommandExecResizeParams
) -> wire.CommandExecResizeResponse:
    slot = request.client.commands.find(params.process_id)
    if not slot.params.tty:
        raise RpcError("only a command/exec with tty can be resized")
    (await slot.started()).resize(TerminalSize(params.size.rows, params.size.cols))
    return wire.CommandExecResizeResponse()


async def command_exec_terminate(
    request: Request, params: wire.CommandExecTerminateParams
) -> wire.CommandExecTerminateResponse:
    (await request.client.commands.find(params.process_id).started()).end()
    return wire.CommandExecTerminateResponse()


async def thread_shell_command(
    request: Request, params: wire.ThreadShellCommandParams
) -> wire.ThreadShellCommandResponse:
    seconds = (USER_COMMAND_MS if params.timeout_ms is None else params.timeout_ms) / 1000
    await request.server.threads.run_user_command(params.thread_id, params.command.strip(), seconds)
    return wire.ThreadShellCommandResponse()


async def thread_background_terminals_list(
    request: Request, params: wire.ThreadBackgroundTerminalsListParams
) -> wire.ThreadBackgroundTerminalsListResponse:
    running = await _terminals(request, params.thread_id).running()
    if not (cursor := params.cursor or "0").isdecimal():
        raise RpcError(f"invalid cursor: {cursor}")
    # The cursor is an id and not a position, so that an exit between two pages skips nothing.
    rest = sorted((each for each in running if each.name > cursor), key=lambda each: each.name)
    page = rest[: params.limit or None]
    return wire.ThreadBackgroundTerminalsListResponse(
        data=[_describe(terminal) for terminal in page],
        next_cursor=page[-1].name if len(page) < len(rest) else None,
    )


async def thread_background_terminals_terminate(
    request: Request, params: wire.ThreadBackgroundTerminalsTerminateParams
) -> wire.ThreadBackgroundTerminalsTerminateResponse:
    terminal = _terminals(request, params.thread_id).find(params.process_id)
    running = terminal is not None and await terminal.is_running()
    if terminal:
        await terminal.stop()
    return wire.ThreadBackgroundTerminalsTerminateResponse(terminated=running)


async def thread_background_terminals_clean(
    request: Request, params: wire.ThreadBackgroundTerminalsCleanParams
) -> wire.ThreadBackgroundTerminalsCleanResponse:
    running = await _terminals(request, params.thread_id).running()
    async with anyio.create_task_group() as stops:
        for terminal in running:
            stops.start_soon(terminal.stop)
    return wire.ThreadBackgroundTerminalsCleanResponse()


def _check(params: wire.CommandExecParams) -> None:
    streams = params.tty or params.stream_stdin or params.stream_stdout_stderr
    faults = {
        "command must not be empty": not params.command,
        "tty or streaming requires a client-supplied processId": streams
        and params.process_id is None,
        "size requires tty: true": params.size and not params.tty,
        "cannot set both timeoutMs and disableTimeout": params.disable_timeout
        and params.timeout_ms is not None,
        "cannot set both outputBytesCap and disableOutputCap": params.disable_output_cap
        and params.output_bytes_cap is not None,
        "cannot set both permissionProfile and sandboxPolicy": params.permission_profile
        and params.sandbox_policy,
    }
    for fault, found in faults.items():
        if found:
            raise RpcError(f"command/exec: {fault}")


async def _prepare(
    request: Request, params: wire.CommandExecParams
) -> tuple[Launch, Access, Config]:
    cwd = Path(params.cwd or ".").absolute()
    if not os.path.isdir(cwd):
        raise RpcError(f"command/exec: {cwd} is not a folder")
    config = load_config(request.server, cwd)
    policy, profile, limits = _permissions(params, config, cwd)
    variables = {
        **await command_environment(request.server.login_environment, config),
        **(params.env or {}),
    }
    size = TerminalSize(params.size.rows, params.size.cols) if params.size else TerminalSize()
    launch = Launch(
        params.command,
        cwd,
        {name: value for name, value in variables.items() if value is not None},
        stdin="pipe" if params.stream_stdin else "closed",
        terminal=size if params.tty else None,
    )
    sandbox = request.server.sandbox
    if isinstance(policy, ReadOnly | WorkspaceWrite):
        await sandbox.choose()
    outline = as_configured(
        outline_for(policy, cwd, sandbox.temp_of(), (), limits), config, profile
    )
    return launch, with_guards(outline, request.server.home), config


def _permissions(params: wire.CommandExecParams, config: Config, cwd: Path) -> Permissions:
    if params.permission_profile:
        chosen = permissions_for(config, params.permission_profile, cwd)
    else:
        chosen = allowed_permissions(config, default_permissions(config, cwd), cwd)
        if params.sandbox_policy and params.sandbox_policy != chosen.sandbox:
            chosen = Permissions(params.sandbox_policy, None, chosen.path_limits.restrictions())
    check_permissions(config, chosen)
    return chosen


def _terminals(request: Request, thread_id: str) -> Terminals:
    return request.server.threads.loaded.get(thread_id).services.terminals


def _describe(terminal: Terminal) -> wire.BackgroundTerminal:
    item, child = terminal.item, terminal.child
    return wire.BackgroundTerminal(
        process_id=terminal.name,
        item_id=item.id,
        command=item.command,
        cwd=item.cwd,
        os_pid=child.pid if child and child.returncode is None else None,
    )


ROUTES: list[Route[Any]] = [
    Route("command/exec", wire.CommandExecParams, command_exec),
    Route("command/exec/write", wire.CommandExecWriteParams, command_exec_write),
    Route("command/exec/resize", wire.CommandExecResizeParams, command_exec_resize),
    Route("command/exec/terminate", wire.CommandExecTerminateParams, command_exec_terminate),
    Route("thread/shellCommand", wire.ThreadShellCommandParams, thread_shell_command),
    Route(
        "thread/backgroundTerminals/list",
        wire.ThreadBackgroundTerminalsListParams,
        thread_background_terminals_list,
    ),
    Route(
        "thread/backgroundTerminals/terminate",
        wire.ThreadBackgroundTerminalsTerminateParams,
        thread_background_terminals_terminate,
    ),
    Route(
        "thread/backgroundTerminals/clean",
        wire.ThreadBackgroundTerminalsCleanParams,
        thread_background_terminals_clean,
    ),
]
