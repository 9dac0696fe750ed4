"""The base of every wire type: snake_case in Python, camelCase on the wire."""

import json
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticSerializationError

from protocol.errors import INVALID_PARAMS, RpcError

T = TypeVar("T")


class Wire(BaseModel):
    """Unknown fields are ignored. Validators are built on first use, to keep start-up short."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    @classmethod
    def from_params(cls, params: Any) -> Self:
        try:
            return cls.model_validate({} if params is None else params)
        except ValidationError as error:
            raise RpcError(f"Invalid params: {explain(error)}", INVALID_PARAMS) from None

    def to_json(self) -> bytes:
        return dump(self)


def _check_absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise ValueError("must be an absolute path")
    return path


AbsolutePath = Annotated[str, AfterValidator(_check_absolute)]

# A member that is left out, not sent as null, when it has no value.
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


def dump(value: BaseModel) -> bytes:
    """JSON in UTF-8. A lone surrogate, as from a file name that is not UTF-8, becomes `?`."""
    try:
        return value.__pydantic_serializer__.to_json(value)
    except PydanticSerializationError:
        text = json.dumps(value.model_dump(), default=str, ensure_ascii=False)
        return text.encode(errors="replace")


def explain(error: ValidationError) -> str:
    """The first few faults, by field. Values are left out, since they may be keys."""
    faults = []
    for fault in error.errors(include_input=False)[:3]:
        field = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            faults.append(f"missing field `{field}`")
        else:
            faults.append(f"`{field}`: {fault['msg']}" if field else fault["msg"])
    return "; ".join(faults)
