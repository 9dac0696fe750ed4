"""Checks the payload of a message against our own types, or against a generated JSON Schema."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Protocol

from jsonschema import ValidationError
from jsonschema.validators import validator_for
from pydantic import ValidationError as TypeFault

from protocol.base import explain
from protocol.methods import CLIENT_REQUESTS, SERVER_NOTIFICATIONS, SERVER_REQUESTS

from .expect import Json

Part = Literal["params", "response", "notification"]

# A result's type is named after its params' type, but for these.
RESULT_TYPES = {
    "account/logout": "LogoutAccountResponse",
    "config/batchWrite": "ConfigWriteResponse",
    "config/mcpServer/reload": "McpServerRefreshResponse",
    "config/value/write": "ConfigWriteResponse",
    "configRequirements/read": "ConfigRequirementsReadResponse",
}


class Schema(Protocol):
    def fault(self, method: str, part: Part, value: object) -> str | None:
        """Why `value` is not valid as this part of this method, or None."""


class OwnTypes:
    """Passes over methods that it does not know: a server may have more than we serve."""

    def fault(self, method: str, part: Part, value: object) -> str | None:
        if part == "notification":
            row = SERVER_NOTIFICATIONS.get(method)
        else:
            row = CLIENT_REQUESTS.get(method) or SERVER_REQUESTS.get(method)
        if row is None:
            return None
        text = json.dumps({} if value is None else value, ensure_ascii=False)
        try:
            kind = getattr(row, part)
            kind.model_validate_json(text.encode(errors="replace"), strict=True, by_name=False)
        except TypeFault as fault:
            return explain(fault)
        return None


class SchemaFolder:
    """What `app-server generate-json-schema --out FOLDER` wrote. Raises ValueError otherwise."""

    def __init__(self, folder: Path) -> None:
        paths = [*folder.glob("protocol.schema.json"), *sorted(folder.glob("*.schemas.json"))]
        bundles = (json.loads(path.read_bytes()) for path in paths)
        bundle = next((each for each in bundles if "ServerRequest" in _definitions(each)), None)
        if bundle is None:
            raise ValueError(f"{folder} holds no output of `app-server generate-json-schema`")
        self._root = validator_for(bundle)(bundle)
        self._definitions = _definitions(bundle)
        self._prefix = "#/$defs/" if "$defs" in bundle else "#/definitions/"
        self._parts: dict[tuple[str, Part], Json] = {}
        for method, params in self._variants("ServerNotification"):
            self._parts[method, "notification"] = params
        for method, params in (*self._variants("ClientRequest"), *self._variants("ServerRequest")):
            self._parts[method, "params"] = params
            self._parts[method, "response"] = self._result_of(method, params)

    def fault(self, method: str, part: Part, value: object) -> str | None:
        schema = self._parts.get((method, part))
        if schema is None:
            # A name with a vendor's prefix is an extension, which only its vendor's schema has.
            return None if method.startswith("treadle/") else "the schema has no such method"
        # Leaving params out says the same as sending none.
        instance: Any = {} if value is None and "$ref" in schema else value
        error = next(self._root.evolve(schema=schema).iter_errors(instance), None)
        if error is None:
            return None
        error = _cause(error)
        return f"`{'.'.join(map(str, error.absolute_path))}`: {error.message[-300:]}"

    def _variants(self, union: str) -> Iterator[tuple[str, Json]]:
        for variant in self._definitions[union]["oneOf"]:
            method = variant["properties"]["method"]
            yield method.get("const") or method["enum"][0], variant["properties"].get("params", {})

    def _result_of(self, method: str, params: Json) -> Json:
        params_type = params.get("anyOf", [params])[0].get("$ref", "").rpartition("/")[2]
        for name in (params_type.removesuffix("Params") + "Response", RESULT_TYPES.get(method)):
            if name in self._definitions.get("v2", {}):
                return {"$ref": f"{self._prefix}v2/{name}"}
            if name in self._definitions:
                return {"$ref": f"{self._prefix}{name}"}
        return {}


def _definitions(bundle: Json) -> Json:
    definitions: Json = bundle.get("$defs") or bundle.get("definitions", {})
    return definitions


def _cause(error: ValidationError) -> ValidationError:
    """Within a union, the error of the variant that the value meant to be."""
    other_variants = {
        each.relative_schema_path[0]
        for each in error.context
        if (each.validator == "type" and not each.relative_path)
        or (each.validator in ("enum", "const") and list(each.relative_path) == ["type"])
    }
    meant = [each for each in error.context if each.relative_schema_path[0] not in other_variants]
    return _cause(meant[0]) if meant else error
