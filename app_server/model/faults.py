"""What a provider's failure means: whether to try again, what else may help, and what to tell.

Providers agree on neither status nor code, so the first row of a table that fits decides.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from app_server.model.dialects import Changes, Dialect
from app_server.model.events import ModelError, Remedy
from app_server.model.payloads import count, encode, string, table, tables
from protocol.turns import ErrorInfo

NO_SUCH_ROUTE = (404, 405, 501)


class ReportedError(Exception):
    """A failure in the provider's own words, which may hold a key. `status` is None in a stream."""

    def __init__(
        self, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        outer = tables(body)[0] if tables(body) else table(body)
        error = table(outer.get("error")) or outer
        said = error.get("message") or outer.get("error") or outer.get("detail") or body
        self.text = said.strip() if isinstance(said, str) else encode(said).decode()
        self.code = f"{string(error.get('code'))} {string(error.get('type'))}"
        self.param = string(error.get("param"))
        self.in_stream = status is None
        inner = count(outer.get("status")) or count(error.get("code"))
        self.status = status or (inner if 400 <= inner < 600 else None)
        self.headers = headers or {}


class Fault(ModelError):  # noqa: N818
    """A `ModelError` with what the retry policy needs to know. Its texts hold no key."""

    transient = False
    in_stream = False  # Whether the provider had begun its answer.
    wait: float | None = None  # How long the provider asked us to wait, in seconds.
    status: int | None = None
    evidence = ""  # The provider's code, parameter and words, for matching.


class _Row(NamedTuple):
    info: ErrorInfo
    pattern: str = ""
    statuses: tuple[int, ...] = ()
    hint: str = ""
    transient: bool = False
    remedy: Remedy | None = None


_ROWS = (
    _Row(
        "usageLimitExceeded",
        r"subscription_sharing_usage_limit",
        hint="See your plan's usage at https://chatgpt.com/settings/usage.",
    ),
    _Row(
        "usageLimitExceeded",
        r"insufficient_quota|credit_balance|billing_hard_limit|usage_limit_reached|spend_limit",
        (402,),
        "Check your balance and limits with the provider.",
    ),
    _Row("rateLimitExceeded", r"rate_limit|slow_down", (429,), transient=True),
    _Row(
        "contextWindowExceeded",
        r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
        r"|exceeds? (the )?[\w' ]{0,20}context|context (size|length|window) (has been )?exceeded"
        r"|context length of only|maximum model length|exceeds the maximum number of tokens",
        (413,),
        remedy="compact",
    ),
    _Row("unauthorized", r"invalid_api_key|authentication_error", (401,), "{credentials}"),
    _Row("unauthorized", statuses=(403,), hint="Check that your account may use this model."),
    _Row(
        "modelNotFound",
        r"model_not_found|DeploymentNotFound|model \S+ (not found|does not exist)",
        hint="Set `model` to one that this provider has. With Ollama, `ollama pull` it first.",
    ),
    _Row("serverOverloaded", r"overloaded", (529,), transient=True),
    _Row("cyberPolicy", r"^cyber_policy"),
    _Row("bioPolicy", r"^bio_policy"),
    _Row("misalignmentPolicyViolation", r"^misalignment_policy_violation"),
    _Row("badRequest", r"^(invalid_prompt|content_filter|content_policy|data_residency)"),
    _Row("other", r"^incomplete_", hint="Ask it to go on, or for less at a time."),
    _Row(
        "badRequest",
        r"encrypted.content|required (following|'reasoning') item|item with id|\binput\[\d+\]"
        r"|item\['|type of 'item'|thought.signature|invalid.{0,12}image|image_\w+|\w+_image\b"
        r"|(process|decode|load|download)\w* (the )?image",
        remedy="repair",
    ),
    _Row(
        "badRequest",
        statuses=NO_SUCH_ROUTE,
        hint='Check `base_url`. If the server has only Chat Completions, set `wire_api = "chat"`.',
    ),
    _Row(
        "badRequest",
        statuses=(301, 302, 303, 307, 308),
        hint="Redirects are not followed, so that a key stays with its provider. Fix `base_url`.",
    ),
    _Row("badRequest", statuses=(407,), hint="Put the proxy's user name and password in its URL."),
)
_BAD_REQUEST = _Row("badRequest")
# Gateways refuse a bad image or stale reasoning with no more than "Bad Request".
_UNEXPLAINED = _Row("badRequest", remedy="repair")
_SERVER_FAULT = _Row("internalServerError", transient=True)

_REFUSED = r"(?=.*(support|unknown|unrecogni[sz]ed|unexpected|not (allowed|permitted)|invalid))"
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
    "reasoning.effort",
    "reasoning_effort",
    "text.verbosity",
    "include",
    "prompt_cache_key",
    "parallel_tool_calls",
    "stream_options",
)
_NO_SUCH_MEMBER = (
    r"(unsupported|unknown|unrecogni[sz]ed)[ _](request )?(parameter|field|argument|capability)"
    r"|extra inputs are not permitted|must be verified to generate"
)


def classify(report: ReportedError, text: str, provider: str, credentials_hint: str) -> Fault:
    """`text` is the report's, with keys taken out."""
    evidence = f"{report.code.strip()} {report.param} {text[:2000]}"
    status = report.status
    row = _row_for(report, evidence)
    origin = provider if report.in_stream else f"{provider} (HTTP {status})"
    hint = row.hint.format(credentials=credentials_hint)
    message = f"{origin}: {text[:1000] or 'no reason given'}\n{hint}".rstrip()
    fault = Fault(message, row.info, row.remedy)
    advice = report.headers.get("x-should-retry")
    fault.transient = advice == "true" or (row.transient and advice != "false")
    fault.in_stream, fault.status, fault.evidence = report.in_stream, status, evidence
    fault.wait = _requested_wait(report.headers, text)
    return fault


def _row_for(report: ReportedError, evidence: str) -> _Row:
    status = report.status
    for row in _ROWS:
        if status in row.statuses or (row.pattern and re.search(row.pattern, evidence, re.I)):
            return row
    lasting = "invalid" in report.code if status is None else status < 500
    if not lasting or status in (408, 409):
        return _SERVER_FAULT
    return _UNEXPLAINED if report.param in ("", "input", "messages") else _BAD_REQUEST


def connection_fault(message: str, *, in_stream: bool, transient: bool = True) -> Fault:
    name = "responseStreamDisconnected" if in_stream else "httpConnectionFailed"
    fault = Fault(message, {name: {"httpStatusCode": None}})
    fault.transient, fault.in_stream = transient, in_stream
    return fault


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
    return {}


def _requested_wait(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if phrase := re.search(
        r"(?:try again in|retry after) ((?:\d+(?:\.\d+)? ?[a-z]+)+)", text, re.I
    ):
        units = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
        spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|mil|s|m|h)", phrase[1].lower())
        return sum(float(amount) * units[unit] for amount, unit in spans)
    return None
