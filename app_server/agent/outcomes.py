"""What has come of a turn's tool calls. It is kept only for a model that is being guided."""

from dataclasses import dataclass, field

from app_server.model.items import Call, CallOutput


@dataclass(slots=True)
class Outcomes:
    calls: list[tuple[Call, CallOutput]] = field(default_factory=list)
    any_refused: bool = False  # The user, a hook or the policy said no to one.
