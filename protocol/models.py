"""The models that a provider offers."""

from typing import Literal

from pydantic import NonNegativeInt

from protocol.base import Wire


class ReasoningEffortOption(Wire):
    reasoning_effort: str
    description: str


class Model(Wire):
    id: str
    model: str
    display_name: str
    description: str
    hidden: bool
    is_default: bool
    default_reasoning_effort: str
    supported_reasoning_efforts: list[ReasoningEffortOption]
    input_modalities: list[Literal["text", "image"]]
    supports_personality: bool = False


class ModelListParams(Wire):
    cursor: str | None = None
    limit: NonNegativeInt | None = None
    include_hidden: bool | None = None
    model_provider: str | None = None


class ModelListResponse(Wire):
    data: list[Model]
    next_cursor: str | None = None
