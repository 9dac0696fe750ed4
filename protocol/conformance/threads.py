"""A thread and a turn as a client sees them: views of a server's transcript."""

from dataclasses import dataclass
from typing import Any

from .expect import Json, MismatchError, expect, expect_equal, only
from .server import Server
from .transcript import Message, outline

Input = str | list[Json]


def user_input(input: Input) -> list[Json]:
    return [{"type": "text", "text": input}] if isinstance(input, str) else input


@dataclass
class Thread:
    server: Server
    opened: Json  # the result of `thread/start`, `thread/resume` or `thread/fork`

    @property
    def id(self) -> str:
        return str(self.opened["thread"]["id"])

    def request(self, method: str, /, **params: Any) -> Json:
        return self.server.request(method, threadId=self.id, **params)

    def refusal(self, method: str, /, **params: Any) -> Json:
        return self.server.refusal(method, threadId=self.id, **params)

    def run(self, input: Input = "Go.", /, status: str = "completed", **params: Any) -> "Turn":
        """Run a turn to its end, which must have this status."""
        return self.begin(input, **params).finish(status)

    def begin(self, input: Input = "Go.", **params: Any) -> "Turn":
        return self.open_turn("turn/start", input=user_input(input), **params)

    def open_turn(self, method: str, /, **params: Any) -> "Turn":
        """Make a request that starts a turn, and return once the turn has started."""
        request = self.server.post(method, threadId=self.id, **params)
        reply = self.server.reply_to(request)
        expect("result" in reply.data, f"a result from {method}", reply.data)
        started = self.server.wait_until(
            lambda m: m.method == "turn/started" and m.params.get("threadId") == self.id,
            "turn/started",
            request.index,
        )
        named = reply.data["result"].get("turn") or started.params["turn"]
        return Turn(self, named["id"], request, reply, started)

    def turn_after(self, earlier: "Turn") -> "Turn":
        """The next turn, which the server starts by itself once `earlier` has ended."""
        ended = earlier.ended or earlier.finish(None).ended
        assert ended
        started = self.server.wait_until(
            lambda m: m.method == "turn/started" and m.params.get("threadId") == self.id,
            "a turn that the server starts",
            ended.index,
        )
        return Turn(self, started.params["turn"]["id"], started, started, started)

    def compact(self, status: str = "completed") -> "Turn":
        return self.open_turn("thread/compact/start").finish(status)

    def fork(self, **params: Any) -> "Thread":
        return Thread(self.server, self.request("thread/fork", **params))

    def turns(self) -> list[Json]:
        """The stored turns with all their items, oldest first."""
        return list(self.request("thread/read", includeTurns=True)["thread"]["turns"])


@dataclass
class Turn:
    thread: Thread
    id: str
    request: Message
    reply: Message
    started: Message
    ended: Message | None = None

    def finish(self, status: str | None = "completed") -> "Turn":
        """Wait for the turn's end. A request that nothing is set to answer fails at once."""
        server = self.thread.server

        def ends(message: Message) -> bool:
            if message.params.get("threadId") != self.thread.id:
                return False
            if message.is_request and not server.is_attended(message):
                raise MismatchError("the turn to end without asking", repr(message))
            return message.method == "turn/completed"

        self.ended = server.wait_until(ends, "turn/completed", self.started.index)
        if status and self.status != status:
            expect_equal({"status": self.status, "error": self.error}, {"status": status})
        return self

    def wait(self, method: str, /, **params: Any) -> Message:
        """As `Server.wait`, within this turn, and failing at once if the turn ends first."""
        return self.thread.server.take(method, params, self.started.index, self.thread.id)

    def wait_item(self, kind: str) -> Json:
        """The next item of this type to start."""
        item: Json = self.wait("item/started", item={"type": kind}).params["item"]
        return item

    def steer(self, input: Input) -> Json:
        return self.thread.request("turn/steer", expectedTurnId=self.id, input=user_input(input))

    def interrupt(self) -> "Turn":
        self.thread.request("turn/interrupt", turnId=self.id)
        return self.finish("interrupted")

    @property
    def result(self) -> Json:
        """The turn as `turn/completed` gave it."""
        assert self.ended, "the turn has not been finished"
        turn: Json = self.ended.params["turn"]
        return turn

    @property
    def status(self) -> str:
        return str(self.result["status"])

    @property
    def error(self) -> Json:
        return self.result.get("error") or {}

    @property
    def messages(self) -> list[Message]:
        """What the server has said about this thread, from the turn's request to its end."""
        end = self.ended.index + 1 if self.ended else None
        span = self.thread.server.transcript.messages[self.request.index : end]
        ours = self.thread.id
        return [m for m in span if m.sender == "server" and m.params.get("threadId") == ours]

    @property
    def outline(self) -> list[str]:
        return outline(self.messages)

    def sent(self, method: str) -> list[Json]:
        """The params of each message of this method."""
        return [message.params for message in self.messages if message.method == method]

    def deltas(self, method: str = "item/agentMessage/delta") -> list[str]:
        return [params["delta"] for params in self.sent(method)]

    def items(self, kind: str | None = None) -> list[Json]:
        """The completed items, of one type or all."""
        items = (params["item"] for params in self.sent("item/completed"))
        return [item for item in items if kind in (None, item["type"])]

    def item(self, kind: str) -> Json:
        return only(self.items(kind), f"completed {kind} item")

    @property
    def text(self) -> str:
        """The last thing that the agent said."""
        messages = self.items("agentMessage")
        expect(messages, "a completed agentMessage", self.outline)
        return str(messages[-1]["text"])
