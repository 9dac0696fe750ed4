"""What a server returned, for the model and for the client. Pure."""

import json
from collections.abc import Callable
from contextlib import suppress

from app_server.excerpts import shorten
from app_server.model.items import Part, Text
from app_server.workspace.images import image_or_note
from protocol.items import McpToolCallResult
from protocol.mcp import Json

MAX_ITEM_BYTES = 1024 * 1024


_ImageReader = Callable[[str], list[Part]]


def result_parts(result: Json, image: _ImageReader = image_or_note) -> list[Part]:
    """This decodes images, so call it in a worker thread."""
    parts = [part for content in result["content"] for part in _content_parts(content, image)]
    structured = result.get("structuredContent")
    if structured is not None and not any(_repeats(part, structured) for part in parts):
        parts.append(Text(text=json.dumps(structured, ensure_ascii=False)))
    if result.get("isError"):
        parts.insert(0, Text(text="The tool reported an error:"))
    return parts


def _resource_parts(resource: Json, image: _ImageReader) -> list[Part]:
    if "text" in resource:
        return [Text(text=f"Resource {resource['uri']}:\n{resource['text']}")]
    kind = resource.get("mimeType", "of an unknown type")
    if kind.startswith("image/"):
        return image(resource["blob"])
    return [Text(text=f"[The resource {resource['uri']} is binary ({kind}) and was left out.]")]


def item_result(result: Json) -> McpToolCallResult:
    """The result as it came, unless it is too large to store and send with every read."""
    whole = McpToolCallResult.model_validate(result)
    if len(whole.to_json()) <= MAX_ITEM_BYTES:
        return whole
    parts = result_parts(result, lambda encoded: [Text(text="[image]")])
    texts = (part.text for part in parts if isinstance(part, Text))
    text = shorten("\n".join(texts), MAX_ITEM_BYTES // 2)
    return McpToolCallResult(content=[{"type": "text", "text": text}])


def _content_parts(content: Json, image: _ImageReader) -> list[Part]:
    match content.get("type"):
        case "text":
            return [Text(text=content["text"])]
        case "image":
            return image(content["data"])
        case "resource":
            return _resource_parts(content["resource"], image)
        case "resource_link":
            return [Text(text=json.dumps(content, ensure_ascii=False))]
        case kind:
            return [Text(text=f"[Content of type {kind} was left out.]")]


def _repeats(part: Part, structured: object) -> bool:
    """Servers are told to give a structured result as text too, and the model needs it once."""
    if not isinstance(part, Text):
        return False
    readings: list[object] = [part.text]
    with suppress(ValueError, RecursionError):
        readings.append(json.loads(part.text))
    return any(structured in (reading, {"result": reading}) for reading in readings)
