"""The server asks before a command runs or a file changes."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire
from protocol.items import AboutItem, CommandAction

Decision = Literal["accept", "acceptForSession", "decline", "cancel"]


class ExecpolicyAmendment(Wire):
    execpolicy_amendment: Annotated[list[str], Field(alias="execpolicy_amendment")]


class AcceptWithAmendment(Wire):
    """Accept, and from now on allow commands that start with these words."""

    accept_with_execpolicy_amendment: ExecpolicyAmendment


CommandDecision = Decision | AcceptWithAmendment


class CommandExecutionRequestApprovalParams(AboutItem):
    started_at_ms: int
    command: str | None = None
    cwd: str | None = None
    command_actions: list[CommandAction] | None = None
    reason: str | None = None
    proposed_execpolicy_amendment: list[str] | None = None
    available_decisions: list[CommandDecision] | None = None


class CommandExecutionRequestApprovalResponse(Wire):
    decision: CommandDecision


class FileChangeRequestApprovalParams(AboutItem):
    started_at_ms: int
    reason: str | None = None
    grant_root: str | None = None


class FileChangeRequestApprovalResponse(Wire):
    decision: Decision


class ServerRequestResolvedNotification(Wire):
    thread_id: str
    request_id: int | str
