"""What each failure is taken to mean, and what the server then does about it."""

import json
import re
import socket
from email.utils import formatdate
from time import time

import pytest

from app_server.model.dialects import dialect_for
from app_server.model.faults import ReportedError, classify
from app_server.model.narrowing import narrowing
from protocol.conformance.replies import Hold, cut, fail, http, http_error, patch, pause, raw, say
from tests.model.streams import PIXEL, chat_says, chunk, piece, sse

pytestmark = pytest.mark.shared_server


def fault(status, message, headers=None, **members):
    report = ReportedError({"error": {"message": message, **members}}, status, headers)
    return classify(report, report.text, "P", "Check the key.")


def retries(turn):
    return [params["error"] for params in turn.sent("error") if params["willRetry"]]


@pytest.mark.parametrize(
    ("status", "message", "members", "meaning"),
    [
        (400, "Too long", {"code": "context_length_exceeded"}, "compact"),
        (400, "request (9 tokens) exceeds the available context size (8 tokens)", {}, "compact"),
        (400, "This model's maximum context length is 8 tokens.", {}, "compact"),
        (400, "prompt is too long: 9 tokens > 8 maximum", {}, "compact"),
        (None, "Your input exceeds the context window of this model.", {}, "compact"),
        (500, "Context size has been exceeded.", {"type": "server_error"}, "compact"),
        (413, "Payload Too Large", {}, "compact"),
        (400, "Your request exceeded model token limit: 20000", {}, "compact"),
        (
            400,
            "This model's maximum prompt length is 8 but the request contains 9 tokens.",
            {},
            "compact",
        ),
        (400, "Please reduce the length of the messages or completion.", {}, "compact"),
        (400, "Prompt too long", {}, "compact"),
        (400, "Prompt exceeds max length", {}, "compact"),
        (
            400,
            "Tokens to keep from the initial prompt is greater than the context length",
            {},
            "compact",
        ),
        (400, "Input is too long for requested model.", {}, "compact"),
        (400, "Range of input length should be [1, 8]", {}, "compact"),
        (
            400,
            "The input (9 tokens) is longer than the model's context length (8 tokens).",
            {},
            "compact",
        ),
        (400, "invalid params, context window exceeds limit", {}, "compact"),
        (400, "input length and `max_tokens` exceed context limit: 9 + 1 > 8", {}, "compact"),
        (400, "Invalid", {"code": "1261"}, "compact"),
        (413, "Over the limit for a minute", {"code": "rate_limit_exceeded"}, "compact"),
        (429, "Rate limit: too many tokens", {}, "retry"),
        (400, "Provider returned error", {"metadata": {"raw": "prompt is too long"}}, "compact"),
        (
            400,
            "No",
            {"code": "invalid_prompt", "metadata": {"error_type": "context_length_exceeded"}},
            "compact",
        ),
        (400, "Failed to call a function.", {"code": "tool_use_failed"}, "retry"),
        (None, "No", {"code": "tool_use_failed", "type": "invalid_request_error"}, "retry"),
        (None, "Internal", {"type": "api_error"}, "retry"),
        (400, "Your credit balance is too low.", {}, "usageLimitExceeded"),
        (400, "You have reached your specified API usage limits.", {}, "usageLimitExceeded"),
        (404, "model: claude-nope", {"type": "not_found_error"}, "modelNotFound"),
        (400, "API key not valid. Please pass a valid API key.", {}, "unauthorized"),
        (
            400,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            {},
            "drop reasoning",
        ),
        (400, "Item 'rs_1' was provided without its required following item.", {}, "repair"),
        (404, "Item with id 'rs_1' not found.", {}, "repair"),
        (None, "Bad picture", {"code": "invalid_image_format"}, "repair"),
        (500, "Failed to load image or audio file", {}, "repair"),
        (400, "Bad Request", {}, "repair"),
        (400, "Invalid schema", {"param": "text.format.schema"}, "badRequest"),
        (400, "Flagged", {"code": "invalid_prompt"}, "badRequest"),
        (429, "Slow down", {"code": "slow_down"}, "retry"),
        (409, "Conflict", {}, "retry"),
        (503, "Loading model", {"type": "unavailable_error"}, "retry"),
        (503, "Later", {"code": "subscription_sharing_usage_unavailable"}, "retry"),
        (None, "Upstream went away", {"code": 502}, "retry"),
        (None, "Something new", {}, "retry"),
        (429, "Spent", {"code": "credit_balance_exhausted"}, "usageLimitExceeded"),
        (429, "Spent", {"code": "subscription_sharing_usage_limit_exceeded"}, "usageLimitExceeded"),
        (404, "model 'nope' not found", {}, "modelNotFound"),
        (404, "File Not Found", {}, "badRequest"),
        (403, "No", {"code": "subscription_sharing_user_not_eligible"}, "unauthorized"),
        (400, "No", {"code": "bio_policy"}, "bioPolicy"),
    ],
)
def test_meaning(status, message, members, meaning):
    found = fault(status, message, **members)
    assert (found.remedy or ("retry" if found.transient else found.info)) == meaning
    assert message in found.message


