"""From the Responses API's items to canonical ones. Whatever has no canonical form is `Opaque`."""

import re
from typing import Any

from app_server.model.events import Usage
from app_server.model.items import (
    Call,
    CallOutput,
    Image,
    Message,
    ModelItem,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
)
from app_server.model.payloads import Json, count, decode, encode, string, table, tables

_ROLES: dict[str, Role] = {
    "system": "developer",
    "developer": "developer",
    "user": "user",
    "assistant": "assistant",
}
_LEADING_PLACEHOLDER = re.compile(r"\A\s*(\{\s*\}\s*)+(?=\{)")


def parse_item(raw: Json, provider: str) -> ModelItem:
    """Any input or output item that came from `provider`. Raises ValueError if it is malformed."""
    kind = string(table(raw).get("type")) or ("message" if "role" in table(raw) else "")
    match kind:
        case "":
            raise ValueError("an item must be an object with a `type`")
        case "message":
            return _message(raw)
        case "reasoning":
            return Reasoning(
                id=string(raw.get("id")) or None,
                summary=texts(raw.get("summary")),
                content=texts(raw.get("content")),
                encrypted=string(raw.get("encrypted_content")) or None,
                provider=provider,
            )
        case "function_call" | "custom_tool_call":
            name, namespace = _required(raw, "name"), string(raw.get("namespace"))
            return Call(
                call_id=_required(raw, "call_id"),
                # The name of an MCP tool starts with its server's, which some models split off.
                name=f"{namespace.rstrip('_')}__{name}" if namespace.startswith("mcp__") else name,
                arguments=arguments_of(raw),
                custom=kind == "custom_tool_call",
            )
        case "function_call_output" | "custom_tool_call_output":
            return CallOutput(
                call_id=_required(raw, "call_id"),
                content=_parts(raw.get("output")),
                custom=kind == "custom_tool_call_output",
            )
    return Opaque(provider=provider, raw=raw)


def parse_usage(raw: Any) -> Usage | None:
    """Token counts under the names of either API."""
    raw = table(raw)
    inputs = table(raw.get("input_tokens_details") or raw.get("prompt_tokens_details"))
    outputs = table(raw.get("output_tokens_details") or raw.get("completion_tokens_details"))
    read = count(raw.get("input_tokens") or raw.get("prompt_tokens"))
    written = count(raw.get("output_tokens") or raw.get("completion_tokens"))
    # DeepSeek's name for it, and Kimi's.
    cached = raw.get("prompt_cache_hit_tokens") or raw.get("cached_tokens")
    usage = Usage(
        input=read,
        cached=count(inputs.get("cached_tokens") or cached),
        cache_write=count(inputs.get("cache_write_tokens")),
        # Gemini counts its thinking only in the total.
        output=max(written, count(raw.get("total_tokens")) - read) if read else written,
        reasoning=count(outputs.get("reasoning_tokens")),
        cost=_charge(raw),
    )
    return usage if usage.input or usage.output else None


def arguments_of(call: Json) -> str:
    """A call's input as text, although some servers send the parsed object."""
    value = call.get("arguments") or call.get("input") or ""
    return value if isinstance(value, str) else encode(value).decode()


def without_placeholder(arguments: str) -> str:
    """Streamed arguments, less the `{}` that some servers send before or after the real ones."""
    arguments = _LEADING_PLACEHOLDER.sub("", arguments)
    before = arguments.removesuffix("{}")
    return before if before != arguments and isinstance(decode(before), dict) else arguments


def texts(content: Any) -> list[str]:
    """The text of each part, whether content is a string, a list of them or a list of objects."""
    parts = content if isinstance(content, list) else [content] if content else []
    return [
        string(part.get("text") or part.get("refusal")) if isinstance(part, dict) else string(part)
        for part in parts
    ]


def _charge(usage: Json) -> float | None:
    """With the user's own key behind it, OpenRouter's `cost` is only its fee."""
    parts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append(table(usage.get("cost_details")).get("upstream_inference_cost"))
    known = all(isinstance(part, int | float) and 0 <= part < 1e6 for part in parts)
    return sum(parts) if known else None


def _message(raw: Json) -> Message:
    role = _ROLES.get(string(raw.get("role")))
    if role is None:
        raise ValueError(f"a message's `role` must be one of {', '.join(_ROLES)}")
    phase = raw.get("phase")
    return Message(
        role=role,
        content=_parts(raw.get("content")),
        id=string(raw.get("id")) or None,
        phase=known_phase(phase) if role == "assistant" else None,
    )


def known_phase(phase: Any) -> str | None:
    return phase if phase in ("commentary", "final_answer") else None


def _parts(content: Any) -> list[Part]:
    if isinstance(content, str):
        return [Text(text=content)]
    if not isinstance(content, list):
        raise ValueError("an item's content must be a string or a list")
    parts: list[Part] = []
    for part in tables(content):
        if url := string(part.get("image_url")):
            parts.append(Image(url=url, detail=string(part.get("detail")) or None))
        elif "text" in part or "refusal" in part:
            parts.append(Text(text=texts([part])[0]))
        else:
            parts.append(Text(text=f"[{string(part.get('type')) or 'content'} left out]"))
    return parts


def _required(raw: Json, member: str) -> str:
    if not (value := string(raw.get(member))):
        raise ValueError(f"a {raw['type']} item needs a `{member}`")
    return value
