"""Tools that others declare, put in a form that every provider takes. Pure.

A name depends on its own parts alone, so it never changes when other tools come or go.
"""

import hashlib
import json
import re
from typing import Any

from app_server.model.items import FunctionSpec

MAX_NAME = 64
SHORTEST_OWNER = 16  # So much of a name's first parts is kept, however long the last one is.


def legal_name(*parts: str) -> str:
    """The parts joined by `__`. If that is illegal, too long or ambiguous, a hash ends it."""
    name = "__".join(parts)
    ambiguous = any("__" in part or part.endswith("_") for part in parts[:-1])
    if 0 < len(name) <= MAX_NAME and not ambiguous and name == legal_characters(name):
        return name
    mark = "_" + hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]
    # The last part says what the tool does, so the others give way first.
    room = MAX_NAME - len(mark)
    keep = max(room - len(parts[-1]) - 2, SHORTEST_OWNER)
    owner = "__".join(parts[:-1])[:keep]
    return legal_characters(f"{owner}__{parts[-1]}" if owner else name)[:room] + mark


def legal_characters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def function_spec(name: str, description: str, schema: object) -> FunctionSpec:
    """The schema is kept whole. It gains only what providers refuse a request for lacking."""
    parameters = _completed(schema) if isinstance(schema, dict) else {}
    parameters["type"] = "object"
    parameters["properties"] = parameters.get("properties") or {}
    if parameters.get("required") is None:
        parameters.pop("required", None)
    return FunctionSpec(name=name, description=description, parameters=parameters)


def _completed(schema: Any) -> Any:
    """A copy in which every array says what its items are, if only "anything"."""
    if isinstance(schema, list):
        return [_completed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        if key in copy:
            copy[key] = _completed(copy[key])
    for key in ("properties", "patternProperties", "$defs", "definitions"):
        if isinstance(members := copy.get(key), dict):
            copy[key] = {name: _completed(member) for name, member in members.items()}
    kind = copy.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        copy.setdefault("items", {})
    return copy
