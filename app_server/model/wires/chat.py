"""Chat Completions: from canonical items to a request.

The messages have the one shape that every chat template takes: a single system message, first;
no two user or assistant messages in a row; and each call's result straight after the call.
"""

from collections.abc import Sequence

from app_server.model.dialects import NOT_RESPONSES, Dialect
from app_server.model.events import Prompt
from app_server.model.items import (
    Call,
    CallOutput,
    Image,
    Message,
    ModelItem,
    Native,
    Part,
    Reasoning,
    Text,
    WebSearchSpec,
)
from app_server.model.payloads import Json, encode, table
from app_server.model.wires import forms, think_tags
from app_server.model.wires.base import ModelWire, Post, StreamReader, Target
from app_server.model.wires.chat_reader import REASONING_MEMBERS, ChatReader

# Google's stated value for a call that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_AFTER_RESULTS = "I have the results."


class ChatWire(ModelWire[Json]):
    """An item becomes a piece of a message, and neighbouring pieces are joined in the request."""

    route = "chat/completions"
    limits = NOT_RESPONSES

    def render(self, item: ModelItem, target: Target) -> Json | None:
        dialect = target.dialect
        match item:
            case Message(role="assistant") if item.text.strip():
                of_message = _returned(item, target).of_message
                return of_message | {"role": "assistant", "content": item.text}
            case Message(role="developer" | "user"):
                role = "system" if item.role == "developer" and dialect.developer_role else "user"
                parts = _parts(item.content, dialect)
                return {"role": role, "content": parts} if parts else None
            case Reasoning() if item.provider == target.provider and dialect.replay_reasoning:
                return _reasoning(item, target)
            case Call():
                return _call(item, target)
            case CallOutput():
                call_id, parts = _id(item.call_id, dialect), _parts(item.content, dialect)
                return {"role": "tool", "tool_call_id": call_id, "content": parts}
        return None

    def request(self, prompt: Prompt, rendered: Sequence[Json], target: Target) -> Post:
        dialect, tools = target.dialect, _tools(prompt, target.dialect)
        enforced = dialect.schema_member != "instructions"
        members = {
            "model": target.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": dialect.answer_tokens,
            "tools": tools or None,
            "tool_choice": prompt.tool_choice if tools else None,
            dialect.effort_member: dialect.effort(prompt.effort),
            "service_tier": forms.service_tier(prompt.service_tier),
            "response_format": _response_format(prompt, dialect) if enforced else None,
        }
        if dialect.cache_key_member:
            members[dialect.cache_key_member] = forms.short_id(prompt.cache_key)
        instructions = prompt.instructions if enforced else forms.with_schema(prompt)
        messages = _completed(_messages(instructions, rendered), dialect)
        return Post(self.route, encode(forms.nested(members, dialect) | {"messages": messages}))

    def reader(self, target: Target) -> StreamReader:
        return ChatReader(target)


def _returned(item: Message | Call, target: Target) -> Native:
    """The members that we do not know, if they are to go back to this provider."""
    native = target.own(item) if target.dialect.unknown_members else None
    return native or Native(provider=target.provider, wire=target.wire, members={})


def _reasoning(item: Reasoning, target: Target) -> Json | None:
    """It goes back in the form in which it came."""
    if not (thought := "".join(item.content)):
        return None
    if item.label == think_tags.LABEL:
        return {"role": "assistant", "content": f"{think_tags.OPEN}{thought}{think_tags.CLOSE}"}
    if item.label == "thinking":
        native = target.own(item)
        part = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        return {"role": "assistant", "content": [part | (native.members if native else {})]}
    return {"role": "assistant", item.label or "reasoning_content": thought}


def _call(item: Call, target: Target) -> Json:
    native = _returned(item, target)
    function = {"name": forms.name_of(item), "arguments": forms.arguments_object(item)}
    call = {
        "id": _id(item.call_id, target.dialect),
        "type": "function",
        **native.members,
        "function": function | table(native.members.get("function")),
    }
    return native.of_message | {"role": "assistant", "tool_calls": [call]}


def _id(call_id: str, dialect: Dialect) -> str:
    return (forms.nine_character_id if dialect.nine_character_ids else forms.short_id)(call_id)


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


def _response_format(prompt: Prompt, dialect: Dialect) -> Json | None:
    if prompt.output_schema is None or "text.format" in dialect.omit:
        return None
    return {"type": "json_schema", "json_schema": forms.named_schema(prompt.output_schema)}


def _messages(instructions: str, pieces: Sequence[Json]) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": instructions}]
    for piece in pieces:
        if piece["role"] == "assistant":
            _add_answer(_speaker(messages, "assistant"), piece)
        elif piece["role"] == "tool":
            _add_result(messages, piece)
        elif piece["role"] == "system" and len(messages) == 1:
            for part in piece["content"]:
                _extend(messages[0], "content", part.get("text", ""))
        else:
            _add_parts(_speaker(messages, "user"), piece["content"])
    return messages


def _completed(messages: list[Json], dialect: Dialect) -> list[Json]:
    """With stand-ins for whatever the provider demands and the history does not have."""
    completed: list[Json] = []
    for message in messages:
        follows_tool = message["role"] == "user" and completed[-1]["role"] == "tool"
        if follows_tool and not dialect.user_after_tool:
            completed.append({"role": "assistant", "content": _AFTER_RESULTS})
        if dialect.signed_calls and (calls := message.get("tool_calls")):
            calls[0] = {"extra_content": _NO_SIGNATURE} | calls[0]
        completed.append(message)
    for message in completed if dialect.reasoned_calls else ():
        if message["role"] == "assistant":
            message.setdefault("reasoning_content", " ")
    return completed


def _speaker(messages: list[Json], role: str) -> Json:
    if messages[-1]["role"] != role:
        messages.append({"role": role, "content": ""})
    return messages[-1]


def _extend(message: Json, member: str, text: str) -> None:
    message[member] = "\n\n".join(filter(None, (message.get(member), text)))


def _add_answer(message: Json, piece: Json) -> None:
    for member, value in piece.items():
        if member == "content":
            _add_parts(
                message, [{"type": "text", "text": value}] if isinstance(value, str) else value
            )
        elif member in REASONING_MEMBERS:
            _extend(message, member, value)
        elif isinstance(value, list) and isinstance(earlier := message.get(member, []), list):
            message[member] = earlier + value
        else:
            message[member] = value


def _add_parts(message: Json, parts: list[Json]) -> None:
    """Content stays a plain string, which is all that some servers take, while it is all text."""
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
        _add_parts(_speaker(messages, "user"), images)
