"""The canonical form of what a model reads and writes. Threads are stored in this form."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from protocol.base import Omittable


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


class Native(Frozen):
    """What a provider sent with an item that has no canonical form. Only it gets that back."""

    provider: str
    wire: str
    members: dict[str, Any]
    of_message: dict[str, Any] = {}  # Over Chat Completions: those of the message that held it.


class Output(Frozen):
    """An item that a model may have made."""

    native: Omittable[Native] = None


class Message(Output):
    type: Literal["message"] = "message"
    role: Role
    content: list[Part]
    id: str | None = None
    phase: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, Text))


class Reasoning(Output):
    type: Literal["reasoning"] = "reasoning"
    id: str | None = None
    summary: list[str] = []
    content: list[str] = []
    encrypted: str | None = None
    provider: str | None = None  # Only the provider that encrypted it can read it.
    label: Omittable[str] = None  # The member, part or tag that it came in, and goes back in.


class Call(Output):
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


class Opaque(Output):
    """An item of the provider's own, such as a web search or a compaction, sent back as it came."""

    type: Literal["opaque"] = "opaque"
    provider: str
    raw: dict[str, Any]


class Configuration(Frozen):
    """The effort and the output format from here on, for a model that can be told in its input."""

    type: Literal["configuration"] = "configuration"
    effort: str | None = None
    output_schema: dict[str, Any] | None = None


ModelItem = Annotated[
    Message | Reasoning | Call | CallOutput | Opaque | Configuration, Field(discriminator="type")
]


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
    allowed_domains: tuple[str, ...] = ()


ToolSpec = Annotated[FunctionSpec | CustomSpec | WebSearchSpec, Field(discriminator="type")]
