"""The tools that run commands: `shell`, or `exec_command` with `write_stdin`.

The two families differ only in what happens to a slow command: `shell` ends it at its timeout, and
`exec_command` hands back a session to poll or type into. A thread's first request needs only their
descriptions, so the code that runs them is loaded later.
"""

from typing import Any

from app_server.model.dialects import Dialect
from app_server.model.items import Call, FunctionSpec
from app_server.tools.base import Tool, TurnContext

TIMEOUT_MS = 120_000
YIELD_MS = 10_000
INPUT_MS = 1_000
POLL_MS = 30_000


async def warm_up(turn: TurnContext) -> None:
    """Do, while the model writes, what the first command would otherwise wait for."""
    from app_server.tools.commands import run

    await run.prepare(turn)


async def _run_command(turn: TurnContext, call: Call) -> str:
    from app_server.tools.commands import run

    return await run.run_command(turn, call, session=call.name == "exec_command")


async def _write_stdin(turn: TurnContext, call: Call) -> str:
    from app_server.tools.commands import run

    return await run.write_stdin(turn, call)


def _is_parallel(turn: TurnContext, call: Call) -> bool:
    from app_server.tools.commands import run

    return run.may_run_beside_others(turn, call)


def _shell_spec(dialect: Dialect) -> FunctionSpec:
    description = "Runs a shell command and returns its output."
    if not dialect.lean:
        description += " To leave a server running, end the command with `>log 2>&1 &`."
    return _function(
        "shell",
        description,
        command=_field("string", "The command line."),
        workdir=_field("string", "Default: the working directory."),
        timeout_ms=_field("number", f"Default: {TIMEOUT_MS}."),
        **_escalation(dialect),
    )


def _exec_command_spec(dialect: Dialect) -> FunctionSpec:
    return _function(
        "exec_command",
        "Runs a shell command. Returns its output when it exits, or else, after yield_time_ms, "
        "its output so far and a session ID for write_stdin.",
        cmd=_field("string", "The command line."),
        workdir=_field("string", "Default: the working directory."),
        tty=_field("boolean", "Give it a terminal, to type into. Otherwise stdin is closed."),
        yield_time_ms=_field("number", f"Default: {YIELD_MS}. Raise it for a long job."),
        max_output_tokens=_field("number", "Longer output loses its middle."),
        **_escalation(dialect),
    )


def _write_stdin_spec(dialect: Dialect) -> FunctionSpec:
    return _function(
        "write_stdin",
        "Types into a running command, or just waits for it, and returns its new output. "
        "It returns as soon as the command exits.",
        session_id=_field("number", "From exec_command."),
        chars=_field("string", "What to type. Empty only waits; \\u0003 interrupts."),
        yield_time_ms=_field("number", f"Default: {INPUT_MS} after typing, or else {POLL_MS}."),
        max_output_tokens=_field("number", "Longer output loses its middle."),
    )


def _escalation(dialect: Dialect) -> dict[str, Any]:
    fields = {
        "sandbox_permissions": {"type": "string", "enum": ["use_default", "require_escalated"]},
        "justification": _field("string", "With require_escalated: why, for the user."),
    }
    if not dialect.lean:
        offer = 'With require_escalated: first words to allow from now on, as in ["npm", "test"].'
        fields["prefix_rule"] = _field("array", offer) | {"items": {"type": "string"}}
    return fields


def _function(name: str, description: str, **properties: Any) -> FunctionSpec:
    """Only the first property is required."""
    parameters = {
        "type": "object",
        "properties": properties,
        "required": [next(iter(properties))],
        "additionalProperties": False,
    }
    return FunctionSpec(name=name, description=description, parameters=parameters)


def _field(kind: str, description: str) -> dict[str, Any]:
    return {"type": kind, "description": description}


SHELL = Tool("shell", _shell_spec, _run_command, _is_parallel)
EXEC_COMMAND = Tool("exec_command", _exec_command_spec, _run_command, _is_parallel)
WRITE_STDIN = Tool("write_stdin", _write_stdin_spec, _write_stdin)
