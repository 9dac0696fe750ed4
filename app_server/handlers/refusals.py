"""Codex's params with which a client can restrict something that Treadle has no way to hold.

Unknown params are ignored, but to ignore one of these would allow more than the client meant. Only
a value that restricts is refused. `tests/config/test_sorted_keys.py` sorts all the other params.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from protocol.errors import INVALID_PARAMS, RpcError


class Refused(NamedTuple):
    param: str  # Dotted, if it lies inside another.
    advice: str
    restricts: Callable[[Any], object] = bool


_ENVIRONMENT = Refused("environmentId", "it has only `local`", lambda name: name != "local")
# Clients of earlier versions of Codex send these, and the present one refuses them too.
_PROFILE = Refused("permissionProfile", "name a profile in `permissions`")
_READS = tuple(
    Refused(
        f"sandboxPolicy.{name}.type", "name a permission profile", lambda kind: kind == "restricted"
    )
    for name in ("access", "readOnlyAccess")
)

REFUSED: dict[str, tuple[Refused, ...]] = {
    "thread/start": (_PROFILE,),
    "thread/resume": (_PROFILE, Refused("history", "it resumes only the history that it stored")),
    "thread/fork": (
        _PROFILE,
        Refused("experimentalDisablePredictionMcp", "turn the servers off in `config`"),
    ),
    "thread/settings/update": (_PROFILE, *_READS),
    "thread/list": (Refused("originators", "it does not record which client began a thread"),),
    "turn/start": (_PROFILE, *_READS),
    "command/exec": _READS,
    "mcpServerStatus/list": (_ENVIRONMENT,),
    "mcpServer/tool/call": (_ENVIRONMENT,),
    "mcpServer/resource/read": (_ENVIRONMENT,),
    "mcpServer/oauth/login": (_ENVIRONMENT,),
}


def refuse_unenforceable(method: str, params: object) -> None:
    for param, advice, restricts in REFUSED.get(method, ()):
        value = params
        for name in param.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None and restricts(value):
            raise RpcError(f"Treadle cannot obey `{param}`: {advice}", INVALID_PARAMS)
