"""Anthropic's Messages API, with a model that ties its thinking to all that came before."""

import re
from itertools import pairwise

from anthropic.types import ModelInfo, RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import TypeAdapter

from benchmarks.claude_cache import PromptCache, message_events, named_events
from protocol.conformance.exchange import new_id
from protocol.conformance.replies import http, raw
from tests.model.sdk_types import fits
from tests.model.stand_ins.base import StandIn, demand

EVENT = TypeAdapter(RawMessageStreamEvent)
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error"}


def blocks_of(body):
    """Each block with its role, and without its cache mark."""
    return [
        (message["role"], {name: it for name, it in block.items() if name != "cache_control"})
        for message in body["messages"]
        for block in message["content"]
    ]


def head_of(body):
    return [body.get("tools"), [block["text"] for block in body.get("system", [])]]


def model_info(name, window, longest, adaptive):
    def can(supported):
        return {"supported": supported}

    levels = {level: can(adaptive) for level in ("low", "medium", "high", "xhigh", "max")}
    kinds = {"adaptive": can(adaptive), "enabled": can(not adaptive)}
    abilities = {"effort": can(adaptive) | levels, "thinking": can(True) | {"types": kinds}}
    about = {"id": name, "type": "model", "display_name": name.title(), "lifecycle": "active"}
    about |= {"created_at": "2026-01-01T00:00:00Z", "max_input_tokens": window}
    about["max_tokens"] = longest
    ModelInfo.model_validate(about)
    return about | {"capabilities": abilities | {"image_input": can(True)}}


class Anthropic(StandIn):
    id, wire, route = "anthropic", "anthropic", "messages"
    model, window = "claude-sonnet-5-6", 1_000_000

    def __init__(self):
        super().__init__()
        self.cache = PromptCache()
        self.signature_of_call = {}
        self.demands_thinking = True

    def check_key(self, request):
        demand(request.headers.get("x-api-key") == self.key, "invalid x-api-key", 401)
        demand(request.headers.get("anthropic-version"), "anthropic-version: header is required")

    def error(self, status, message):
        error = {"type": ERROR_TYPES[status], "message": message}
        return http(status, {"type": "error", "error": error, "request_id": "req_1"})

    def listing(self, request):
        if request.query == "after_id=claude-haiku-4-5":
            return {"data": [model_info(self.model, self.window, 100_000, True)], "has_more": False}
        first = model_info("claude-haiku-4-5", 200_000, 64_000, False)
        return {"data": [first], "has_more": True, "last_id": first["id"]}

    def check(self, request):
        body, messages = request.body, request.body["messages"]
        demand(fits(body, MessageCreateParamsStreaming), "The body does not fit the SDK's types.")
        demand(body["max_tokens"] <= 100_000, f"max_tokens: {body['max_tokens']} > 100000")
        demand(body["thinking"]["type"] == "adaptive", "This model takes no thinking budget.")
        demand(messages[0]["role"] == "user", "The first message must be the user's.")
        demand(messages[-1]["role"] == "user", "This model does not support prefill.")
        for tool in body.get("tools", []):
            at_root = tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}
            demand(not at_root, "input_schema does not support these at the top level")
        for before, message in pairwise([{"content": []}, *messages]):
            calls = [x["id"] for x in before["content"] if x["type"] == "tool_use"]
            results = [x.get("tool_use_id") for x in message["content"]]
            demand(sorted(results[: len(calls)], key=str) == sorted(calls), "Results come first.")
            demand(not any(results[len(calls) :]), "A tool_result has no tool_use before it.")
        blocks = blocks_of(body)
        ids = [block["id"] for _, block in blocks if block["type"] == "tool_use"]
        demand(len(ids) == len(set(ids)), "tool_use ids must be unique")
        demand(body.get("tools") or not ids, "A history with calls needs `tools`.")
        for place, (_, block) in enumerate(blocks):
            self._check_block(block, head_of(body), blocks[:place])

    def _check_block(self, block, head, before):
        match block["type"]:
            case "text":
                demand(block["text"].strip(), "text content blocks must be non-empty")
            case "tool_use":
                demand(re.fullmatch(r"[\w-]{1,64}", block["id"], re.A), "The id is malformed.")
                signatures = {None, *(earlier.get("signature") for _, earlier in before)}
                thought = self.signature_of_call.get(block["id"]) in signatures
                demand(thought or not self.demands_thinking, "A call came without its thinking.")
            case "tool_result" if block.get("is_error"):
                kinds = {part["type"] for part in block["content"]}
                demand(kinds == {"text"}, "all content must be type `text` if `is_error` is true")
            case "thinking":
                intact = block["signature"] == self.seal(head, before, block["thinking"])
                demand(intact, "The thinking block is bound to a different conversation.")
                self.returned += 1

    def stream(self, request, answer):
        body, thought = request.body, f"thought-of-{self.id}"
        signature = self.seal(head_of(body), blocks_of(body), thought)
        blocks = [{"type": "thinking", "thinking": thought, "signature": signature}]
        blocks += [{"type": "text", "text": answer.text}] if answer.text else []
        for name, arguments in answer.all_calls([tool["name"] for tool in body.get("tools", [])]):
            self.signature_of_call[call_id := new_id("toolu")] = signature
            blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        events = message_events(blocks, self.cache.usage(body))
        assert all(map(EVENT.validate_python, events))
        events.insert(1, {"type": "ping"})
        return [raw(named_events(events[:-3])), answer.hold or [], raw(named_events(events[-3:]))]