def test_a_routers_error_has_the_words_of_the_provider_behind_it():
    inner = json.dumps({"error": {"message": "tools.0: no such type"}})
    found = fault(400, "Provider returned error", metadata={"raw": inner, "provider_name": "Maker"})
    assert found.message == "P (HTTP 400): Provider returned error (Maker: tools.0: no such type)"


def test_the_provider_may_say_whether_to_retry():
    assert fault(400, "x", {"x-should-retry": "true"}).transient
    assert not fault(500, "x", {"x-should-retry": "false"}).transient


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after": "1.5"}, "try again in 9s", 1.5),
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, "", 0),
        ({"retry-after": "nan"}, "", None),
        ({"retry-after": "soon"}, "Please try again in 1m2.5s.", 62.5),
        ({}, "Try again in 20ms", 0.02),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, "You exceeded your current quota.\nPlease retry in 23.5s.", 23.5),
    ],
)
def test_requested_wait(headers, message, seconds):
    assert fault(429, message, headers).wait == seconds


@pytest.mark.parametrize(
    ("status", "message", "changed"),
    [
        (500, "Jinja Exception: System message must be at the beginning.", ["developer_role"]),
        (400, "Unexpected message role.", ["developer_role"]),
        (500, "image input is not supported - hint: provide the mmproj", ["images"]),
        (400, '"granite" does not support thinking', ["reasoning"]),
        (400, "Encrypted content is not supported with this model.", ["reasoning"]),
        (400, "property 'reasoning_content' is unsupported", ["replay_reasoning"]),
        (400, "reasoning_content is missing in assistant tool call message", ["reasoned_calls"]),
        (400, "The `reasoning_content` must be passed back to the API.", ["reasoned_calls"]),
        (400, "Unexpected role 'user' after role 'tool'", ["user_after_tool"]),
        (400, "Tool call id was a but must be a-z, with a length of 9.", ["nine_character_ids"]),
        (400, "Function call is missing a thought_signature.", ["signed_calls"]),
        (400, "'messages.2': property 'channel' is unsupported", ["unknown_members"]),
        (400, "'messages.2': property 'reasoning' is unsupported", ["replay_reasoning"]),
        (400, "property 'stream_options' is unsupported", ["omit"]),
        (400, "system.0.cache_control: Extra inputs are not permitted", ["cache_marks"]),
        (400, "This response_format type is unavailable now", ["schema_member"]),
        (400, "max_tokens: 32000 > 8192, which is the maximum", ["max_output"]),
        (400, "Unsupported value: 'medium' for 'reasoning.effort'.", ["efforts"]),
        (400, "Unsupported effort 'none'. Supported values are: 'low', 'medium'.", []),
        (400, "`reasoning_effort` is not supported with this model", ["omit"]),
        (400, "Function tools with reasoning_effort are not supported here.", ["omit"]),
        (400, "Model grok-4 does not support parameter reasoningEffort.", ["omit"]),
        (400, "This model does not support effort level 'xhigh'.", []),
        (400, "No tool output found for custom tool call call_1.", []),
        (400, "Item 'ws_1' of type 'web_search_call' was provided without its reasoning.", []),
        (400, "Hosted tool 'web_search' is not supported with this model.", ["web_search"]),
        (400, "Invalid value: 'custom'. Supported values are: 'function'.", ["custom_tools"]),
        (400, "Invalid tools.3.type", ["custom_tools", "web_search"]),
        (400, "Unknown parameter: 'prompt_cache_key'.", ["omit"]),
        (400, "Unknown parameter: 'store'.", []),
        (400, "Unsupported value: 'none' for 'reasoning.effort'.", []),
        (400, "Invalid image. See https://developer.example.com/errors", []),
        (400, "This image is not supported. We do not support image/bmp.", []),
        (500, "Unexpected error in custom handler", []),
        (429, "Rate limit for web_search is not allowed to be passed", []),
    ],
)
def test_narrowing(status, message, changed):
    refusal = fault(status, message, type="invalid_request_error", code="invalid_request_error")
    assert list(narrowing(refusal, dialect_for("gpt-5.5"))) == changed


