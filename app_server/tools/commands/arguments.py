"""The arguments of the shell tools. `shell` and `exec_command` each take the other's too."""

import re
import shlex
import shutil
from typing import Annotated, Literal

from pydantic import AliasChoices, Field, NonNegativeFloat, PositiveInt
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from app_server.model.items import Frozen
from app_server.processes.environment import user_shell

TIMEOUT_MS = 120_000
YIELD_MS = 10_000
INPUT_MS = 1_000
POLL_MS = 30_000
BACKGROUND_MS = 2_000
LONGEST_IN_SECONDS = 3600

_SHELL_CALL = re.compile(r"(?:/usr)?(?:/bin/)?(bash|zsh|sh) (?:-l?c|-l -c)")
_OFFER = 'When you ask: first words to allow from now on, as in ["npm", "test"].'
_CUT = "Longer output loses its middle."
_Path = Annotated[str, Field(pattern=r"^[^\x00]+$"), WithJsonSchema({"type": "string"})]
_Port = Annotated[int, Field(ge=1, le=65535), WithJsonSchema({"type": "integer"})]


class CommandArguments(Frozen):
    command: str | SkipJsonSchema[list[str]] = Field(
        validation_alias=AliasChoices("command", "cmd"), description="The command line."
    )
    workdir: str | None = Field(
        None,
        validation_alias=AliasChoices("workdir", "cwd", "directory"),
        description="Default: the working directory.",
    )
    tty: bool | None = Field(
        None, description="Give it a terminal, to type into. Otherwise stdin is closed."
    )
    timeout_ms: NonNegativeFloat | None = Field(None, description=f"Default: {TIMEOUT_MS}.")
    timeout: SkipJsonSchema[NonNegativeFloat | None] = None
    background: bool | None = Field(
        None,
        validation_alias=AliasChoices("background", "run_in_background", "is_background"),
        description="Leave it running, and get a session ID for write_stdin.",
    )
    yield_time_ms: NonNegativeFloat | None = Field(
        None, description=f"Default: {YIELD_MS}. Raise it for a long job."
    )
    max_output_tokens: PositiveInt | None = Field(None, description=_CUT)
    writable: list[_Path] | None = Field(
        None, max_length=16, description='Ask to also write these folders, or ".git".'
    )
    host_ports: list[_Port] | None = Field(
        None, max_length=16, description="Ask to reach these ports of the user's localhost."
    )
    sandbox_permissions: (
        Literal["use_default", "require_escalated"] | SkipJsonSchema[str] | None
    ) = None
    justification: str | None = Field(
        None,
        validation_alias=AliasChoices("justification", "description"),
        description="When you ask for more: why, for the user.",
    )
    prefix_rule: list[str] | None = Field(
        None,
        description=_OFFER,
    )

    @property
    def escalate(self) -> bool:
        return self.sandbox_permissions == "require_escalated"

    @property
    def timeout_seconds(self) -> float | None:
        """Some harnesses' `timeout` is in seconds, and others' in milliseconds."""
        if self.timeout_ms or not self.timeout:
            return self.timeout_ms and self.timeout_ms / 1000
        return self.timeout if self.timeout <= LONGEST_IN_SECONDS else self.timeout / 1000

    @property
    def wants_session(self) -> bool:
        """Whether a slow command is left running, rather than waited for."""
        return bool(self.background) or self.yield_time_ms is not None

    def unheeded(self) -> list[str]:
        names = []
        if (
            self.sandbox_permissions
            and not self.escalate
            and self.sandbox_permissions != "use_default"
        ):
            names.append('sandbox_permissions (unless it is "require_escalated")')
        if self.timeout and self.timeout_ms:
            names.append("timeout (beside timeout_ms)")
        return names

    def shell_and_script(self) -> tuple[str, str]:
        """An argv becomes a script too, so that rules, approvals and errors have one form."""
        match self.command:
            case str(script) | [str(script)]:
                return user_shell(), script
            case [*start, script] if named := _SHELL_CALL.fullmatch(" ".join(start)):
                return shutil.which(named[1], path="/bin:/usr/bin") or user_shell(), script
        return user_shell(), shlex.join(self.command)


class SessionArguments(CommandArguments):
    command: str | SkipJsonSchema[list[str]] = Field(
        validation_alias=AliasChoices("cmd", "command"), description="The command line."
    )

    @property
    def wants_session(self) -> bool:
        return True


class InputArguments(Frozen):
    session_id: int = Field(description="From the command's result.")
    chars: str | None = Field(
        None, description="What to type. Empty only waits; \\u0003 interrupts."
    )
    yield_time_ms: NonNegativeFloat | None = Field(
        None, description=f"Default: {INPUT_MS} after typing, or else {POLL_MS}."
    )
    max_output_tokens: PositiveInt | None = Field(None, description=_CUT)
