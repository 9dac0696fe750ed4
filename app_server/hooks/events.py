"""The events that a hook can be set on, and what a hook may do at each."""

from typing import Literal, NamedTuple

from pydantic.alias_generators import to_snake

from protocol.hooks import HookEventName

EventName = Literal[
    "PreModelRequest",
    "PostModelRequest",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PreCompact",
    "PostCompact",
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "Interrupt",
]


class Event(NamedTuple):
    name: EventName
    wire_name: HookEventName
    has_matcher: bool = False
    blocks: bool = False  # By exit status 2, or by a decision.
    stops: bool = False  # By `continue: false`.
    adds_context: bool = False
    # What becomes of output that is not JSON.
    plain_text: Literal["ignored", "context", "error"] = "ignored"
    observes: bool = False  # Nothing that it prints or fails at changes the work.
    brief: bool = False  # The user is waiting for something to end, so it has seconds at most.
    has_permission_mode: bool = True

    @property
    def snake_name(self) -> str:
        return to_snake(self.name)


_MODEL = Event("PreModelRequest", "preModelRequest", observes=True, has_permission_mode=False)
_COMPACT = Event("PreCompact", "preCompact", True, stops=True, has_permission_mode=False)
_START = Event(
    "SessionStart", "sessionStart", True, stops=True, adds_context=True, plain_text="context"
)
_STOP = Event("Stop", "stop", blocks=True, stops=True, plain_text="error")

# In the order in which hooks are listed and numbered.
EVENTS: dict[str, Event] = {
    event.name: event
    for event in (
        _MODEL,
        _MODEL._replace(name="PostModelRequest", wire_name="postModelRequest"),
        Event("PreToolUse", "preToolUse", True, blocks=True, adds_context=True),
        Event("PermissionRequest", "permissionRequest", True, blocks=True),
        Event("PostToolUse", "postToolUse", True, blocks=True, stops=True, adds_context=True),
        _COMPACT,
        _COMPACT._replace(name="PostCompact", wire_name="postCompact"),
        _START,
        Event(
            "SessionEnd", "sessionEnd", True, observes=True, brief=True, has_permission_mode=False
        ),
        _START._replace(
            name="UserPromptSubmit", wire_name="userPromptSubmit", has_matcher=False, blocks=True
        ),
        _START._replace(name="SubagentStart", wire_name="subagentStart"),
        _STOP._replace(name="SubagentStop", wire_name="subagentStop", has_matcher=True),
        _STOP,
        Event("Interrupt", "interrupt", observes=True, brief=True),
    )
}
