"""Reading a client's messages and answering them.

Only this module replies. Every request gets exactly one reply, queued before anything that the
request set in motion can speak.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from app_server.framing import BadLineError, LineSplitter, Oversized, RequestId, decode
from app_server.rpc.connection import Connection
from protocol.errors import INTERNAL_ERROR, OVERLOADED, RpcError

MAX_IN_FLIGHT = 1024
GRACE_SECONDS = 1.5  # For requests in flight when input ends. Some clients kill us after two.

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    result: bytes
    followers: Sequence[Callable[[], None]] = ()


# Takes a request message. It must not wait between its last effect and its return.
Route = Callable[[dict[str, Any]], Awaitable[Answer]]


class Dispatcher:
    def __init__(self, connection: Connection, route: Route) -> None:
        self._connection = connection
        self._route = route
        self._in_flight = 0

    async def run(self) -> None:
        """Serve until the client's input ends."""
        splitter = LineSplitter()
        async with anyio.create_task_group() as requests:
            while True:
                chunk = await self._connection.transport.receive()
                for line in splitter.feed(chunk or b"\n"):
                    await self._connection.outbox.drain()
                    self._take(line, requests)
                    await anyio.lowlevel.checkpoint()
                if not chunk:
                    break
            requests.cancel_scope.deadline = anyio.current_time() + GRACE_SECONDS

    def _take(self, line: bytes | Oversized, requests: TaskGroup) -> None:
        try:
            message = decode(line)
        except BadLineError as error:
            return self._take_unreadable(error)
        if not isinstance(message, dict):
            return self._refuse(None, "a message must be one JSON object")
        request_id = message.get("id")
        if "id" in message and type(request_id) not in (int, str):
            if "method" in message or "error" not in message:
                self._refuse(None, "`id` must be a string or an integer")
        elif request_id is not None and self._is_reply(request_id, message):
            self._connection.take_reply(request_id, message)
        elif not isinstance(message.get("method"), str):
            self._refuse(request_id, "`method` must be a string")
        elif request_id is not None:
            self._start(request_id, message, requests)
        return None  # What is left is a notification, and none needs action.

    def _take_unreadable(self, error: BadLineError) -> None:
        """A reply bears an id of ours, which the client may also be using for a request."""
        self._connection.refuse(None if error.is_reply else error.id, error)
        if error.is_reply and error.id is not None:
            self._connection.take_reply(error.id, {"error": {"message": error.message}})

    def _is_reply(self, request_id: RequestId, message: dict[str, Any]) -> bool:
        """One with neither member counts too, or what awaits it would wait for ever."""
        answers = "result" in message or "error" in message or self._connection.awaits(request_id)
        return answers and "method" not in message

    def _refuse(self, request_id: RequestId | None, reason: str) -> None:
        self._connection.refuse(request_id, RpcError(f"Invalid request: {reason}"))

    def _start(self, request_id: RequestId, message: dict[str, Any], requests: TaskGroup) -> None:
        if self._in_flight >= MAX_IN_FLIGHT:
            self._connection.refuse(
                request_id, RpcError("Server overloaded; retry later.", OVERLOADED)
            )
        else:
            self._in_flight += 1
            requests.start_soon(self._answer, request_id, message)

    async def _answer(self, request_id: RequestId, message: dict[str, Any]) -> None:
        try:
            answer = await self._route(message)
        except RpcError as error:
            self._connection.refuse(request_id, error)
        except Exception as error:
            log.exception("%s failed", message["method"])
            self._connection.refuse(
                request_id, RpcError(f"Internal error: {error!r}", INTERNAL_ERROR)
            )
        except anyio.get_cancelled_exc_class():
            self._connection.refuse(
                request_id, RpcError("The connection is closing", INTERNAL_ERROR)
            )
            raise
        else:
            self._connection.reply(request_id, answer.result)
            for follow in answer.followers:
                try:
                    follow()
                except Exception:
                    log.exception("what follows %s failed", message["method"])
        finally:
            self._in_flight -= 1
