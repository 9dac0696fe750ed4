"""What a server returned, for the model and for the client. Pure."""

import json
from contextlib import suppress

from app_server.excerpts import shorten
from app_server.model.items import Part, Text
from app_server.workspace.images import image_part
from protocol.items import McpToolCallResult
from protocol.mcp import Json

MAX_ITEM_BYTES = 1024 * 1024


def result_parts(result: Json) -> list[Part]:
    parts = [_content_part(content) for content in result["content"]]
    structured = result.get("structuredContent")
    if structured is not None and not any(_repeats(part, structured) for part in parts):
        parts.append(Text(text=json.dumps(structured, ensure_ascii=False)))
    if result.get("isError"):
        parts.insert(0, Text(text="The tool reported an error:"))
    return parts


def resource_part(resource: Json) -> Part:
    if "text" in resource:
        return Text(text=f"Resource {resource['uri']}:\n{resource['text']}")
    kind = resource.get("mimeType", "of an unknown type")
    if kind.startswith("image/"):
        return image_part(resource["blob"])
    return Text(text=f"[The resource {resource['uri']} is binary ({kind}) and was left out.]")


def item_result(result: Json) -> McpToolCallResult:
    """The result as it came, unless it is too large to store and send with every read."""
    whole = McpToolCallResult.model_validate(result)
    if len(whole.to_json()) <= MAX_ITEM_BYTES:
        return whole
    texts = (part.text if isinstance(part, Text) else "[image]" for part in result_parts(result))
    text = shorten("\n".join(texts), MAX_ITEM_BYTES // 2)
    return McpToolCallResult(content=[{"type": "text", "text": text}])


def _content_part(content: Json) -> Part:
    match content.get("type"):
        case "text":
            return Text(text=content["text"])
        case "image":
            return image_part(content["data"])
        case "resource":
            return resource_part(content["resource"])
        case "resource_link":
            return Text(text=json.dumps(content, ensure_ascii=False))
        case kind:
            return Text(text=f"[Content of type {kind} was left out.]")


def _repeats(part: Part, structured: object) -> bool:
    """Servers are told to give a structured result as text too, and the model needs it once."""
    if not isinstance(part, Text):
        return False
    readings: list[object] = [part.text]
    with suppress(ValueError, RecursionError):
        readings.append(json.loads(part.text))
    return any(structured in (reading, {"result": reading}) for reading in readings)