def test_a_requested_wait_is_kept(rig, model):
    def until_a_date(request):
        return http_error(503, "Later", None, {"Retry-After": formatdate(time() + 3, usegmt=True)})

    thread = rig.thread()
    in_a_header = http_error(429, "Later", headers={"Retry-After": "1"})
    for refusal in (in_a_header, until_a_date, fail("rate_limit_exceeded", "Try again in 1s.")):
        model.script(refusal)
        (retry,) = retries(thread.run())
        assert re.fullmatch(r"Reconnecting\.\.\. 1/\d in [1-3]\.\d s", retry["message"])
        refused, retried = model.requests[-2:]
        assert retried.received_at - refused.received_at >= 1


def test_an_idle_stream_is_dropped_and_retried(rig, model):
    rig.configure_provider(stream_idle_timeout_ms=1000)
    model.script(say("Hal", hold := Hold()))
    turn = rig.thread().run()
    hold.wait_dropped()
    assert turn.text == "Done."
    assert "stream_idle_timeout_ms" in json.dumps(retries(turn)[0])


@pytest.mark.parametrize(
    ("wire", "keep_alive"),
    [
        ("responses", b": still here\n\n"),
        ("responses", sse({"type": "keepalive"})),
        ("chat", sse(chunk(role="assistant", content=""))),
        ("anthropic", b'event: ping\ndata: {"type": "ping"}\n\n'),
    ],
)
def test_a_stream_of_nothing_but_keep_alives_times_out(rig, model, wire, keep_alive):
    rig.configure_provider(wire_api=wire, stream_idle_timeout_ms=1000, stream_max_retries=0)
    route = {"chat": "/chat/completions", "anthropic": "/messages"}.get(wire, "/responses")
    model.always([raw(keep_alive), pause(0.05)] * 10_000, route)
    assert "stream_idle_timeout_ms" in rig.thread().run(status="failed").error["message"]


def test_a_slow_stream_that_makes_progress_does_not_time_out(rig, model):
    rig.configure_provider(stream_idle_timeout_ms=2000, stream_max_retries=0)
    model.script(say(*"x" * 50, pace=0.05))
    assert rig.thread().run().text == "x" * 50


def test_an_unknown_member_goes_back_until_its_provider_refuses_it(rig, model):
    def answer(request):
        if len(request.body["messages"]) > 4 and b"seal" in request.raw:
            return http_error(400, "'messages.2': property 'seal' is unsupported")
        return raw(
            sse(chunk(content="Hi", seal="ab", kind="x"), chunk("stop", seal="cd", kind="x"))
        )

    rig.configure_provider(wire_api="chat")
    model.always(answer, "/chat/completions")
    thread = rig.thread()
    for _ in range(3):
        thread.run()
    said = [request.body["messages"][2] for request in model.requests_to("/chat/completions")[1:]]
    plain = {"role": "assistant", "content": "Hi"}
    assert said == [plain | {"seal": "abcd", "kind": "x"}] * 2 + [plain]


