"""The protocol as one JSON Schema, made from the method table and the wire types.

A type that only the server sends requires every member that is always sent. In a type that a
client may send, a member with a default is optional.
"""

import json
import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from protocol.base import Wire
from protocol.methods import CLIENT_REQUESTS, SERVER_NOTIFICATIONS, SERVER_REQUESTS, Method

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def protocol_schema() -> Schema:
    """`$defs` has every type, and one union for each kind of message.

    `methods` maps each kind of message, then each method, to references to its `params` and
    `response`, with the `experimental` or `extension` capability that it needs.
    """
    methods = {
        "ClientRequest": {name: _row(row) for name, row in CLIENT_REQUESTS.items()},
        "ServerRequest": {name: _row(row) for name, row in SERVER_REQUESTS.items()},
        "ServerNotification": {
            name: _row(row, notification=True) for name, row in SERVER_NOTIFICATIONS.items()
        },
    }
    from_client = [row.params for row in CLIENT_REQUESTS.values()]
    from_client += [row.response for row in SERVER_REQUESTS.values()]
    from_server = [row.response for row in CLIENT_REQUESTS.values()]
    from_server += [row.params for row in SERVER_REQUESTS.values()]
    from_server += [row.notification for row in SERVER_NOTIFICATIONS.values()]

    lenient = _definitions(from_client + from_server, _AsReceived)
    types = _definitions(from_client + from_server, _AsSent)
    types |= reachable(lenient, [kind.__name__ for kind in from_client])
    types |= {kind: _envelopes(kind, rows) for kind, rows in methods.items()}
    return {"$schema": DIALECT, "methods": methods, "$defs": dict(sorted(types.items()))}


def reachable(types: dict[str, Schema], names: list[str]) -> dict[str, Schema]:
    """These types and all that they refer to."""
    found: dict[str, Schema] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = types[name]
            waiting += re.findall(r'"#/\$defs/([^"]+)"', json.dumps(types[name]))
    return dict(sorted(found.items()))


class _AsReceived(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _AsSent(_AsReceived):
    def field_is_required(self, field: Any, total: bool) -> bool:
        return field.get("serialization_exclude_if") is None


def _definitions(kinds: list[type[Wire]], style: type[GenerateJsonSchema]) -> dict[str, Schema]:
    _, schema = models_json_schema([(kind, "validation") for kind in kinds], schema_generator=style)
    definitions: dict[str, Schema] = schema["$defs"]
    return definitions


def _row(method: Method, *, notification: bool = False) -> Schema:
    suffixes = {"params": "Params", "response": "Response"}
    row: Schema = {
        part: {"$ref": f"#/$defs/{method.stem}{suffix}"}
        for part, suffix in ({"params": "Notification"} if notification else suffixes).items()
    }
    if method.experimental:
        row["experimental"] = True
    if method.extension:
        row["extension"] = method.extension
    return row


def _envelopes(kind: str, rows: dict[str, Schema]) -> Schema:
    identity = {"id": {"type": ["string", "integer"]}} if kind.endswith("Request") else {}
    # A client may leave out params that it has nothing to put in.
    required = [*identity, "method", *(["params"] if kind.startswith("Server") else [])]
    return {
        "oneOf": [
            {
                "type": "object",
                "properties": {**identity, "method": {"const": name}, "params": row["params"]},
                "required": required,
            }
            for name, row in rows.items()
        ]
    }
