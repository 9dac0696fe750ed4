"""What scenarios about sub-agents share: the parent's calls, and a script for each sub-agent."""

import json
from collections import deque
from contextlib import suppress
from typing import Any

from .exchange import ModelRequest, new_id
from .expect import Json, MismatchError, show
from .replies import Reply, call, say
from .rig import Rig
from .threads import Thread, Turn

# For the models that it knows, `codex app-server` has other tools, which only OpenAI's take.
UNKNOWN_MODEL = "scripted-model"
COLLAB = "collabAgentToolCall"


def parent(rig: Rig, **params: Any) -> Thread:
    return rig.thread(**{"model": UNKNOWN_MODEL, **params})


def part(rig: Rig, task: str, *replies: Reply) -> None:
    """Script the sub-agent that is given `task`. The model's own script is then the parent's."""
    left = deque(replies)
    rig.model.when(
        lambda request: task in request.messages("user"),
        lambda request: left.popleft() if left else say("Done."),
    )


def requests_for(rig: Rig, task: str) -> list[ModelRequest]:
    return [request for request in rig.model.requests if task in request.messages("user")]


def agent_call(name: str, call_id: str | None = None, **arguments: Any) -> Reply:
    """Call a tool for sub-agents, whether it is offered by itself or in a namespace.

    A number in `target`, `targets` or `id` stands for that sub-agent, counted from 0.
    """

    def choose(request: ModelRequest) -> Reply:
        def resolved(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(resolved, value))
            return spawned_ids(request)[value] if isinstance(value, int) else value

        named = {x: resolved(arguments[x]) for x in arguments.keys() & {"target", "targets", "id"}}
        fields = {"call_id": call_id or new_id("call"), **_place_of(name, request)}
        return call(name, arguments | named, **fields)

    return choose


def spawn(task: str, call_id: str | None = None, **arguments: Any) -> Reply:
    return agent_call("spawn_agent", call_id, message=task, **arguments)


def wait(*targets: int | str, call_id: str | None = None) -> Reply:
    return agent_call("wait_agent", call_id, targets=list(targets), timeout_ms=600_000)


def spawned_ids(request: ModelRequest) -> list[str]:
    found = []
    for output in request.outputs:
        with suppress(ValueError, KeyError, TypeError):
            found.append(json.loads(output)["agent_id"])
    return found


def children(turn: Turn) -> list[str]:
    """The ids of those that the turn has started."""
    spawns = (item for item in turn.items(COLLAB) if item["tool"] == "spawnAgent")
    return [thread_id for item in spawns for thread_id in item["receiverThreadIds"]]


def _place_of(name: str, request: ModelRequest) -> Json:
    if name in request.tools:
        return {}
    for namespace, tool in request.tools.items():
        if any(each["name"] == name for each in tool.get("tools", ())):
            return {"namespace": namespace}
    raise MismatchError(f"the tool {name}", show(list(request.tools)))
