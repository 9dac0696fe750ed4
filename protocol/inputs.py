"""What a user's message is made of."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire

ImageDetail = Literal["auto", "low", "high", "original"]


class ByteRange(Wire):
    start: int
    end: int


class TextElement(Wire):
    """A span of the text that the client shows specially. The server only keeps it."""

    byte_range: ByteRange
    placeholder: str | None = None


class TextInput(Wire):
    type: Literal["text"] = "text"
    text: str
    text_elements: Annotated[list[TextElement], Field(alias="text_elements")] = []


class ImageInput(Wire):
    type: Literal["image"] = "image"
    url: str
    detail: ImageDetail | None = None


class LocalImageInput(Wire):
    type: Literal["localImage"] = "localImage"
    path: str
    detail: ImageDetail | None = None


class SkillInput(Wire):
    type: Literal["skill"] = "skill"
    name: str
    path: str


class MentionInput(Wire):
    type: Literal["mention"] = "mention"
    name: str
    path: str


UserInput = Annotated[
    TextInput | ImageInput | LocalImageInput | SkillInput | MentionInput,
    Field(discriminator="type"),
]
