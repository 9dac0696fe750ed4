"""A short real conversation that shows whether calls, reasoning and the cache work on a provider.

It is three requests: a question that needs a tool, the tool's result, and a second turn. The tool
exists only here, so nothing runs on the user's machine.
"""

import secrets
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from app_server.config.schema import Config
from app_server.model.endpoint import Endpoint
from app_server.model.events import (
    Event,
    Finished,
    ModelError,
    Prompt,
    ReasoningDropped,
    Retrying,
    Usage,
)
from app_server.model.items import (
    Call,
    CallOutput,
    FunctionSpec,
    Message,
    ModelItem,
    Reasoning,
    Text,
    message,
)
from app_server.model.models import Models

_TOOL = FunctionSpec(
    name="read_label",
    description="Read the label on a numbered box.",
    parameters={"type": "object", "properties": {"box": {"type": "integer"}}, "required": ["box"]},
)
_QUESTION = "Call read_label for the box whose number is 17 times 3, then tell me its label."
_FOLLOW_UP = "Say that label once more, without calling the tool."
# Providers cache no prompt below some size, at most 4,096 tokens. A line is about 12.
_FILLER_LINES = 450


class Outcome(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str


async def check_live(models: Models, config: Config) -> AsyncIterator[Outcome]:
    step = "choosing a model"
    try:
        talk = _Talk(models, config, await models.open_endpoint(config, None, None))
        step = "the first request"
        calls = [x for x in await talk.ask(message("user", _QUESTION)) if isinstance(x, Call)]
        if not calls:
            text = f"{talk.endpoint.target.model} made no tool call, so it cannot work as an agent."
            yield Outcome("error", "calls", text)
            return
        step, label = "the request with the tool's result", f"heron-{secrets.randbelow(900) + 100}"
        answer = await talk.ask(*_results(calls, label))
        yield _calls(calls, answer, label)
        step, unanswered = "the second turn", [x for x in answer if isinstance(x, Call)]
        await talk.ask(*_results(unanswered, label), message("user", _FOLLOW_UP))
    except ModelError as error:
        yield Outcome("error", "live", f"Failed at {step}. {error.message}")
        return
    yield _reasoning(talk)
    yield _cache(talk.usages)
    yield await _model(talk)
    if refused := talk.endpoint.catalog.refusals(talk.endpoint.target.model):
        text = f"It refused forms that were then left out: {', '.join(refused)}."
        yield Outcome("warning", "dialect", f"{text} Set those dialect keys to save a request.")


class _Talk:
    def __init__(self, models: Models, config: Config, endpoint: Endpoint) -> None:
        self._models = models
        self.config = config
        self.endpoint = endpoint
        self.sent: list[ModelItem] = []  # The input of the latest request.
        self.usages: list[Usage] = []
        self.drops: list[str] = []
        self._answer: list[ModelItem] = []
        # A new key and first line, so that no earlier check can be what is found in the cache.
        self._key = f"check-{secrets.token_hex(8)}"
        lines = 20 if endpoint.dialect.lean else _FILLER_LINES
        filler = (f"Shelf {number} is empty and plays no part in this." for number in range(lines))
        self._instructions = "\n".join([f"This is {self._key}. Answer briefly.", *filler])

    async def ask(self, *items: ModelItem) -> list[ModelItem]:
        self.sent = [*self.sent, *self._answer, *items]
        effort = self.config.model_reasoning_effort
        prompt = Prompt(self._instructions, [_TOOL], self.sent, self._key, effort)
        while True:
            self._answer = []
            try:
                self.usages.append(await self.endpoint.respond(prompt, self._take) or Usage())
                return self._answer
            except ModelError as error:
                if error.remedy != "reopen":
                    raise
                target = self.endpoint.target
                opening = self._models.open_endpoint(self.config, target.provider, target.model)
                self.endpoint = await opening

    async def _take(self, event: Event) -> None:
        match event:
            case Finished():
                self._answer.append(event.item)
            case Retrying():
                self._answer = []
            case ReasoningDropped():
                self.drops.append(event.reason)


def _results(calls: list[Call], label: str) -> list[CallOutput]:
    return [CallOutput(call_id=call.call_id, content=[Text(text=label)]) for call in calls]


def _calls(calls: list[Call], answer: list[ModelItem], label: str) -> Outcome:
    if calls[0].name != _TOOL.name:
        return Outcome("error", "calls", "The model called a tool that it was not offered.")
    if any(isinstance(item, Message) and label in item.text for item in answer):
        return Outcome("ok", "calls", "The model called a tool, and read its result.")
    return Outcome("warning", "calls", "The model called a tool, but did not repeat its result.")


def _reasoning(talk: _Talk) -> Outcome:
    wire, target = talk.endpoint.catalog.wire, talk.endpoint.target
    thoughts = [item for item in talk.sent if isinstance(item, Reasoning)]
    # Over Chat Completions, a signature may come on a call with no reasoning beside it.
    signed = target.wire == "chat" and target.dialect.unknown_members
    signed = signed and any(isinstance(item, Call) and item.native for item in talk.sent)
    if talk.drops:
        reasons = ", ".join(dict.fromkeys(talk.drops))
        return Outcome(
            "warning", "reasoning", f"The provider dropped what was sent back: {reasons}."
        )
    if signed or any(wire.render(item, target) for item in thoughts):
        return Outcome("ok", "reasoning", "It was sent back, and the provider accepted it.")
    if thoughts:
        return Outcome("warning", "reasoning", "The model reasons, but it could not be sent back.")
    return Outcome("ok", "reasoning", "The model gave none, so sending it back was not tried.")


def _cache(usages: list[Usage]) -> Outcome:
    total, cached = (
        sum(counts) for counts in zip(*((x.input, x.cached) for x in usages[1:]), strict=True)
    )
    if not total:
        return Outcome("warning", "cache", "The provider reports no token counts.")
    text = f"{cached:,} of the {total:,} input tokens after the first request were read from it."
    return Outcome("ok" if cached * 2 >= total else "warning", "cache", text)


async def _model(talk: _Talk) -> Outcome:
    endpoint = await talk.endpoint.with_window(talk.config)
    if endpoint.window_warning:
        return Outcome("warning", "model", endpoint.window_warning)
    costs = [await endpoint.catalog.cost(endpoint.target, usage, None) for usage in talk.usages]
    price = "Its price is not known."
    if None not in costs:
        price = f"This check cost ${sum(filter(None, costs)):.4f}."
    window = f"{endpoint.target.model} has a window of {endpoint.dialect.window:,} tokens."
    return Outcome("ok", "model", f"{window} {price}")
