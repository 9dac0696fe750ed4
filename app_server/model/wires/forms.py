"""Names, ids and arguments in the forms that providers accept, on any wire. Pure."""

import hashlib
import os
import re

from pydantic_core import from_json

from app_server.model.dialects import Dialect
from app_server.model.items import Call, CustomSpec, FunctionSpec, Part, Text
from app_server.model.payloads import Json, encode, table

_LONGEST_ID = 64
_IMAGE_LEFT_OUT = "[An image was left out: this model cannot see images.]"
_RAW_INPUT: Json = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
}


def visible_parts(content: list[Part], dialect: Dialect) -> list[Part]:
    if dialect.images:
        return content
    return [part if isinstance(part, Text) else Text(text=_IMAGE_LEFT_OUT) for part in content]


def name_of(call: Call) -> str:
    """A model may call any name at all, and providers check the names in history."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:_LONGEST_ID] or "_"


def arguments_object(call: Call) -> str:
    """Servers that apply a chat template refuse, for ever, arguments that are not an object."""
    if call.custom:
        return encode({"input": call.arguments}).decode()
    if not call.arguments.strip():
        return "{}"
    try:
        if isinstance(from_json(call.arguments.encode(), allow_inf_nan=False), dict):
            return call.arguments
    except ValueError:
        pass
    return encode({"invalid_arguments": call.arguments}).decode()


def parameters_of(spec: FunctionSpec | CustomSpec, dialect: Dialect) -> Json:
    """A tool's schema as a function. One that takes raw text gets it in a single argument."""
    parameters = spec.parameters if isinstance(spec, FunctionSpec) else _RAW_INPUT
    if not dialect.optional_arguments and isinstance(required := parameters.get("required"), list):
        properties = table(parameters.get("properties")).items()
        return parameters | {"properties": {k: v for k, v in properties if k in required}}
    return parameters


def service_tier(name: str | None) -> str | None:
    return "priority" if name == "fast" else name


def fresh_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


def short_id(identifier: str) -> str:
    if len(identifier) <= _LONGEST_ID:
        return identifier
    digest = hashlib.sha256(identifier.encode(errors="replace")).hexdigest()
    return f"{identifier[:24]}_{digest[:32]}"
