"""What scenarios about hooks share: writing some, trusting them, and reading their input."""

import json
import shlex
from typing import Any

from .expect import Json, only
from .rig import Rig
from .threads import Turn


def hook(command: str, matcher: str | None = None, **keys: Any) -> Json:
    """A group with one command hook."""
    group: Json = {"hooks": [{"type": "command", "command": command, **keys}]}
    return group if matcher is None else group | {"matcher": matcher}


def printing(**output: Any) -> str:
    return f"printf %s {shlex.quote(json.dumps(output))}"


def specific(event: str, **members: Any) -> str:
    return printing(hookSpecificOutput={"hookEventName": event, **members})


def when(text: str, command: str) -> str:
    """Run the command only if the hook's input has this text."""
    return f"if grep -qF -e {shlex.quote(text)}; then {command}; fi"


def refusing(reason: str) -> str:
    return f"echo {shlex.quote(reason)} >&2; exit 2"


def recording(rig: Rig) -> str:
    """A command that keeps its input for `recorded`."""
    return f"printf '%s\\n' \"$(cat)\" >> {shlex.quote(str(rig.outside / 'hook-inputs'))}"


def recorded(rig: Rig) -> list[Json]:
    return list(map(json.loads, (rig.read(rig.outside / "hook-inputs") or "").splitlines()))


def write_hooks(rig: Rig, **events: list[Json]) -> None:
    rig.write(rig.home / "hooks.json", json.dumps({"hooks": events}))


def listed(rig: Rig) -> list[Json]:
    return list(only(rig.server.request("hooks/list", cwds=[rig.workspace])["data"])["hooks"])


def trust_all(rig: Rig) -> None:
    state = {each["key"]: {"trusted_hash": each["currentHash"]} for each in listed(rig)}
    edit = {"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": state}
    rig.server.request("config/batchWrite", edits=[edit], reloadUserConfig=True)


def install(rig: Rig, **events: list[Json]) -> None:
    write_hooks(rig, **events)
    trust_all(rig)


def runs(turn: Turn) -> list[Json]:
    return [params["run"] for params in turn.sent("hook/completed")]


def statuses(turn: Turn) -> list[str]:
    return [run["status"] for run in runs(turn)]
