"""The one way to ask the model. It applies the remedies that errors call for, and counts usage."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from app_server.agent.turn import AgentTurn
from app_server.model.endpoint import Endpoint
from app_server.model.events import ModelError

Answer = TypeVar("Answer")


class Inquiry(ABC, Generic[Answer]):
    """Something to ask, and how to change it when the provider refuses it.

    A remedy that cannot help raises, which is what bounds the attempts.
    """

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


async def ask_model(turn: AgentTurn, inquiry: Inquiry[Answer]) -> Answer:
    usage = turn.conversation.usage
    try:
        while True:
            try:
                return await inquiry.attempt(turn.endpoint._replace(on_usage=usage.add))
            except ModelError as error:
                if error.remedy == "reopen":
                    await turn.open_endpoint()
                    await inquiry.adapt()
                elif error.remedy == "compact":
                    await inquiry.shorten(error)
                elif error.remedy == "repair":
                    await inquiry.repair(error)
                else:
                    raise
    finally:
        usage.save(turn.scope.id)
