"""OpenAI's Responses API: from canonical items to a request.

An item's bytes depend only on the item, the provider and the dialect, so each request extends the
last. Whatever an item holds, its bytes are ones that the dialect's servers accept.

OpenAI ties the items of a response together by id, and refuses one whose fellow is missing or has
lost its id. So items are sent with no id, each standing by itself, unless the model needs them as
they came. Whatever takes reasoning out of a history must also take away what is `native`.
"""

from collections.abc import Sequence

from app_server.model.dialects import Dialect
from app_server.model.events import Prompt
from app_server.model.items import (
    Call,
    CallOutput,
    Configuration,
    CustomSpec,
    FunctionSpec,
    Message,
    ModelItem,
    Opaque,
    Output,
    Part,
    Reasoning,
    Text,
    ToolSpec,
    message,
)
from app_server.model.payloads import Json, encode
from app_server.model.wires import forms, think_tags
from app_server.model.wires.base import ModelWire, Post, StreamReader, Target
from app_server.model.wires.responses_reader import ResponseReader

_COMPACTION_MEMBERS = ("model", "instructions", "tools", "reasoning", "prompt_cache_key")
_COMPACTION_TRIGGER = b'{"type":"compaction_trigger"}'


class ResponsesWire(ModelWire[bytes]):
    route = "responses"

    def render(self, item: ModelItem, target: Target) -> bytes | None:
        provider, dialect = target.provider, target.dialect
        if isinstance(item, Output) and (verbatim := _as_it_came(item, target)):
            return encode(verbatim)
        rendered: Json | None
        match item:
            case Message():
                rendered = _message(item, dialect)
            case Reasoning():
                readable = item.provider == provider and item.label != think_tags.LABEL
                rendered = _reasoning(item) if readable and dialect.replay_reasoning else None
            case Call():
                rendered = _call(item, dialect)
            case CallOutput():
                rendered = _output(item, dialect)
            case Opaque():
                rendered = _opaque(item, dialect) if item.provider == provider else None
            case Configuration():
                rendered = _update(item, dialect) if dialect.configuration_updates else None
        return encode(rendered) if rendered else None

    def request(self, prompt: Prompt, rendered: Sequence[bytes], target: Target) -> Post:
        return Post(self.route, _body(_members(prompt, target), rendered, target.dialect))

    def reader(self, target: Target) -> StreamReader:
        return ResponseReader(target)

    def compaction(self, prompt: Prompt, rendered: Sequence[bytes], target: Target) -> Post:
        dialect = target.dialect
        if dialect.configuration_updates and any(x.type == "configuration" for x in prompt.input):
            # The route for compaction refuses an input with updates in it.
            return self.request(prompt, [*rendered, _COMPACTION_TRIGGER], target)
        members = _members(prompt, target)
        members = {name: members[name] for name in _COMPACTION_MEMBERS if name in members}
        return Post("responses/compact", _body(members, rendered, dialect))


def _members(prompt: Prompt, target: Target) -> Json:
    """Everything in a request but its input."""
    dialect = target.dialect
    tools = _tools(prompt, dialect)
    summary = prompt.summary or dialect.default_summary
    enforced = dialect.schema_member != "instructions"
    flat: Json = {
        "model": target.model,
        "instructions": prompt.instructions if enforced else forms.with_schema(prompt),
        "tools": tools or None,
        "tool_choice": prompt.tool_choice if tools else None,
        "parallel_tool_calls": True if tools else None,
        "stream": True,
        "store": False,
        "max_output_tokens": dialect.answer_tokens,
        "prompt_cache_key": forms.short_id(prompt.cache_key),
        "service_tier": forms.service_tier(prompt.service_tier),
        "text.verbosity": target.verbosity,
    }
    if dialect.reasoning:
        flat["include"] = ["reasoning.encrypted_content"]
        flat["reasoning.effort"] = dialect.effort(prompt.effort)
        flat["reasoning.summary"] = None if summary == "none" else summary
        flat["reasoning.context"] = dialect.reasoning_context
    if enforced and prompt.output_schema is not None:
        schema = forms.named_schema(prompt.output_schema)
        flat["text.format"] = {"type": "json_schema", **schema}
        if dialect.schema_member == "response_format":
            flat["response_format"] = {"type": "json_schema", "json_schema": schema}
    return forms.nested(flat, dialect)


def _body(members: Json, rendered: Sequence[bytes], dialect: Dialect) -> bytes:
    if dialect.leading_instructions:
        leading = _message(message("developer", members.pop("instructions", "")), dialect)
        rendered = [encode(leading), *rendered] if leading else rendered
    return b"".join((encode(members)[:-1], b',"input":[', b",".join(rendered), b"]}"))


