"""Names, ids and arguments in the forms that providers accept, on any wire. Pure."""

import hashlib
import os
import re

from pydantic_core import from_json

from app_server.model.dialects import Dialect
from app_server.model.events import Prompt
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


def named_schema(schema: Json) -> Json:
    """Programs that were written for Codex look for this name."""
    return {"name": "codex_output_schema", "strict": True, "schema": schema}


def with_schema(prompt: Prompt) -> str:
    """The instructions, for a provider that cannot be given an output schema in any other way."""
    if prompt.output_schema is None:
        return prompt.instructions
    rule = "Your final answer must be JSON that fits this schema, with no other text or fence:"
    return f"{prompt.instructions}\n\n{rule}\n{encode(prompt.output_schema).decode()}"


def nested(flat: Json, dialect: Dialect) -> Json:
    """A request's members from paths such as `text.format`, as the dialect adds and omits them."""
    members: Json = {}
    for path, value in {**flat, **dialect.extra_members}.items():
        outer, _, name = path.rpartition(".")
        if value is None or path in dialect.omit or outer in dialect.omit:
            continue
        if outer:
            members[outer] = table(members.get(outer)) | {name: value}
        else:
            members[name] = value
    return members


def service_tier(name: str | None) -> str | None:
    return "priority" if name == "fast" else name


def fresh_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


def short_id(identifier: str) -> str:
    if len(identifier) <= _LONGEST_ID:
        return identifier
    return f"{identifier[:24]}_{_digest(identifier)[:32]}"


def plain_id(identifier: str) -> str:
    """Letters, digits, `_` and `-`. Ids that differ stay different."""
    if re.fullmatch(r"[\w-]{1,64}", identifier, re.A):
        return identifier
    return f"call_{_digest(identifier)[:32]}"


def nine_character_id(identifier: str) -> str:
    return identifier if re.fullmatch(r"[A-Za-z0-9]{9}", identifier) else _digest(identifier)[:9]


def _digest(identifier: str) -> str:
    return hashlib.sha256(identifier.encode(errors="replace")).hexdigest()
