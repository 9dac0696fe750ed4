"""What a hook's exit status and output mean. Pure."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from app_server.hooks.events import Event
from protocol.base import Wire, explain
from protocol.hooks import HookOutputEntry, HookOutputKind, HookRunStatus

NO_REASON = "The hook gave no reason."


class Exit(NamedTuple):
    code: int = 0
    stdout: str = ""
    stderr: str = ""
    fault: str = ""  # Set if there is no status or output to go by, as after a timeout.


INTERRUPTED = Exit(fault="The hook was interrupted.")


@dataclass
class Outcome:
    status: HookRunStatus = "completed"
    entries: list[HookOutputEntry] = field(default_factory=list)
    allows: bool = False  # It grants a request for approval.
    updated_input: dict[str, Any] | None = None

    def add(self, kind: HookOutputKind, text: str | None) -> None:
        if text and text.strip():
            self.entries.append(HookOutputEntry(kind=kind, text=text.strip()))

    def block(self, reason: str | None) -> None:
        self.status = "blocked"
        self.add("feedback", (reason or "").strip() or NO_REASON)

    def texts(self, *kinds: HookOutputKind) -> list[str]:
        return [entry.text for entry in self.entries if entry.kind in kinds]


class _Decision(Wire):
    behavior: Literal["allow", "deny"]
    message: str | None = None
    updated_input: Any = None


class _Specific(Wire):
    hook_event_name: str
    additional_context: str | None = None
    permission_decision: Literal["allow", "deny", "ask"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    decision: _Decision | None = None


class _Output(Wire):
    goes_on: bool = Field(True, alias="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["block", "approve"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


class _FailureError(Exception):
    """The hook did not do its job. The text says how."""


def interpret(event: Event, ended: Exit, *, block_on_failure: bool = False) -> Outcome:
    outcome = Outcome()
    try:
        _read(event, ended, outcome)
    except _FailureError as error:
        outcome = Outcome("failed", [x for x in outcome.entries if x.kind == "warning"])
        outcome.add("error", str(error))
        if block_on_failure:
            outcome.block(f"A {event.name} hook failed, and it is set to block when it fails.")
    return outcome


def _read(event: Event, ended: Exit, outcome: Outcome) -> None:
    text, complaint = ended.stdout.strip().removeprefix("\ufeff"), ended.stderr.strip()
    if ended.fault:
        raise _FailureError(ended.fault)
    if ended.code == 2 and event.blocks and complaint:
        outcome.block(complaint)
    elif ended.code:
        raise _FailureError(f"The hook exited with status {ended.code}.\n{complaint}")
    elif text.startswith("{"):
        try:
            output = _Output.model_validate_json(text)
        except ValidationError as error:
            raise _FailureError(f"The hook's output is not valid: {explain(error)}") from None
        outcome.add("warning", output.system_message)
        if not event.observes:
            _obey(event, output, outcome)
    elif text and event.plain_text == "error":
        raise _FailureError(f"A {event.name} hook must print a JSON object, or nothing.")
    elif event.plain_text == "context":
        outcome.add("context", text)


def _obey(event: Event, output: _Output, outcome: Outcome) -> None:
    """A refusal counts even beside something that the event does not take."""
    specific = output.hook_specific_output or _Specific(hook_event_name=event.name)
    if specific.hook_event_name != event.name:
        raise _FailureError(f"`hookEventName` must be {event.name}.")
    if event.adds_context:
        outcome.add("context", specific.additional_context)
    ruling = specific.decision if event.name == "PermissionRequest" else None
    if not output.goes_on and event.stops:
        outcome.status = "stopped"
        outcome.add("stop", (output.stop_reason or "").strip() or NO_REASON)
    elif specific.permission_decision == "deny" and event.name == "PreToolUse":
        outcome.block(specific.permission_decision_reason)
    elif ruling and ruling.behavior == "deny":
        outcome.block(ruling.message)
    elif output.decision == "block" and event.blocks:
        outcome.block(output.reason)
    elif unusable := _unusable(event, output, specific):
        raise _FailureError(f"A {event.name} hook cannot give {unusable}.")
    else:
        outcome.allows, outcome.updated_input = ruling is not None, specific.updated_input


def _unusable(event: Event, output: _Output, specific: _Specific) -> str | None:
    """What the output asks for that will not happen, if anything."""
    rewrites = event.name == "PreToolUse" and specific.permission_decision == "allow"
    rewrites &= specific.updated_input is not None
    ruling = specific.decision
    asked = {
        "`continue: false`": not output.goes_on,
        f"`decision: {output.decision}`": output.decision,
        "`additionalContext`": specific.additional_context and not event.adds_context,
        f"`permissionDecision: {specific.permission_decision}` in this form": (
            specific.permission_decision and not rewrites
        ),
        "`updatedInput` in this form": specific.updated_input is not None and not rewrites,
        "this `decision`": ruling and (event.name != "PermissionRequest" or ruling.updated_input),
    }
    return next((name for name, is_asked in asked.items() if is_asked), None)
