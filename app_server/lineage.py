"""What makes a thread a sub-agent: where it came from, and what its role takes away."""

from typing import Any

from pydantic import ConfigDict

from protocol.base import Wire


class Lineage(Wire):
    """Stored with the thread, so its limits hold even if the role's file is changed or removed."""

    model_config = ConfigDict(frozen=True)

    parent_id: str
    root_id: str  # The user's own thread, from which all of its ancestors descend.
    depth: int  # 1 for a child of the root.
    nickname: str
    role: str | None = None
    instructions: str = ""  # The role's.
    read_only: bool = False
    always_asks: bool = False
    disabled_features: list[str] = []
    config: dict[str, Any] = {}  # The role's own keys, dotted. None of them can hold a secret.
    worktree: str | None = None  # The top folder of one that was made for it.
    closed: bool = False
