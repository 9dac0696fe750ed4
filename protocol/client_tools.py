"""Tools that the client carries out: its own dynamic tools, and questions for the user."""

from typing import Any, Literal

from protocol.base import Wire


class DynamicFunction(Wire):
    type: Literal["function"] = "function"
    name: str
    description: str
    input_schema: Any


class DynamicNamespace(Wire):
    type: Literal["namespace"] = "namespace"
    name: str
    description: str
    tools: list[DynamicFunction]


DynamicToolSpec = DynamicFunction | DynamicNamespace
