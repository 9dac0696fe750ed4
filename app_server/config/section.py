"""The base of every table in `config.toml`."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticUseDefault

PathText = Annotated[str, Field(pattern=r"^[^\x00]+$")]


def _skip_placeholder(value: object) -> object:
    if value == "" or (isinstance(value, int | float) and value <= 0):
        raise PydanticUseDefault
    return value


# Codex accepts an empty text or a number below 1 for such a key, and people write them for "unset".
OR_PLACEHOLDER = BeforeValidator(_skip_placeholder)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
