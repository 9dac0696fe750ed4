"""Chat Completions: from canonical items to a request.

The messages have the one shape that every chat template takes: a single system message, first;
no two user or assistant messages in a row; and each call's result straight after the call.
"""

from collections.abc import Sequence

from app_server.model.dialects import FUNCTIONS_ONLY, Dialect
from app_server.model.events import Prompt
from app_server.model.items import (
    Call,
    CallOutput,
    Image,
    Message,
    ModelItem,
    Part,
    Reasoning,
    Text,
    WebSearchSpec,
)
from app_server.model.payloads import Json, encode
from app_server.model.wires import forms
from app_server.model.wires.base import ModelWire, Post, StreamReader, Target
from app_server.model.wires.chat_reader import ChatReader

# A dialect's `omit` may also name these members as the Responses API does.
_ALSO_NAMED = {"reasoning_effort": "reasoning.effort", "response_format": "text.format"}


class ChatWire(ModelWire[Json]):
    """An item becomes a piece of a message, and neighbouring pieces are joined in the request."""

    limits = FUNCTIONS_ONLY

    def render(self, item: ModelItem, target: Target) -> Json | None:
        dialect = target.dialect
        match item:
            case Message(role="assistant"):
                return {"role": "assistant", "content": item.text} if item.text.strip() else None
            case Message():
                role = "system" if item.role == "developer" and dialect.developer_role else "user"
                parts = _parts(item.content, dialect)
                return {"role": role, "content": parts} if parts else None
            case Reasoning() if item.provider == target.provider and dialect.replay_reasoning:
                thought = "".join(item.content)
                return {"role": "assistant", "reasoning_content": thought} if thought else None
            case Call():
                function = {"name": forms.name_of(item), "arguments": forms.arguments_object(item)}
                call = {
                    "id": forms.short_id(item.call_id),
                    "type": "function",
                    "function": function,
                }
                return {"role": "assistant", "tool_calls": [call]}
            case CallOutput():
                call_id, parts = forms.short_id(item.call_id), _parts(item.content, dialect)
                return {"role": "tool", "tool_call_id": call_id, "content": parts}
        return None

    def request(self, prompt: Prompt, rendered: Sequence[Json], target: Target) -> Post:
        dialect, tools = target.dialect, _tools(prompt, target.dialect)
        members = {
            "model": target.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": tools,
            "tool_choice": tools and prompt.tool_choice,
            "reasoning_effort": dialect.reasoning and prompt.effort,
            "service_tier": forms.service_tier(prompt.service_tier),
            "response_format": _response_format(prompt),
            "messages": _messages(prompt.instructions, rendered, dialect),
        }
        sent = {
            name: value
            for name, value in members.items()
            if value and dialect.omit.isdisjoint((name, _ALSO_NAMED.get(name)))
        }
        return Post("chat/completions", encode(sent))

    def reader(self, provider: str) -> StreamReader:
        return ChatReader(provider)


def _parts(content: list[Part], dialect: Dialect) -> list[Json]:
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": part.url}}
        for part in forms.visible_parts(content, dialect)
        if isinstance(part, Image) or part.text
    ]


def _tools(prompt: Prompt, dialect: Dialect) -> list[Json]:
    functions = (
        {
            "name": x.name,
            "description": x.description,
            "parameters": forms.parameters_of(x, dialect),
        }
        for x in prompt.tools
        if not isinstance(x, WebSearchSpec)
    )
    return [{"type": "function", "function": function} for function in functions]


def _response_format(prompt: Prompt) -> Json | None:
    if prompt.output_schema is None:
        return None
    schema = {"name": "output", "strict": True, "schema": prompt.output_schema}
    return {"type": "json_schema", "json_schema": schema}


def _messages(instructions: str, pieces: Sequence[Json], dialect: Dialect) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": instructions}]
    for piece in pieces:
        if piece["role"] == "assistant":
            _add_answer(_speaker(messages, "assistant"), piece, dialect)
        elif piece["role"] == "tool":
            _add_result(messages, piece)
        elif piece["role"] == "system" and len(messages) == 1:
            for part in piece["content"]:
                _extend(messages[0], "content", part.get("text", ""))
        else:
            _add_user_parts(messages, piece["content"])
    return messages


def _speaker(messages: list[Json], role: str) -> Json:
    if messages[-1]["role"] != role:
        messages.append({"role": role, "content": ""})
    return messages[-1]


def _extend(message: Json, member: str, text: str) -> None:
    message[member] = "\n\n".join(filter(None, (message.get(member), text)))


def _add_answer(message: Json, piece: Json, dialect: Dialect) -> None:
    for member in piece.keys() & {"content", "reasoning_content"}:
        _extend(message, member, piece[member])
    if "tool_calls" in piece:
        message.setdefault("tool_calls", []).extend(piece["tool_calls"])
        if dialect.reasoned_calls:
            message.setdefault("reasoning_content", " ")


def _add_user_parts(messages: list[Json], parts: list[Json]) -> None:
    """Content stays a plain string, which is all that some servers take, until an image comes."""
    message = _speaker(messages, "user")
    for part in parts:
        content = message["content"]
        if "text" in part and isinstance(content, str):
            _extend(message, "content", part["text"])
            continue
        if isinstance(content, str):
            message["content"] = [{"type": "text", "text": content}] if content else []
        message["content"].append(part)


def _add_result(messages: list[Json], piece: Json) -> None:
    """A result holds only text, so its images follow in a user message."""
    images = [part for part in piece["content"] if "image_url" in part]
    text = "\n".join(part["text"] for part in piece["content"] if "text" in part)
    place = len(messages) - (messages[-1]["role"] == "user")
    messages.insert(place, piece | {"content": text or ("The image follows." if images else "")})
    if images:
        _add_user_parts(messages, images)
