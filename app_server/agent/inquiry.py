"""The one way to ask the model. It applies the remedies that errors call for, and counts usage."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Generic, TypeVar

import anyio

from app_server.agent.turn import AgentTurn
from app_server.model.endpoint import AroundRequest, Endpoint
from app_server.model.events import Event, Finished, ModelError, Prompt, Retrying, Usage
from app_server.model.items import Message

Answer = TypeVar("Answer")


class Inquiry(ABC, Generic[Answer]):
    """Something to ask, and how to change it when the provider refuses it.

    A remedy that cannot help raises, which is what bounds the attempts.
    """

    kind = "sampling"  # What hooks are told that the request is for.

    @abstractmethod
    async def attempt(self, endpoint: Endpoint) -> Answer: ...

    async def adapt(self) -> None:
        """The endpoint's dialect has changed, to leave out a form that was refused."""

    async def shorten(self, error: ModelError) -> None:
        """The input does not fit the window."""
        raise error

    async def repair(self, error: ModelError) -> None:
        """The input may hold something that the provider cannot take, such as a bad image."""
        raise error

    async def doubt_size(self, error: ModelError) -> None:
        """The failure is unexplained. The server may be down, or the input too long for it."""
        raise error


class TextInquiry(Inquiry[str]):
    """A request outside the conversation, whose answer no client is shown."""

    def __init__(self, prompt: Prompt, kind: str = Inquiry.kind) -> None:
        self._prompt = prompt
        self.kind = kind

    async def attempt(self, endpoint: Endpoint) -> str:
        answer = ""

        async def on_event(event: Event) -> None:
            nonlocal answer
            if isinstance(event, Retrying):
                answer = ""
            elif isinstance(event, Finished) and isinstance(event.item, Message):
                answer = event.item.text

        await endpoint.respond(self._prompt, on_event)
        return answer


async def ask_model(turn: AgentTurn, inquiry: Inquiry[Answer]) -> Answer:
    spent: list[Usage] = []
    answered = False
    around: AroundRequest = nullcontext
    if turn.has_hooks:
        from app_server.agent.hooked.requests import RequestHooks

        around = RequestHooks(turn, inquiry.kind, spent).around_attempt
    try:
        while True:
            try:
                endpoint = turn.endpoint._replace(on_usage=spent.append, around_request=around)
                answer = await inquiry.attempt(endpoint)
                answered = True
                return answer
            except ModelError as error:
                if error.remedy == "reopen":
                    await turn.open_endpoint()
                    await inquiry.adapt()
                elif error.remedy == "compact":
                    await inquiry.shorten(error)
                elif error.remedy in ("drop reasoning", "repair"):
                    await inquiry.repair(error)
                elif error.remedy == "doubt size":
                    await inquiry.doubt_size(error)
                else:
                    raise
    finally:
        with anyio.CancelScope(shield=True):
            await _count(turn, spent)
            if answered or spent:
                await turn.learn_window()
        turn.conversation.usage.save(turn.scope.id, turn.endpoint.dialect.window)
        turn.charge_goal()


async def _count(turn: AgentTurn, spent: list[Usage]) -> None:
    endpoint, tier = turn.endpoint, turn.spec.settings.service_tier
    for usage in spent:
        cost = await endpoint.catalog.cost(endpoint.target, usage, tier)
        turn.conversation.usage.add(usage._replace(cost=cost))