def test_a_server_can_be_given_its_own_word_for_a_whole_answer(rig, model):
    rig.configure_provider(wire_api="chat")
    model.always(raw(sse(chunk("finished", content="Hi"))), "/chat/completions")
    assert "(finished)" in rig.thread().run(status="failed").error["message"]
    rig.configure_provider(dialect={"finish_reasons": ["finished"]})
    assert rig.thread().run().text == "Hi"


def test_a_completed_response_outlives_its_connection(rig, model):
    ending = {"type": "response.completed", "response": {"output": [{"content": "Fine"}]}}
    thread = rig.thread()
    no_type = http(200, sse(ending).strip(), {"content-type": ""})
    mislabelled = [http(200, sse(ending), {"content-type": it}) for it in ("text/html", "x/json")]
    for reply in (no_type, *mislabelled, [raw(sse(ending)), cut()], [raw(sse(ending)), Hold()]):
        model.script(reply)
        turn = thread.run()
        assert (turn.text, retries(turn)) == ("Fine", [])


def test_a_server_that_is_down_is_named(rig):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        rig.configure_provider(base_url=url, request_max_retries=1)
        turn = rig.thread().run(status="failed")
    assert len(retries(turn)) == 1
    assert url in turn.error["message"]
    assert "httpConnectionFailed" in turn.error["codexErrorInfo"]


def test_a_web_page_is_not_mistaken_for_a_stream(rig, model):
    html = {"content-type": "text/html"}
    page = b"<style>.image_box {}</style><title>Bad gateway</title>"
    model.script(http(502, page, html), http(200, b"<p>Welcome</p>", html))
    turn = rig.thread().run(status="failed")
    (retried,) = retries(turn)
    assert retried["additionalDetails"] == "scripted (HTTP 502): Bad gateway"
    assert "base_url" in turn.error["message"]


def test_a_provider_that_refuses_late_developer_messages_still_hears_of_changes(rig, model):
    def has_a_late_one(request):
        return any(item.get("role") == "developer" for item in request.input[1:])

    model.when(has_a_late_one, http_error(400, "System message must be at the beginning."))
    thread = rig.thread()
    thread.run()
    turn = thread.run(sandboxPolicy={"type": "dangerFullAccess"})
    assert model.last.text.count("<permissions instructions>") == 2
    assert turn.sent("error") == []


def test_a_provider_that_takes_only_functions_still_gets_patches_applied(rig, model):
    def has_other_tools(request):
        return any(tool["type"] != "function" for tool in request.body["tools"])

    model.when(has_other_tools, http_error(400, "Only 'function' tools are supported."))
    model.script(patch("*** Add File: new.txt\n+hello"))
    rig.thread(sandbox="workspace-write").run()
    assert rig.read("new.txt") == "hello\n"
    assert list(map(has_other_tools, model.requests)) == [True, False, False]


def test_a_provider_that_wants_reasoning_with_every_call_takes_one_made_without(rig, model):
    def lacks_reasoning(request):
        calls = [it for it in request.body["messages"] if "tool_calls" in it]
        return not all(it.get("reasoning_content") for it in calls)

    def answer(request):
        refusal = http_error(400, "reasoning_content is missing in assistant tool call message")
        return refusal if lacks_reasoning(request) else chat_says("Fine")

    rig.configure_provider(wire_api="chat")
    calls = [piece(0, "a", name="f", arguments="{}")]
    model.script(raw(sse(chunk("tool_calls", tool_calls=calls))), path="/chat/completions")
    model.always(answer, "/chat/completions")
    assert rig.thread().run().text == "Fine"


def test_an_image_does_not_stop_a_text_only_model(rig, model):
    refusal = http_error(500, "image input is not supported")
    model.when(lambda request: b"input_image" in request.raw, refusal)
    turn = rig.thread().run([{"type": "text", "text": "See?"}, PIXEL])
    assert "cannot see images" in model.last.last_text
    assert (len(model.requests), turn.sent("error")) == (2, [])


def test_a_refusal_that_narrowing_does_not_cure_ends_the_turn(rig, model):
    model.always(http_error(400, "Unknown parameter: 'prompt_cache_key'."))
    assert "prompt_cache_key" in rig.thread().run(status="failed").error["message"]
    assert ["prompt_cache_key" in request.body for request in model.requests] == [True, False]
