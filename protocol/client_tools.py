"""Tools that the client carries out: its own dynamic tools, and questions for the user."""

from typing import Any, Literal

from protocol.base import Wire
from protocol.items import AboutItem, DynamicContent, InTurn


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


class DynamicToolCallParams(InTurn):
    call_id: str
    namespace: str | None = None
    tool: str
    arguments: Any


class DynamicToolCallResponse(Wire):
    content_items: list[DynamicContent]
    success: bool


class QuestionOption(Wire):
    label: str
    description: str = ""


class Question(Wire):
    id: str
    header: str
    question: str
    options: list[QuestionOption] | None = None
    # Whether the user may write an answer of their own.
    is_other: bool = True
    is_secret: bool = False


class ToolRequestUserInputParams(AboutItem):
    questions: list[Question]
    is_blocking: bool = True


class Answer(Wire):
    answers: list[str]


class ToolRequestUserInputResponse(Wire):
    answers: dict[str, Answer]
