"""The base of every table in `config.toml`."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
