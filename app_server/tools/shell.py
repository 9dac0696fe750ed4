"""The tools that run commands: `shell`, or `exec_command` with `write_stdin`.

The two families differ only in what happens to a slow command: `shell` ends it at its timeout,
unless it is to run in the background, and `exec_command` hands back a session to poll or type into.
A thread's first request needs only their descriptions, so the code that runs them is loaded later.
"""

from collections.abc import Sequence

from app_server.model.dialects import Dialect
from app_server.model.items import FunctionSpec, ToolSpec
from app_server.sandbox.permissions import may_escalate
from app_server.tools.base import Tool, ToolContext, ToolResult, without_arguments
from app_server.tools.commands.arguments import CommandArguments, InputArguments, SessionArguments
from protocol.policy import ApprovalPolicy

_ASKING = ("writable", "host_ports", "sandbox_permissions", "justification", "prefix_rule")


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
    spec = _hiding(spec, dialect, "yield_time_ms", "max_output_tokens", *unneeded)
    if not dialect.is_guided:
        return spec
    arguments = spec.parameters["properties"]
    writable = arguments["writable"] | {"description": "Only after the sandbox blocked a write."}
    parameters = spec.parameters | {"properties": arguments | {"writable": writable}}
    return spec.model_copy(update={"parameters": parameters})


def fit_to_policy(spec: ToolSpec, context: ToolContext) -> ToolSpec:
    """A small model asks for rights that it has no need of, and gives up when they are refused."""
    is_futile = context.dialect.is_guided and not may_escalate(context.settings.approval_policy)
    return without_arguments(spec, _ASKING) if is_futile and spec.type == "function" else spec


def lacks_way_to_ask(specs: Sequence[ToolSpec], policy: ApprovalPolicy) -> bool:
    """Whether the policy has come to allow what `fit_to_policy` left out."""
    shells = (x for x in specs if isinstance(x, FunctionSpec) and x.name == SHELL.name)
    shown = (spec.parameters.get("properties", {}) for spec in shells)
    return may_escalate(policy) and any(list(x) == ["command", "timeout_ms"] for x in shown)


def _hiding(spec: FunctionSpec, dialect: Dialect, *names: str) -> FunctionSpec:
    """Leave out the other family's arguments, and for a small window the rarer ones."""
    rare = ["prefix_rule", "host_ports", "workdir"] * dialect.lean
    return without_arguments(spec, [*names, *rare])


SHELL = Tool(
    "shell",
    "shell",
    "Runs a shell command and returns its output.",
    CommandArguments,
    _run,
    offered=lambda dialect: dialect.shell == "shell",
    parallel=_is_parallel,
    adapt=_adapt_shell,
    unheeded=CommandArguments.unheeded,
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
    unheeded=CommandArguments.unheeded,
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
