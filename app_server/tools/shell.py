"""The tools that run commands: `shell`, or `exec_command` with `write_stdin`.

The two families differ only in what happens to a slow command: `shell` ends it at its timeout,
unless it is to run in the background, and `exec_command` hands back a session to poll or type into.
A thread's first request needs only their descriptions, so the code that runs them is loaded later.
"""

from app_server.model.dialects import Dialect
from app_server.model.items import FunctionSpec
from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.commands.arguments import CommandArguments, InputArguments, SessionArguments


async def warm_up(context: ToolContext) -> None:
    """Do, while the model writes, what the first command would otherwise wait for."""
    from app_server.tools.commands import run

    await run.prepare(context)


async def _run(context: ToolContext, call_id: str, arguments: CommandArguments) -> ToolResult:
    from app_server.tools.commands import run

    return await run.run_command(context, call_id, arguments)


async def _write(context: ToolContext, call_id: str, arguments: InputArguments) -> ToolResult:
    from app_server.tools.commands import run

    return await run.write_stdin(context, arguments)


def _is_parallel(context: ToolContext, arguments: CommandArguments) -> bool:
    from app_server.tools.commands import run

    return run.may_run_beside_others(context, arguments)


def _adapt_shell(spec: FunctionSpec, dialect: Dialect) -> FunctionSpec:
    unneeded = ["tty", "background"] * dialect.lean
    return _hiding(spec, dialect, "yield_time_ms", "max_output_tokens", *unneeded)


def _hiding(spec: FunctionSpec, dialect: Dialect, *names: str) -> FunctionSpec:
    """Leave out the other family's arguments, and for a small window the rarer ones."""
    hidden = {*names, "prefix_rule", "host_ports"} if dialect.lean else names
    shown = {k: v for k, v in spec.parameters["properties"].items() if k not in hidden}
    return spec.model_copy(update={"parameters": spec.parameters | {"properties": shown}})


SHELL = Tool(
    "shell",
    "shell",
    "Runs a shell command and returns its output.",
    CommandArguments,
    _run,
    offered=lambda dialect: dialect.shell == "shell",
    parallel=_is_parallel,
    adapt=_adapt_shell,
    aliases=("bash", "run_command", "run_shell_command", "run_terminal_cmd", "execute_command"),
)
EXEC_COMMAND = Tool(
    "exec_command",
    "shell",
    "Runs a shell command. Returns its output when it exits, or else, after yield_time_ms, "
    "its output so far and a session ID for write_stdin.",
    SessionArguments,
    _run,
    offered=lambda dialect: dialect.shell == "exec_command",
    parallel=_is_parallel,
    adapt=lambda spec, dialect: _hiding(spec, dialect, "timeout_ms", "background"),
)
WRITE_STDIN = Tool(
    "write_stdin",
    "shell",
    "Types into a running command, or just waits for it, and returns its new output. "
    "It returns as soon as the command exits.",
    InputArguments,
    _write,
    offered=lambda dialect: dialect.shell == "exec_command" or not dialect.lean,
)
