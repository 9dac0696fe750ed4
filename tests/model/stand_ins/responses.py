"""The providers that are used over the Responses API."""

import json

from openai.types.responses.response_compact_params import ResponseCompactParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from protocol.conformance.exchange import is_output, new_id
from protocol.conformance.replies import Step, call, compacted, http, output_item, say, think
from tests.model.sdk_types import fits
from tests.model.stand_ins.base import StandIn, demand


class Responses(StandIn):
    wire, route = "responses", "responses"
    efforts = (None,)
    only_functions = True

    def __init__(self):
        super().__init__()
        self.made = {}  # Each output item by its id, or for a call, its call id.

    def check(self, request):
        body, unanswered = request.body, set()
        demand(fits(body, ResponseCreateParamsStreaming), "The body does not fit the SDK's types.")
        demand(body["store"] is False, "The conversation would be stored.")
        for holder in (body, *request.input):
            effort = holder.get("reasoning", {}).get("effort")
            if effort or holder is body:
                demand(effort in self.efforts, f"There is no effort {effort}.")
        kinds = {each["type"] for each in (*body.get("tools", []), *request.input)}
        foreign = kinds & {"custom", "custom_tool_call", "web_search", "configuration_update"}
        demand(not (self.only_functions and foreign), f"This is not known here: {foreign}")
        for item in request.input:
            if is_output(item):
                demand(item["call_id"] in unanswered, "An output has no call before it.")
                unanswered.remove(item["call_id"])
            elif "call_id" in item:
                demand(json.loads(item.get("arguments", "{}")) is not None, "Bad arguments.")
                unanswered.add(item["call_id"])
        demand(not unanswered, "No tool output found for a call.")
        self.check_own_rules(request)

    def check_own_rules(self, request):
        self.returned += sum(item["type"] == "reasoning" for item in request.input)

    def reasoning(self, request):
        return think(text=f"thought-of-{self.id}")

    def stream(self, request, answer):
        def remember(exchange):
            self.made |= {item.get("call_id", item["id"]): item for item in exchange.output}

        said = say(answer.text, *filter(None, [answer.hold])) if answer.text else []
        calls = [call(name, arguments) for name, arguments in answer.all_calls(request.tools)]
        return [self.reasoning(request), said, calls, Step(remember)]


class Xai(Responses):
    id, model, window = "xai", "grok-4.7", 500_000
    efforts = ("low", "medium", "high", "xhigh")

    def check_own_rules(self, request):
        demand(request.body["include"] == ["reasoning.encrypted_content"], "It would be lost.")
        for place, item in enumerate(request.input):
            made = self.made.get(item.get("call_id", item.get("id")))
            demand(is_output(item) or made in (None, item), "An item was changed on its way back.")
            if item["type"] == "reasoning":
                intact = item["encrypted_content"] == self.sealed(request, place)
                demand(intact, "The reasoning would be dropped: prefix_mismatch.")
                self.returned += 1

    def sealed(self, request, place):
        return self.seal()

    def reasoning(self, request):
        sealed = self.sealed(request, len(request.input))
        return think(f"thought-of-{self.id}", encrypted_content=sealed)


class OpenAI(Xai):
    """Where the service would only drop reasoning or miss its cache, this refuses."""

    id, model, window = "openai", "gpt-6.2-sol", 272_000
    efforts, only_functions = ("low", "medium", "high", "xhigh", "max"), False

    def __init__(self):
        super().__init__()
        self.server.always(self.guarded(self._compact), "/responses/compact")

    def check_own_rules(self, request):
        demand("instructions" not in request.body, "These would never be cached.")
        leading = request.input[0]
        demand(leading["role"] == "developer", "Standing instructions must come first.")
        demand(request.text.count(leading["content"][0]["text"]) == 1, "They are there twice.")
        kinds = [item["type"] for item in request.input]
        demand("compaction_trigger" not in kinds[:-1], "A trigger must be the final item.")
        super().check_own_rules(request)

    def sealed(self, request, place):
        body = request.body
        settings = body["reasoning"]["effort"], body.get("text", {}).get("format")
        return self.seal(body.get("tools"), settings, request.input[:place])

    def stream(self, request, answer):
        if request.input[-1]["type"] == "compaction_trigger":
            return output_item(self._compaction())
        return super().stream(request, answer)

    def _compact(self, request):
        demand(fits(request.body, ResponseCompactParams), "The body does not fit the SDK's types.")
        demand(b"configuration_update" not in request.raw, "Use a compaction_trigger instead.")
        return compacted(request.input[0], self._compaction())

    def _compaction(self):
        return {"type": "compaction", "id": new_id("cmp"), "encrypted_content": self.seal()}


class Local(Responses):
    model, window = "small", 65_536
    efforts = (None, "high")

    @property
    def address(self):
        return {"CODEX_OSS_BASE_URL": self.url}

    def check_key(self, request):
        demand("authorization" not in request.headers, "It was given no key.")

    def listing(self, request):
        return {"data": [{"id": "nomic-embed-text"}, {"id": self.model}]}


class Ollama(Local):
    id = "ollama"

    def __init__(self):
        super().__init__()
        loaded = {"name": self.model, "context_length": self.window}
        self.server.always(http(200, {"capabilities": ["vision", "thinking"]}), "/api/show")
        self.server.always(http(200, {"models": [loaded]}), "/api/ps")

    def check_own_rules(self, request):
        demand(not request.messages("developer"), "Its template would skip these.")
        super().check_own_rules(request)


class LmStudio(Local):
    id = "lmstudio"

    def __init__(self):
        super().__init__()
        about = {"id": self.model, "type": "vlm", "state": "loaded"}
        listing = {"data": [about | {"loaded_context_length": self.window}]}
        self.server.always(http(200, listing), "/api/v0/models")
