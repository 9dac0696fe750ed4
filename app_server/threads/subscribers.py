"""The clients that follow a thread, as one audience.

A question for the user goes to all of them, and to any that joins later; the first answer counts.
Any other request goes to the earliest client that can serve it, so that nothing is done twice.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from pydantic import ValidationError

from app_server.audience import AskError, Audience, Reply
from app_server.client import Client
from protocol.base import Wire, explain
from protocol.methods import Method, method_of
from protocol.threads import ActiveFlag, ServerRequestResolvedNotification


@dataclass(eq=False)
class _Question:
    params: Wire
    method: Method
    asked: dict[Client, int] = field(default_factory=dict)
    answered: anyio.Event = field(default_factory=anyio.Event)
    answer: dict[str, Any] = field(default_factory=dict)

    def put_to(self, client: Client) -> None:
        params = self.params
        if self.method.enriched_for not in client.extensions and getattr(params, "treadle", None):
            params = params.model_copy(update={"treadle": None})
        self.asked[client] = client.request(params, self.take_answer)

    def take_answer(self, message: dict[str, Any]) -> None:
        if not self.answered.is_set():
            self.answer = message
            self.answered.set()


class Subscribers:
    def __init__(self, thread_id: str, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a client comes or goes, and when a wait starts or ends."""
        self._thread_id = thread_id
        self._on_change = on_change
        self._questions: list[_Question] = []
        self.clients: list[Client] = []
        # While a sub-agent works for its parent, this leads to the clients of the user's thread.
        self.relay: Audience | None = None
        self.parent: Subscribers | None = None  # Set while a parent has this sub-agent open.

    @property
    def extensions(self) -> frozenset[str]:
        if self.relay:
            return self.relay.extensions
        return frozenset().union(*(client.extensions for client in self.clients))

    @property
    def waiting(self) -> list[ActiveFlag]:
        areas = [each.method.area for each in self._questions if each.method.for_user]
        flags: set[ActiveFlag] = {
            "waitingOnUserInput" if area == "client_tools" else "waitingOnApproval"
            for area in areas
        }
        return sorted(flags)

    @property
    def _hearers(self) -> list[Client]:
        """A client with `agents` that follows a thread hears its sub-agents too."""
        above = self.parent._hearers if self.parent else ()
        onlookers = (x for x in above if "agents" in x.extensions and x not in self.clients)
        return [*self.clients, *onlookers]

    def add(self, client: Client) -> None:
        if client in self.clients:
            return
        self.clients.append(client)
        client.on_disconnect.add(self.remove)
        for question in self._questions:
            if question.method.for_user:
                question.put_to(client)
        self._on_change()

    def remove(self, client: Client) -> None:
        self.clients.remove(client)
        client.on_disconnect.discard(self.remove)
        for question in self._questions:
            if client in question.asked:
                self._withdraw(question, client)
                if not question.method.for_user:
                    question.take_answer({"error": {"message": "the client left"}})
        self._on_change()

    def emit(self, notification: Wire) -> None:
        for client in self._hearers:
            client.emit(notification)
        if self.relay:
            self.relay.emit(notification)

    async def drain(self) -> None:
        for client in tuple(self.clients):
            await client.drain()
        if self.relay:
            await self.relay.drain()

    async def ask(self, params: Wire, reply: type[Reply]) -> Reply:
        if self.relay:
            return await self.relay.ask(params, reply)
        name, method = method_of(type(params))
        able = [x for x in self.clients if method.extension in (None, *x.extensions)]
        if not able and not method.for_user:
            raise AskError(f"no connected client serves {name}")
        question = _Question(params, method)
        self._questions.append(question)
        try:
            self._on_change()
            for client in able if method.for_user else able[:1]:
                question.put_to(client)
            await question.answered.wait()
        finally:
            self._questions.remove(question)
            for client in list(question.asked):
                self._withdraw(question, client)
            self._on_change()
        if (error := question.answer.get("error")) is not None:
            raise AskError(str(error.get("message") if isinstance(error, dict) else error))
        try:
            return reply.model_validate(question.answer.get("result"))
        except ValidationError as invalid:
            raise AskError(f"invalid reply to {name}: {explain(invalid)}") from None

    def _withdraw(self, question: _Question, client: Client) -> None:
        request_id = question.asked.pop(client)
        client.connection.withdraw(request_id)
        if question.method.for_user:
            client.emit(
                ServerRequestResolvedNotification(thread_id=self._thread_id, request_id=request_id)
            )
