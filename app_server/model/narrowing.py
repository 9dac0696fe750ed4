"""From a provider's refusal of a form to the dialect that does without it. Pure."""

import math
import re

from app_server.model.dialects import Changes, Dialect
from app_server.model.faults import Fault

_REFUSED = r"(?=.*(support|unknown|unrecogni[sz]ed|unexpected|not (allowed|permitted)|invalid))"
_NO_SUCH_FIELD = (
    r"(?=.*(extra inputs are not permitted|property \S+ is unsupported|extra_forbidden"
    r"|additional properties are not allowed|unknown (name|field|parameter)))"
)
# A form that the provider's words show it cannot take, and the dialect that does without.
_REFUSED_FORMS: tuple[tuple[str, Changes], ...] = (
    (
        r".*(system|developer)\W+(message|role)s?\b.*(first|beginning|start|only|must)"
        rf"|{_REFUSED}.*(\brole\b.{{0,40}}developer|developer\W+role|'developer'|message role)"
        r"|.*roles must alternate",
        {"developer_role": False},
    ),
    (
        r".*(image inputs?|images|vision|multimodal)\W+(is |are )?(not |un)supported"
        r"|.*not (support|accept) (images|vision)|.*not a multimodal model|.*support image input",
        {"images": False},
    ),
    (
        r".*(does not support (thinking|reasoning)|encrypted content is not supported with this)",
        {"reasoning": False},
    ),
    (r".*reasoning_content.{0,40}(is missing|must be passed back)", {"reasoned_calls": True}),
    (rf"{_REFUSED}.*reasoning_content", {"replay_reasoning": False}),
    (r".*missing a thought.signature", {"signed_calls": True}),
    (r".*role \W?user\W? after (role )?\W?tool", {"user_after_tool": False}),
    (r".*tool call id.{0,120}length of 9", {"nine_character_ids": True}),
    (rf"{_REFUSED}.*(configuration_update|compaction_trigger)", {"configuration_updates": False}),
    (rf"{_NO_SUCH_FIELD}.*cache_control", {"cache_marks": False}),
    (rf"{_NO_SUCH_FIELD}.*eager_input_streaming", {"extra_tool_members": {}}),
    (rf"{_REFUSED}.*adaptive", {"thinking": "budget"}),
    (rf"{_NO_SUCH_FIELD}.*messages\b.*\W(reasoning|reasoning_text)\W", {"replay_reasoning": False}),
    (rf"{_NO_SUCH_FIELD}.*messages\b", {"unknown_members": False}),
    (
        r".*response_format type is unavailable|.*json mode cannot be combined with tool"
        r"|.*not support (response.format \W?json_schema|structured outputs?|output format)",
        {"schema_member": "instructions"},
    ),
    (rf"{_REFUSED}.*(web_search|external_web_access)", {"web_search": False}),
    (rf"{_REFUSED}.*(custom.tool|[\"'`]custom[\"'`]|type\W+custom\b)", {"custom_tools": False}),
    (
        rf"{_REFUSED}.*(tool.type|tools\W\d+\W+type)|.*only \W?function\W? tools",
        {"custom_tools": False, "web_search": False},
    ),
)
# Members that a request can do without. `store: false` is a promise, and so is not among them.
_DISPENSABLE = (
    "reasoning.summary",
    "reasoning.context",
    "reasoning.effort",
    "reasoning_effort",
    "text.verbosity",
    "include",
    "prompt_cache_key",
    "parallel_tool_calls",
    "stream_options",
    "thinking.display",
    "output_config.effort",
    "max_tokens",
)
_NO_SUCH_MEMBER = (
    r"(unsupported|unknown|unrecogni[sz]ed)[ _](request )?(parameter|field|argument|capability)"
    r"|extra inputs are not permitted|must be verified to generate|property \S+ is unsupported"
)
_NO_EFFORT = re.compile(
    r"effort\W* (is|are) not supported"
    r"|not support (the )?(parameter )?\W?(reasoning.?)?effort\W*( parameter|$)",
    re.I,
)
# The most output that the model allows, in Anthropic's words and in DeepSeek's.
_LONGEST_OUTPUT = re.compile(r"max_tokens(?:: \d+ > | is \[1, )(\d+)")


def narrowing(fault: Fault, dialect: Dialect) -> Changes:
    """What to change in `dialect` so as to avoid the form that was refused, if anything."""
    if fault.info not in ("badRequest", "internalServerError"):
        return {}
    # Nearly every 400 is of this type, so its "invalid" is not about a form that the text names.
    evidence = fault.evidence.replace("invalid_request_error", "")
    for pattern, changes in _REFUSED_FORMS:
        in_use = any(getattr(dialect, name) != value for name, value in changes.items())
        if in_use and re.match(pattern, evidence, re.I | re.S):
            return changes
    if re.search(_NO_SUCH_MEMBER, evidence, re.I):
        for member in _DISPENSABLE:
            if member not in dialect.omit and re.search(rf"\b{member}\b", evidence):
                return {"omit": dialect.omit | {member}}
    if dialect.takes_effort and _NO_EFFORT.search(evidence):
        return {"omit": dialect.omit | {"reasoning.effort"}}
    if found := _LONGEST_OUTPUT.search(evidence):
        longest = int(found[1])
        return {"max_output": longest} if 0 < longest < (dialect.max_output or math.inf) else {}
    # An effort that the user chose is theirs to change. Our own default gives way.
    usual = dialect.effort(None)
    refused = rf"{_REFUSED}(?=.*effort)((?!supported values).)*\W{usual}\W"
    if usual and re.match(refused, evidence, re.I | re.S):
        return {"efforts": ()}
    return {}
