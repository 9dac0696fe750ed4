"""The providers that are used over Chat Completions."""

import json
import re
from itertools import pairwise

from groq.types.chat.completion_create_params import CompletionCreateParams as GroqRequest
from mistralai.client.models import ChatCompletionStreamRequest as MistralRequest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openrouter.components import ChatRequest as OpenRouterRequest

from protocol.conformance.exchange import new_id
from protocol.conformance.replies import http, raw
from tests.model.sdk_types import fits, survives
from tests.model.stand_ins.base import StandIn, demand
from tests.model.streams import chunk, sse


def without(value, names):
    if isinstance(value, dict):
        return {name: without(it, names) for name, it in value.items() if name not in names}
    return [without(each, names) for each in value] if isinstance(value, list) else value


def assistants(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


class Chat(StandIn):
    wire, route = "chat", "chat/completions"
    own_members = ("reasoning_content",)  # Where it has no SDK: what it adds to OpenAI's types.
    efforts = ("low", "high", "max")
    enforces_schemas = False

    def __init__(self):
        super().__init__()
        self.thought = f"thought-of-{self.id}"
        self.made = set()  # The id of the first call of each of its answers.

    def check(self, request):
        body, unanswered = request.body, []
        demand(self.fits_types(body), "The body does not fit the SDK's types.")
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        demand(effort in self.efforts, f"There is no effort {effort}.")
        demand(self.sees_images or b"image_url" not in request.raw, "It cannot take that part.")
        demand(self.enforces_schemas or "response_format" not in body, "No json_schema here.")
        for message in body["messages"]:
            if message["role"] == "tool":
                demand(message["tool_call_id"] in unanswered, "A result has no call before it.")
                unanswered.remove(message["tool_call_id"])
                continue
            demand(not unanswered, "Every call must be followed by its result.")
            calls = message.get("tool_calls", [])
            demand(message["content"] or calls, "A message must not be empty.")
            unanswered = [call["id"] for call in calls]
            for call in calls:
                demand(json.loads(call["function"]["arguments"]) is not None, "Bad arguments.")
            if calls and calls[0]["id"] in self.made:
                demand(self.has_its_reasoning(message), "Its reasoning must be passed back.")
                self.returned += 1
        demand(not unanswered, "Every call must be followed by its result.")
        self.check_own_rules(body)

    def fits_types(self, body):
        return fits(without(body, self.own_members), CompletionCreateParamsStreaming)

    def check_own_rules(self, body):
        pass

    def has_its_reasoning(self, message):
        return message.get("reasoning_content") == self.thought

    def thinking(self):
        return [chunk(reasoning_content=text) for text in (self.thought[:5], self.thought[5:])]

    def call_id(self, name, index):
        return new_id("call")

    def calling(self, calls):
        chunks = []
        for index, call in enumerate(calls):
            name, text = call["function"].values()
            opening = call | {"index": index, "function": {"name": name, "arguments": ""}}
            rest = [{"index": index, "function": {"arguments": x}} for x in (text[:5], text[5:])]
            chunks += [chunk(tool_calls=[piece]) for piece in (opening, *rest)]
        return chunks

    def ending(self, reason, usage):
        return [chunk(reason), {"choices": [], "usage": usage}]

    def stream(self, request, answer):
        tools = [tool["function"]["name"] for tool in request.body.get("tools", [])]
        calls = [
            {
                "id": self.call_id(name, index),
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(answer.all_calls(tools))
        ]
        self.made.update(call["id"] for call in calls[:1])
        usage = {"prompt_tokens": len(request.raw) // 4, "completion_tokens": 50}
        rest = [*self.calling(calls), *self.ending("tool_calls" if calls else "stop", usage)]
        said = sse(*self.thinking(), chunk(role="assistant", content=answer.text))
        return [raw(said), answer.hold or [], raw(sse(*rest, "[DONE]"))]


class Gemini(Chat):
    id, model, window, base_path = "gemini", "gemini-3.8-flash", 1_000_000, "/v1beta/openai"
    own_members, efforts, enforces_schemas = ("extra_content",), ("low", "medium", "high"), True

    def error(self, status, message):
        return http(400, [{"error": {"code": 400, "message": message}}])

    def check_key(self, request):
        given = request.headers.get("authorization")
        demand(given == f"Bearer {self.key}", "Please pass a valid API key")

    def listing(self, request):
        return {"data": [{"id": f"models/{name}"} for name in ("embedding-001", self.model)]}

    def check_own_rules(self, body):
        for call in (x["tool_calls"][0] for x in assistants(body) if "tool_calls" in x):
            allowed = (self.seal(call["id"]), "skip_thought_signature_validator")
            demand(self._signature(call) in allowed, "Function call is missing a thought_signature")

    def has_its_reasoning(self, message):
        first, *others = message["tool_calls"]
        return self._signature(first) == self.seal(first["id"]) and not any(
            map(self._signature, others)
        )

    def thinking(self):
        return []

    def calling(self, calls):
        """Whole, with no index, and a signature on the first alone."""
        for first in calls[:1]:
            first["extra_content"] = {"google": {"thought_signature": self.seal(first["id"])}}
        return [chunk(tool_calls=[call]) for call in calls]

    def ending(self, reason, usage):
        return [chunk("stop") | {"usage": usage}]

    def _signature(self, call):
        return call.get("extra_content", {}).get("google", {}).get("thought_signature")


class OpenRouter(Chat):
    id, model, window = "openrouter", "anthropic/claude-sonnet-5.6", 900_000
    base_path, efforts, enforces_schemas = "/api/v1", ("low", "medium", "high"), True

    def listing(self, request):
        reasoning = {"supported_efforts": ["high", "medium", "low"], "default_effort": "medium"}
        entry = {"id": self.model, "context_length": self.window, "reasoning": reasoning}
        return {"data": [{"id": "openrouter/auto", "pricing": {"prompt": "-1"}}, entry]}

    def fits_types(self, body):
        return survives(body, OpenRouterRequest)

    def check_own_rules(self, body):
        demand(body.get("cache_control") == {"type": "ephemeral"}, "Nothing would be cached.")

    def details(self):
        text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        sealed = {"type": "reasoning.encrypted", "index": 1}
        whole = text | {"text": self.thought, "signature": self.seal()}
        return text, whole, [sealed | {"data": self.seal(number)} for number in (1, 2)]

    def has_its_reasoning(self, message):
        _, whole, sealed = self.details()
        return message.get("reasoning_details") == [whole, *sealed]

    def thinking(self):
        text, whole, sealed = self.details()
        pieces = self.thought[:5], self.thought[5:]
        chunks = [chunk(reasoning=x, reasoning_details=[text | {"text": x}]) for x in pieces]
        entries = [text | {"signature": whole["signature"]}, *sealed]
        return chunks + [chunk(reasoning_details=[entry]) for entry in entries]

    def ending(self, reason, usage):
        return super().ending(reason, usage | {"cost": 0.0125})


class DeepSeek(Chat):
    id, model, window, base_path = "deepseek", "deepseek-flash", 1_000_000, ""

    def check_own_rules(self, body):
        reasoned = all(message.get("reasoning_content") for message in assistants(body))
        demand(reasoned, "The `reasoning_content` in the thinking mode must be passed back.")
        demand("max_tokens" in body, "Only `max_tokens` is read.")

    def ending(self, reason, usage):
        hits = {"prompt_cache_hit_tokens": usage["prompt_tokens"] * 3 // 4}
        return [chunk(reason) | {"usage": usage | hits}]


class Moonshot(DeepSeek):
    id, model, window, base_path = "moonshot", "kimi-k3.1-pro", 1_048_576, "/v1"

    def call_id(self, name, index):
        return f"functions.{name}:{len(self.requests)}{index}"

    def ending(self, reason, usage):
        choice = chunk(reason)["choices"][0]
        return [{"choices": [choice | {"usage": usage | {"cached_tokens": 100}}]}]


class Zai(Chat):
    id, model, window, base_path = "zai", "glm-5.4", 1_000_000, "/api/paas/v4"
    own_members = ("reasoning_content", "thinking")

    def check_own_rules(self, body):
        kept = body.get("thinking") == {"type": "enabled", "clear_thinking": False}
        demand(kept, "Reasoning would be cleared between turns.")
        demand("max_tokens" in body, "Only `max_tokens` is read.")


class Mistral(Chat):
    id, model, window = "mistral", "mistral-large-latest", 262_144
    efforts, enforces_schemas = ("none", "high"), True

    def listing(self, request):
        abilities = {"completion_chat": True, "function_calling": True, "vision": True}
        entry = {"id": self.model, "capabilities": abilities, "max_context_length": self.window}
        ocr = {"id": "mistral-ocr", "capabilities": {"completion_chat": False}}
        return {"data": [ocr, entry | {"reasoning_efforts": list(self.efforts)}]}

    def error(self, status, message):
        return http(status, {"object": "error", "message": message, "type": "invalid_request"})

    def fits_types(self, body):
        return survives(body, MistralRequest)

    def check_own_rules(self, body):
        roles = [message["role"] for message in body["messages"]]
        demand(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
        demand(roles[-1] in ("user", "tool"), "Expected last role User or Tool")
        for call in (call for x in assistants(body) for call in x.get("tool_calls", [])):
            legal = re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"])
            demand(legal, f"Tool call id was {call['id']} but must be a-z, with a length of 9.")

    def call_id(self, name, index):
        return new_id("")[-9:]

    def part(self, text, **more):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **more}

    def has_its_reasoning(self, message):
        return message["content"][:1] == [self.part(self.thought, signature=self.seal())]

    def thinking(self):
        parts = self.part(self.thought[:5]), self.part(self.thought[5:], signature=self.seal())
        return [chunk(content=[part], metadata={"step": 1}) for part in parts]


class Groq(Chat):
    id, model, window, base_path = "groq", "openai/gpt-oss-120b", 131_072, "/openai/v1"
    efforts, sees_images = ("low", "medium", "high"), False

    def listing(self, request):
        limits = {"context_window": self.window, "max_completion_tokens": 65_536}
        return {"data": [{"id": "whisper-large-v3"}, {"id": self.model, **limits}]}

    def fits_types(self, body):
        return fits(body, GroqRequest)

    def has_its_reasoning(self, message):
        return message.get("reasoning") == self.thought

    def thinking(self):
        return [
            chunk(reasoning=x, channel="analysis") for x in (self.thought[:5], self.thought[5:])
        ]

    def ending(self, reason, usage):
        return [chunk(reason) | {"x_groq": {"usage": usage}}]
