"""Putting an MCP server's own questions to the user.

They never carry `_meta`, which marks the gate's requests for approval. So a server cannot dress its
question up as an approval, which some clients accept unseen.
"""

from urllib.parse import urlsplit

from app_server.audience import AskError, Audience
from protocol.mcp import (
    Json,
    McpServerElicitationRequestParams,
    McpServerElicitationRequestResponse,
)
from protocol.policy import ApprovalPolicy, GranularApproval

# Clients refuse a form with any other keyword.
COMMON_KEYWORDS = ("type", "title", "description", "default")
FIELD_KEYWORDS = {
    "string": ("format", "minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "array": ("items", "minItems", "maxItems"),
}
CHOICE_KEYWORDS = ("enum", "enumNames", "oneOf")


async def relay_question(
    audience: Audience, policy: ApprovalPolicy, about: Json, question: Json
) -> Json:
    """The user's answer to a server. `about` names the thread, the turn and the server."""
    granular = isinstance(policy, GranularApproval) and policy.granular
    if policy == "never" or (granular and not granular.mcp_elicitations):
        return {"action": "decline"}
    params = McpServerElicitationRequestParams(**about, message=question["message"])
    if question.get("mode") != "url":
        params.requested_schema = _form(question["requestedSchema"])
    elif urlsplit(question["url"]).scheme in ("http", "https"):
        params.mode, params.url = "url", question["url"]
        params.elicitation_id = question.get("elicitationId", "")
    else:
        return {"action": "decline"}  # The client would hand it to whatever opens such links.
    try:
        reply = await audience.ask(params, McpServerElicitationRequestResponse)
    except AskError:
        return {"action": "cancel"}
    if reply.action == "accept" and params.mode == "form":
        return {"action": "accept", "content": reply.content or {}}
    return {"action": reply.action}


def _form(schema: Json) -> Json:
    fields = {name: _field(field) for name, field in schema.get("properties", {}).items()}
    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def _field(field: Json) -> Json:
    choice = any(keyword in field for keyword in CHOICE_KEYWORDS)
    own = CHOICE_KEYWORDS if choice else FIELD_KEYWORDS.get(field.get("type", ""), ())
    return {keyword: field[keyword] for keyword in (*COMMON_KEYWORDS, *own) if keyword in field}