def _as_it_came(item: Output, target: Target) -> Json | None:
    """The reader left out the large members that the canonical item holds."""
    dialect, native = target.dialect, target.own(item)
    if not (native and dialect.verbatim_items and dialect.replay_reasoning):
        return None
    match item:
        case Reasoning():
            return native.members | {"encrypted_content": item.encrypted}
        case Call() if dialect.custom_tools or not item.custom:
            arguments = {"input" if item.custom else "arguments": item.arguments}
            # What may have had to be made legal is ours, unless a namespace is part of the name.
            call = _call(item, dialect)
            name = {} if native.members.get("namespace") else {"name": call["name"]}
            return call | native.members | name | arguments
        case Message():
            return native.members
        case Opaque() if dialect.web_search:
            return item.raw
    return None


def _update(item: Configuration, dialect: Dialect) -> Json:
    update: Json = {"type": "configuration_update"}
    if effort := dialect.effort(item.effort):
        update["reasoning"] = {"effort": effort}
    if item.output_schema is None:
        return update | {"text": {"format": {"type": "text"}}}
    schema = forms.named_schema(item.output_schema)
    return update | {"text": {"format": {"type": "json_schema", **schema}}}


def _message(item: Message, dialect: Dialect) -> Json | None:
    if item.role == "assistant":
        # As plain text it needs no id.
        said = {"type": "message", "role": "assistant", "content": item.text}
        return said | ({"phase": item.phase} if item.phase else {}) if item.text.strip() else None
    parts = map(_part, forms.visible_parts(item.content, dialect))
    content = [part for part in parts if part.get("text") != ""]
    role = item.role if dialect.developer_role else "user"
    return {"type": "message", "role": role, "content": content} if content else None


def _part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}


def _reasoning(item: Reasoning) -> Json | None:
    content = [{"type": "reasoning_text", "text": text} for text in item.content if text]
    if not (content or item.encrypted):
        return None  # Nothing is stored at the provider, so an id alone would be "not found".
    summary = [{"type": "summary_text", "text": text} for text in item.summary]
    rendered: Json = {"type": "reasoning", "summary": summary}
    if content:
        rendered["content"] = content
        if item.id:  # Servers of open models tie nothing to it, and some require it.
            rendered["id"] = forms.short_id(item.id)
    if item.encrypted:
        rendered["encrypted_content"] = item.encrypted
    return rendered


def _opaque(item: Opaque, dialect: Dialect) -> Json | None:
    if item.raw.get("type") != "web_search_call":
        return item.raw
    return {k: v for k, v in item.raw.items() if k != "id"} if dialect.web_search else None


def _call(item: Call, dialect: Dialect) -> Json:
    call = {"call_id": forms.short_id(item.call_id), "name": forms.name_of(item)}
    if dialect.tool_namespace:
        call["namespace"] = dialect.tool_namespace
    if item.custom and dialect.custom_tools:
        return {"type": "custom_tool_call", **call, "input": item.arguments}
    return {"type": "function_call", **call, "arguments": forms.arguments_object(item)}


def _output(item: CallOutput, dialect: Dialect) -> Json:
    parts = [_part(part) for part in forms.visible_parts(item.content, dialect)]
    only_text = all("text" in part for part in parts)
    custom = item.custom and dialect.custom_tools
    return {
        "type": "custom_tool_call_output" if custom else "function_call_output",
        "call_id": forms.short_id(item.call_id),
        "output": "\n".join(part["text"] for part in parts) if only_text else parts,
    }


def _tools(prompt: Prompt, dialect: Dialect) -> list[Json]:
    tools = [_tool(spec, dialect) for spec in prompt.tools]
    ours = [tool for tool in tools if "name" in tool]
    hosted = [tool for tool in tools if "name" not in tool and dialect.web_search]
    if ours and dialect.tool_namespace:
        about = {"name": dialect.tool_namespace, "description": "Tools on the user's machine."}
        ours = [{"type": "namespace", **about, "tools": ours}]
    return ours + hosted


def _tool(spec: ToolSpec, dialect: Dialect) -> Json:
    if not isinstance(spec, FunctionSpec | CustomSpec):
        only = (
            {"filters": {"allowed_domains": spec.allowed_domains}} if spec.allowed_domains else {}
        )
        return {"type": "web_search", "external_web_access": spec.live, **only}
    about = {"name": spec.name, "description": spec.description}
    if isinstance(spec, CustomSpec) and dialect.custom_tools:
        grammar = {"type": "grammar", "syntax": "lark", "definition": spec.grammar}
        return {"type": "custom", **about, "format": grammar}
    return {
        "type": "function",
        **about,
        "strict": False,
        "parameters": forms.parameters_of(spec, dialect),
    }
