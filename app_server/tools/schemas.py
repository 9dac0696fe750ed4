"""A tool's JSON Schema, derived from its argument model, in the plain form that all models take."""

from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema


@cache
def schema_of(arguments: type[BaseModel]) -> dict[str, Any]:
    """The result is shared, so it must not be changed."""
    schema = arguments.model_json_schema(schema_generator=_Plain)
    inlined: dict[str, Any] = _inlined(schema, schema.pop("$defs", {}))
    return inlined


class _Plain(GenerateJsonSchema):
    """No titles, docstrings, defaults or nulls: each would cost tokens in every request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        whole = super().model_schema(schema)
        return {key: whole[key] for key in whole if key not in ("title", "description")}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Several providers cannot follow a `$ref`."""
    if not isinstance(node, dict):
        return node
    members = dict(node)
    if reference := members.pop("$ref", None):
        members = definitions[reference.rpartition("/")[2]] | members
    return {key: _inlined(value, definitions) for key, value in members.items()}
