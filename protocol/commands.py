"""Commands that the client runs itself, and the terminals that a thread has left running."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from protocol.base import Wire
from protocol.policy import SandboxPolicy

Cells = Annotated[int, Field(gt=0, lt=65_536)]
Milliseconds = Annotated[int, Field(ge=0, lt=2**63)]
OutputStream = Literal["stdout", "stderr"]


class TerminalCells(Wire):
    rows: Cells
    cols: Cells


class CommandExecParams(Wire):
    command: list[str]
    cwd: str | None = None
    env: dict[str, str | None] | None = None  # Null removes a variable.
    process_id: str | None = None  # The client's own name, needed for any streaming.
    sandbox_policy: SandboxPolicy | None = None
    permission_profile: str | None = None
    timeout_ms: Milliseconds | None = None
    disable_timeout: bool = False
    output_bytes_cap: NonNegativeInt | None = None
    disable_output_cap: bool = False
    stream_stdin: bool = False
    stream_stdout_stderr: bool = False
    tty: bool = False  # Implies both kinds of streaming.
    size: TerminalCells | None = None


class CommandExecResponse(Wire):
    """What was streamed is not repeated here."""

    exit_code: int
    stdout: str
    stderr: str


class CommandExecOutputDeltaNotification(Wire):
    process_id: str
    stream: OutputStream
    delta_base64: str
    cap_reached: bool


class CommandExecWriteParams(Wire):
    process_id: str
    delta_base64: str | None = None
    close_stdin: bool = False


class CommandExecWriteResponse(Wire):
    pass


class CommandExecResizeParams(Wire):
    process_id: str
    size: TerminalCells


class CommandExecResizeResponse(Wire):
    pass


class CommandExecTerminateParams(Wire):
    process_id: str


class CommandExecTerminateResponse(Wire):
    pass


class ThreadShellCommandParams(Wire):
    thread_id: str
    command: str
    timeout_ms: Milliseconds | None = None


class ThreadShellCommandResponse(Wire):
    pass


class BackgroundTerminal(Wire):
    process_id: str
    item_id: str
    command: str
    cwd: str
    os_pid: int | None = None


class ThreadBackgroundTerminalsListParams(Wire):
    thread_id: str
    cursor: str | None = None
    limit: NonNegativeInt | None = None


class ThreadBackgroundTerminalsListResponse(Wire):
    data: list[BackgroundTerminal]
    next_cursor: str | None = None


class ThreadBackgroundTerminalsTerminateParams(Wire):
    thread_id: str
    process_id: str


class ThreadBackgroundTerminalsTerminateResponse(Wire):
    terminated: bool


class ThreadBackgroundTerminalsCleanParams(Wire):
    thread_id: str


class ThreadBackgroundTerminalsCleanResponse(Wire):
    pass
