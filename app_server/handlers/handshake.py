"""`initialize`. It is checked by hand, so that its reply does not wait for pydantic to load."""

import os
import sys
from typing import Any, TypeVar

from app_server import __version__
from app_server.handlers.request import Request
from protocol import PROTOCOL_VERSION
from protocol.errors import INVALID_PARAMS, RpcError

EXTENSIONS = (
    "agents",
    "asides",
    "buffers",
    "cost",
    "goals",
    "grants",
    "hooks",
    "providers",
    "review",
    "saves",
    "undo",
    "worktrees",
)

Value = TypeVar("Value")


def initialize(request: Request, message: dict[str, Any]) -> dict[str, Any]:
    client = request.client
    if client.initialized:
        raise RpcError("Already initialized")
    params = _member(message, "params", dict, {})
    name = _member(_member(params, "clientInfo", dict), "name", str)
    capabilities = _member(params, "capabilities", dict, {})
    experimental = _member(capabilities, "experimentalApi", bool, False)
    muted = _member(capabilities, "optOutNotificationMethods", list, [])
    wanted = _member(capabilities, "treadle", dict, {})
    extensions = {each: _member(wanted, each, bool, False) for each in EXTENSIONS}

    client.initialized = True
    client.connection.versioned = "jsonrpc" in message
    client.experimental = experimental
    client.muted = frozenset(map(str, muted))
    client.extensions = frozenset(each for each, on in extensions.items() if on)
    request.server.listeners.append(client.emit)
    client.on_disconnect.add(lambda gone: request.server.listeners.remove(gone.emit))

    system = "macos" if sys.platform == "darwin" else sys.platform
    # Clients gate features on the first version that they find, so ours comes last.
    agent = f"{name}/{PROTOCOL_VERSION} ({system}; {os.uname().machine}) treadle/{__version__}"
    result: dict[str, Any] = {
        "userAgent": agent,
        "codexHome": str(request.server.home.shared),
        "platformFamily": "unix",
        "platformOs": system,
    }
    if capabilities.get("treadle") is not None:
        result["treadle"] = extensions
    return result


def _member(
    holder: dict[str, Any], name: str, kind: type[Value], default: Value | None = None
) -> Value:
    value = holder.get(name)
    if value is None:
        value = default
    if value is None:
        raise RpcError(f"Invalid params: missing field `{name}`", INVALID_PARAMS)
    if not isinstance(value, kind):
        raise RpcError(f"Invalid params: `{name}` must be a {kind.__name__}", INVALID_PARAMS)
    return value
