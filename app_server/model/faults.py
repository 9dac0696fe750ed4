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

from app_server.model.events import ModelError, Remedy
from app_server.model.payloads import count, decode, encode, string, table, tables
from protocol.turns import ErrorInfo

NO_SUCH_ROUTE = (404, 405, 501)
_MAY_MEAN_TOO_LONG = (None, 400, 422, 500)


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
        # A router's own words are general. The cause is in those of the provider behind it.
        metadata = table(error.get("metadata"))
        if kind := string(metadata.get("error_type") or outer.get("error_type")):
            self.code += f" {kind}"
        if raw := metadata.get("raw"):
            cause = ReportedError((decode(raw) or raw) if isinstance(raw, str) else raw)
            self.text += f" ({string(metadata.get('provider_name')) or 'upstream'}: {cause.text})"
            self.code += f" {cause.code}"
        self.param = string(error.get("param"))
        self.in_stream = status is None
        inner = count(outer.get("status")) or count(error.get("code"))
        self.status = status or (inner if 400 <= inner < 600 else None)
        self.headers = headers or {}


class Fault(ModelError):  # noqa: N818
    """A `ModelError` with what the retry policy needs to know. Its texts hold no key."""

    transient = False
    unexplained = False  # It fits no row, and its status is one that a long input may cause.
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
        r"insufficient_quota|credit.balance|billing_(hard_limit|error)|usage_limit_reached"
        r"|spend_limit|insufficient balance|specified (api |workspace )*usage limits",
        (402,),
        "Check your balance and limits with the provider.",
    ),
    # One request is over a whole minute's quota, so no wait would help.
    _Row("contextWindowExceeded", r"request too large for", (413,), remedy="compact"),
    _Row("rateLimitExceeded", r"rate_limit|slow_down", (429,), transient=True),
    _Row(
        "contextWindowExceeded",
        r"context_length_exceeded|exceed_context_size|maximum context length|request_too_large"
        r"|exceeds? (the )?[\w' ]{0,20}context|context (size|length|window) (has been )?exceeded"
        r"|context length of only|maximum model length|exceeds the maximum number of tokens"
        r"|(prompt|input) (is )?too long|prompt exceeds max length|maximum prompt length|^1261\b"
        r"|reduce the length of the messages|exceeded model token limit|range of input length"
        r"|(greater|longer) than the (model's )?context length|context window exceeds limit"
        r"|context_window_exceeded|maximum allowed input length|incomplete_model_length",
        remedy="compact",
    ),
    _Row(
        "unauthorized",
        r"invalid_api_key|authentication_error|api key (not valid|expired)"
        r"|(incorrect|pass a valid) api key",
        (401,),
        "{credentials}",
    ),
    _Row(
        "unauthorized", r"^permission_error", (403,), "Check that your account may use this model."
    ),
    _Row(
        "modelNotFound",
        r"model_not_found|DeploymentNotFound|model \S+ (not found|does not exist)"
        r"|not_found_error +model:|invalid.model\b|model not exist|is not a valid model",
        hint="Set `model` to one that this provider has. With Ollama, `ollama pull` it first.",
    ),
    _Row("serverOverloaded", r"overloaded", (529,), transient=True),
    _Row("cyberPolicy", r"^cyber_policy"),
    _Row("bioPolicy", r"^bio_policy"),
    _Row("misalignmentPolicyViolation", r"^misalignment_policy_violation"),
    _Row("badRequest", r"^(invalid_prompt|content_filter|content_policy|data_residency)"),
    # The model wrote something that its server could not use. Asked again, it writes anew.
    _Row(
        "other",
        r"tool_use_failed|output_parse_failed|json_validate_failed|malformed_function_call"
        r"|^incomplete_(schema_enforcement_failed|network_error|insufficient_system_resource)",
        transient=True,
    ),
    _Row(
        "other",
        r"^incomplete_(refusal|content_filter|sensitive)",
        hint="If it happens again, revert the turn that led to it, or choose another model.",
    ),
    _Row("other", r"^incomplete_", hint="Ask it to go on, or for less at a time."),
    _Row(
        "badRequest",
        r"bound to a different conversation|signature\W+in\W+thinking|thinking\W+blocks?\b",
        remedy="drop reasoning",
    ),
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
        hint='Check `base_url`, and `wire_api`: it may be "responses", "chat" or "anthropic".',
    ),
    _Row(
        "badRequest",
        statuses=(301, 302, 303, 307, 308),
        hint="Redirects are not followed, so that a key stays with its provider. Fix `base_url`.",
    ),
    _Row("badRequest", statuses=(407,), hint="Put the proxy's user name and password in its URL."),
)
_BAD_REQUEST = _Row("badRequest")
# Gateways refuse a bad image, stale reasoning or a long input with no more than "Bad Request".
_UNEXPLAINED = _Row("badRequest", remedy="repair")
_ABOUT_THE_INPUT = re.compile(r"$|input|messages|prompt$|contents|max_\w*tokens")
_SERVER_FAULT = _Row("internalServerError", transient=True)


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
    fault.unexplained = (
        row is _BAD_REQUEST or row is _SERVER_FAULT
    ) and status in _MAY_MEAN_TOO_LONG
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
    return _UNEXPLAINED if _ABOUT_THE_INPUT.match(report.param) else _BAD_REQUEST


def connection_fault(message: str, *, in_stream: bool, transient: bool = True) -> Fault:
    name = "responseStreamDisconnected" if in_stream else "httpConnectionFailed"
    fault = Fault(message, {name: {"httpStatusCode": None}})
    fault.transient, fault.in_stream = transient, in_stream
    return fault


def _requested_wait(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if phrase := re.search(
        r"(?:try again in|retry after|retry in) ((?:\d+(?:\.\d+)? ?[a-z]+)+)", text, re.I
    ):
        units = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
        spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|mil|s|m|h)", phrase[1].lower())
        return sum(float(amount) * units[unit] for amount, unit in spans)
    return None
