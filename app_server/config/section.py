"""The base of every table in `config.toml`."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

PathText = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
