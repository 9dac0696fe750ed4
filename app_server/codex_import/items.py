"""A rollout's items and settings, in our forms. Pure."""

import shlex
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from app_server.agent.history import Record
from app_server.codex_import.files import Line
from app_server.ids import new_id
from app_server.model.items import Message
from app_server.model.parsing import parse_item
from app_server.settings import Settings
from protocol.items import ThreadItem

Json = dict[str, Any]

# How Codex's own context messages begin. They describe its tools and sandbox, and we send our own.
_CONTEXT = ("# AGENTS.md instructions", "<environment_context>", "<user_instructions>")
# Notes in the user's role. The model keeps them, but the user never said them.
_NOTES = ("<turn_aborted>", "<user_action>", "<user_shell_command>", "<skill>")

_THREAD_ITEM = TypeAdapter[ThreadItem](ThreadItem)


def model_record(raw: Json, provider: str) -> Record | None:
    try:
        item = parse_item(raw, provider)
    except ValueError:
        return None
    if not isinstance(item, Message) or item.role == "assistant":
        return Record(item=item)
    if item.role == "developer" or item.text.startswith(_CONTEXT):
        return None
    return Record(item=item, topic=None if item.text.startswith(_NOTES) else "request")


def editor_item(line: Line) -> ThreadItem | None:
    """None for a line that is no item, or an item of a kind that we do not have."""
    try:
        stored = line.type == "item_completed"
        fields = _stored_item(line.payload["item"]) if stored else _legacy(line)
        return _THREAD_ITEM.validate_python(fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def with_context(settings: Settings, context: Json) -> Settings:
    """A setting that we cannot read, or a custom profile, leaves the safe one that was there."""
    profile = (context.get("active_permission_profile") or {}).get("id", ":")
    sandbox = context.get("sandbox_policy") if profile.startswith(":") else {"type": "read-only"}
    wanted = {
        "cwd": context.get("cwd"),
        "model": context.get("model"),
        "effort": context.get("effort"),
        "approval_policy": context.get("approval_policy"),
        "reviewer": context.get("approvals_reviewer"),
        "developer_instructions": context.get("developer_instructions"),
        "sandbox": sandbox and sandbox | {"type": _camel(sandbox.get("type", ""))},
    }
    for name, value in wanted.items():
        try:
            settings = Settings.model_validate(dict(settings) | {name: value})
        except ValidationError:
            continue
    return settings


def _stored_item(item: Json) -> Json:
    kind = item["type"][0].lower() + item["type"][1:]
    fields = item | {"type": kind}
    if duration := item.get("duration"):
        fields["duration_ms"] = duration["secs"] * 1000 + duration["nanos"] // 1_000_000
    if "status" in item:
        fields["status"] = _camel(item["status"] or "completed")
    match kind:
        case "userMessage":
            fields["content"] = list(map(_input, item["content"]))
        case "agentMessage":
            fields["text"] = "".join(part["text"] for part in item["content"])
        case "reasoning":
            fields |= {"summary": item["summary_text"], "content": item.get("raw_content") or []}
        case "commandExecution":
            fields["command"] = shlex.join(item["command"])
            fields["cwd"] = unquote(item["cwd"].removeprefix("file://"))
            fields["source"] = _camel(item.get("source", "agent"))
        case "fileChange":
            fields["changes"] = [_change(*each) for each in sorted(item["changes"].items())]
        case "webSearch" if item.get("action"):
            fields["action"] = item["action"] | {"type": _camel(item["action"]["type"])}
        case "enteredReviewMode":
            fields["review"] = item.get("user_facing_hint") or ""
        case "exitedReviewMode":
            fields["review"] = (item.get("review_output") or {}).get("overall_explanation", "")
    return fields


def _legacy(line: Line) -> Json | None:
    """Older rollouts keep events instead of items."""
    event, item_id = line.payload, new_id()
    match line.type:
        case "user_message":
            content = [{"type": "text", "text": event["message"]}]
            content += [{"type": "image", "url": url} for url in event.get("images") or ()]
            content += [{"type": "localImage", "path": x} for x in event.get("local_images") or ()]
            return {"type": "userMessage", "id": item_id, "content": content}
        case "agent_message":
            return {"type": "agentMessage", "id": item_id, "text": event["message"]}
        case "agent_reasoning":
            return {"type": "reasoning", "id": item_id, "summary": [event["text"]]}
        case "context_compacted":
            return {"type": "contextCompaction", "id": item_id}
    return None


def _input(part: Json) -> Json:
    if part["type"].endswith("audio"):
        return {"type": "text", "text": "[audio]"}
    return part | {"type": _camel(part["type"]), "url": part.get("image_url")}


def _change(path: str, change: Json) -> Json:
    kind = {"type": change["type"], "move_path": change.get("move_path")}
    return {"path": path, "kind": kind, "diff": change.get("unified_diff", change.get("content"))}


def _camel(name: str) -> str:
    return to_camel(name.replace("-", "_"))
