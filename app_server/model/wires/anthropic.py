"""Anthropic's Messages API: from canonical items to a request.

Each item becomes blocks that depend on nothing else, so each request's blocks extend the last's.
The cache depends on that, and so does every thinking block, which is tied to all before it.
"""

from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

from app_server.model.dialects import NOT_RESPONSES, Dialect
from app_server.model.events import Prompt
from app_server.model.items import (
    Call,
    CallOutput,
    CustomSpec,
    FunctionSpec,
    Image,
    Message,
    ModelItem,
    Part,
    Reasoning,
    Text,
    WebSearchSpec,
)
from app_server.model.payloads import Json, decode, encode, table, tables
from app_server.model.wires import forms
from app_server.model.wires.anthropic_reader import AnthropicReader
from app_server.model.wires.base import ModelWire, Post, StreamReader, Target

_MARK = {"cache_control": {"type": "ephemeral"}}
_USUAL_ANSWER_TOKENS = 32_000
_SMALLEST_BUDGET = 1024
_BUDGETS = {"minimal": _SMALLEST_BUDGET, "low": 4096, "medium": 12_000, "high": 31_000}
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_BY_BUDGET = {
    "thinking": "budget",
    "efforts": ("none", "low", "medium", "high"),
    "default_effort": "medium",
    "max_output": 64_000,
}


class Piece(NamedTuple):
    role: Literal["developer", "user", "assistant"]
    blocks: list[Json]


