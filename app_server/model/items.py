"""The canonical form of what a model reads and writes. Threads are stored in this form."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Text(Frozen):
    type: Literal["text"] = "text"
    text: str


class Image(Frozen):
    type: Literal["image"] = "image"
    url: str
    detail: str | None = None


Part = Annotated[Text | Image, Field(discriminator="type")]
Role = Literal["developer", "user", "assistant"]


class Message(Frozen):
    type: Literal["message"] = "message"
    role: Role
    content: list[Part]
    id: str | None = None
    phase: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, Text))


class Reasoning(Frozen):
    type: Literal["reasoning"] = "reasoning"
    id: str | None = None
    summary: list[str] = []
    content: list[str] = []
    encrypted: str | None = None
    provider: str | None = None  # Only the provider that encrypted it can read it.


class Call(Frozen):
    type: Literal["call"] = "call"
    call_id: str
    name: str
    arguments: str  # As the model wrote them: JSON, or raw text for a custom tool.
    custom: bool = False


class CallOutput(Frozen):
    type: Literal["output"] = "output"
    call_id: str
    content: list[Part]
    custom: bool = False
    failed: bool = False


class Opaque(Frozen):
    """An item of the provider's own, such as a web search or a compaction, sent back as it came."""

    type: Literal["opaque"] = "opaque"
    provider: str
    raw: dict[str, Any]


ModelItem = Annotated[Message | Reasoning | Call | CallOutput | Opaque, Field(discriminator="type")]


def message(role: Role, text: str) -> Message:
    return Message(role=role, content=[Text(text=text)])


class FunctionSpec(Frozen):
    type: Literal["function"] = "function"
    name: str
    description: str
    parameters: dict[str, Any]


class CustomSpec(Frozen):
    """A tool whose input is raw text that follows a Lark grammar."""

    type: Literal["custom"] = "custom"
    name: str
    description: str
    grammar: str


class WebSearchSpec(Frozen):
    type: Literal["web_search"] = "web_search"
    name: Literal["web_search"] = "web_search"
    live: bool = False


ToolSpec = Annotated[FunctionSpec | CustomSpec | WebSearchSpec, Field(discriminator="type")]