class AnthropicWire(ModelWire[Piece]):
    route = "messages"
    # Newer versions exist, but this is the one that other servers of the API know.
    headers = {"anthropic-version": "2023-06-01"}
    limits = {**NOT_RESPONSES, "prefill": False}
    # For gateways, whose lists say less of a model than Anthropic's does.
    models = (
        (
            "*claude-*",
            {
                "thinking": "adaptive",
                "efforts": ("low", "medium", "high", "xhigh", "max"),
                "default_effort": "high",
                "max_output": 128_000,
                "think_tags": False,
            },
        ),
        ("*claude-*-4[-.]6*", {"efforts": ("low", "medium", "high", "max")}),
        ("*claude-*-4[-.][0-5]*", _BY_BUDGET),
        ("*claude-3*", {"thinking": "unasked", "reasoning": False, "max_output": 4096}),
    )

    def render(self, item: ModelItem, target: Target) -> Piece | None:
        dialect = target.dialect
        match item:
            case Message():
                blocks = _blocks(item.content, dialect)
                return Piece(item.role, blocks) if blocks else None
            case Reasoning() if dialect.replay_reasoning and (native := target.own(item)):
                block = native.members
                if block["type"] == "thinking":
                    block = block | {"thinking": "".join(item.summary)}
                return Piece("assistant", [block])
            case Call():
                call = {"id": forms.plain_id(item.call_id), "name": forms.name_of(item)}
                arguments = decode(forms.arguments_object(item))
                return Piece("assistant", [{"type": "tool_use", **call, "input": arguments}])
            case CallOutput():
                return Piece("user", _result(item, dialect))
        return None

    def request(self, prompt: Prompt, rendered: Sequence[Piece], target: Target) -> Post:
        dialect = target.dialect
        opening = list(takewhile(lambda piece: piece.role == "developer", rendered))
        enforced = dialect.schema_member == "text.format"
        instructions = prompt.instructions if enforced else forms.with_schema(prompt)
        system = _blocks([Text(text=instructions)], dialect)
        messages = _messages(rendered[len(opening) :])
        if dialect.cache_marks:
            _mark(system, messages)
        system += [block for piece in opening for block in piece.blocks if "text" in block]
        tools = [_tool(x, dialect) for x in prompt.tools if not isinstance(x, WebSearchSpec)]
        max_tokens = dialect.answer_tokens or min(_USUAL_ANSWER_TOKENS, dialect.window // 4)
        members: Json = {
            "model": target.model,
            "max_tokens": max_tokens,
            "stream": True,
            "tools": tools or None,
            "tool_choice": {"type": prompt.tool_choice} if tools else None,
            "system": system or None,
            **_thinking(prompt, dialect, max_tokens),
        }
        if enforced and prompt.output_schema is not None:
            schema = {"type": "json_schema", "schema": prompt.output_schema}
            members["output_config.format"] = schema
        return Post(self.route, encode(forms.nested(members, dialect) | {"messages": messages}))

    def reader(self, target: Target) -> StreamReader:
        return AnthropicReader(target)

    def authorize(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}


def _blocks(content: list[Part], dialect: Dialect) -> list[Json]:
    """A text block that is blank would be refused."""
    return [
        _image(part) if isinstance(part, Image) else {"type": "text", "text": part.text}
        for part in forms.visible_parts(content, dialect)
        if isinstance(part, Image) or part.text.strip()
    ]


def _image(image: Image) -> Json:
    if not image.url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": image.url}}
    header, _, data = image.url.removeprefix("data:").partition(",")
    media_type = header.partition(";")[0].lower().replace("/jpg", "/jpeg")
    if media_type not in _IMAGE_TYPES or not header.endswith(";base64"):
        return {"type": "text", "text": "[An image was left out: its format cannot be read.]"}
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _result(item: CallOutput, dialect: Dialect) -> list[Json]:
    blocks = _blocks(item.content, dialect)
    result: Json = {"type": "tool_result", "tool_use_id": forms.plain_id(item.call_id)}
    if not item.failed:
        return [result | {"content": blocks} if blocks else result]
    # An error must have text and may hold nothing else, so its images follow the results.
    words = [block for block in blocks if "text" in block] or [{"type": "text", "text": "Failed."}]
    images = [block for block in blocks if "text" not in block]
    return [result | {"content": words, "is_error": True}, *images]


def _messages(pieces: Sequence[Piece]) -> list[Json]:
    """Few models take a system message among the others, so a developer's is sent as the user's."""
    messages = []
    for from_model, neighbours in groupby(pieces, lambda piece: piece.role == "assistant"):
        blocks = [block for piece in neighbours for block in piece.blocks]
        blocks.sort(key=lambda block: block["type"] != "tool_result")
        messages.append({"role": "assistant" if from_model else "user", "content": blocks})
    return messages


def _mark(system: list[Json], messages: list[Json]) -> None:
    """Ask for the cache at three points.

    The instructions are shared with other threads. The newest block is for the next request. The
    previous request's end is marked again because a mark finds only what is cached within about 20
    blocks before it, and one round of calls may add more.
    """
    said = [message["content"] for message in messages if message["role"] == "user"]
    for blocks in filter(None, [system, *said[-2:]]):
        blocks[-1] = blocks[-1] | _MARK


def _thinking(prompt: Prompt, dialect: Dialect, max_tokens: int) -> Json:
    effort = dialect.effort(prompt.effort)
    if not dialect.reasoning or dialect.thinking == "unasked" or effort == "none":
        return {}
    if dialect.thinking == "adaptive":
        display = "omitted" if prompt.summary == "none" else "summarized"
        thinking = {"thinking.type": "adaptive", "thinking.display": display}
        return thinking | {"output_config.effort": effort}
    # Thinking counts in `max_tokens`, and must leave room for the answer.
    budget = min(_BUDGETS.get(effort or "medium", _BUDGETS["high"]), max_tokens * 3 // 4)
    if budget < _SMALLEST_BUDGET:
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _tool(spec: FunctionSpec | CustomSpec, dialect: Dialect) -> Json:
    schema = _without_root_combinators(forms.parameters_of(spec, dialect))
    about = {"name": spec.name, "description": spec.description}
    return {**about, "input_schema": schema, **dialect.extra_tool_members}


def _without_root_combinators(schema: Json) -> Json:
    """They are refused there. Their properties stay on offer, and the description has the rest."""
    combined = {name: schema[name] for name in _COMBINATORS if name in schema}
    if not combined:
        return schema
    properties: Json = {}
    for branch in [*(each for listed in combined.values() for each in tables(listed)), schema]:
        properties |= table(branch.get("properties"))
    rule = f"The arguments must also fit this schema: {encode(combined).decode()}"
    description = f"{schema.get('description', '')} {rule}".strip()
    rest = {name: value for name, value in schema.items() if name not in combined}
    return rest | {"properties": properties, "description": description}
