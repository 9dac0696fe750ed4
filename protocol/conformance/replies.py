"""What the scripted model can say and do. A reply is a step, or a list of steps played in order.

A streamed reply opens with `response.created` and ends with `response.completed`, unless a step
ends it otherwise. Ids are fresh each time that a step is played, unless they are given.
"""

import json
import select
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .exchange import Exchange, ModelRequest, new_id, token_usage
from .expect import PATIENCE, Json, MismatchError, expect, show

SHELL_TOOLS = ("exec_command", "shell", "shell_command")


@dataclass
class Step:
    play: Callable[[Exchange], None]


Reply: TypeAlias = "Step | Sequence[Reply] | Callable[[ModelRequest], Reply]"


def play(reply: Reply, exchange: Exchange) -> None:
    if isinstance(reply, Step):
        reply.play(exchange)
    elif callable(reply):
        play(reply(exchange.request), exchange)
    else:
        for part in reply:
            play(part, exchange)


def say(*chunks: str | Step, pace: float = 0, **fields: Any) -> Step:
    """A message, one delta to a chunk, `pace` seconds apart. A step may stand among the chunks.

    `fields` go on the item: `id`, `phase`.
    """

    def stream(exchange: Exchange) -> None:
        message = {"type": "message", "id": new_id("msg"), "role": "assistant", **fields}
        place = exchange.open_item(message | {"status": "in_progress", "content": []})
        place["content_index"] = 0
        part = {"type": "output_text", "text": "", "annotations": []}
        exchange.send_event("response.content_part.added", **place, part=part)
        part["text"] = _deltas(exchange, "response.output_text", place, chunks, pace)
        exchange.send_event("response.content_part.done", **place, part=part)
        exchange.close_item(message | {"status": "completed", "content": [part]})

    return Step(stream)


def think(
    *parts: str | Sequence[str | Step], text: str = "", pace: float = 0, **fields: Any
) -> Step:
    """Reasoning with these summary parts (each a text, or its chunks), and raw `text` if given.

    `fields` go on the item: `id`, `encrypted_content`.
    """

    def stream(exchange: Exchange) -> None:
        reasoning = {"type": "reasoning", "id": fields.get("id", new_id("rs")), "summary": []}
        place = exchange.open_item(reasoning)
        for index, part in enumerate(parts):
            at, kind = place | {"summary_index": index}, "response.reasoning_summary"
            summary = {"type": "summary_text", "text": ""}
            exchange.send_event(f"{kind}_part.added", **at, part=summary)
            chunks = [part] if isinstance(part, str) else part
            summary["text"] = _deltas(exchange, f"{kind}_text", at, chunks, pace)
            exchange.send_event(f"{kind}_part.done", **at, part=summary)
            reasoning["summary"].append(summary)
        if text:
            _deltas(exchange, "response.reasoning_text", place | {"content_index": 0}, [text], pace)
            reasoning["content"] = [{"type": "reasoning_text", "text": text}]
        exchange.close_item(reasoning | {"encrypted_content": new_id("sealed")} | fields)

    return Step(stream)


def call(name: str, arguments: Json | str, **fields: Any) -> Step:
    """A function call. Text is sent as it is, valid or not. `fields`: `call_id`, `namespace`."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return _tool_call("function_call", "arguments", text, {"name": name, **fields})


def custom_call(name: str, input: str, **fields: Any) -> Step:
    return _tool_call("custom_tool_call", "input", input, {"name": name, **fields})


def run(command: str, call_id: str | None = None, escalate: str = "", **arguments: Any) -> Reply:
    """Call whichever shell tool the request offers. `escalate` is a reason to leave the sandbox."""
    if escalate:
        arguments |= {"sandbox_permissions": "require_escalated", "justification": escalate}

    def choose(request: ModelRequest) -> Step:
        tools = request.tools
        name = next((name for name in SHELL_TOOLS if name in tools), None)
        if name is None:
            raise MismatchError(f"a tool among {show(SHELL_TOOLS)}", show(list(tools)))
        properties = tools[name]["parameters"]["properties"]
        key = "cmd" if "cmd" in properties else "command"
        value = ["bash", "-c", command] if properties[key].get("type") == "array" else command
        return call(name, {key: value, **arguments}, call_id=call_id or new_id("call"))

    return choose


def patch(body: str, call_id: str | None = None) -> Reply:
    """Apply a patch in whichever form the request offers. Its Begin and End lines are optional."""
    if not body.startswith("*** Begin Patch"):
        body = "*** Begin Patch\n" + body.removesuffix("\n") + "\n*** End Patch\n"

    def choose(request: ModelRequest) -> Reply:
        tool, identity = request.tools.get("apply_patch"), call_id or new_id("call")
        if tool is None:
            return run(f"apply_patch <<'PATCH'\n{body.rstrip()}\nPATCH\n", identity)
        if tool["type"] == "custom":
            return custom_call("apply_patch", body, call_id=identity)
        parameter = next(iter(tool["parameters"]["properties"]))
        return call("apply_patch", {parameter: body}, call_id=identity)

    return choose


def search(query: str, **fields: Any) -> Step:
    """A web search that the provider ran."""

    def stream(exchange: Exchange) -> None:
        item = {"type": "web_search_call", "id": new_id("ws"), **fields}
        exchange.open_item(item | {"status": "in_progress"})
        action = {"type": "search", "query": query}
        exchange.close_item(item | {"status": "completed", "action": action})

    return Step(stream)


def output_item(item: Json) -> Step:
    """Any output item, whole."""

    def stream(exchange: Exchange) -> None:
        exchange.open_item(item)
        exchange.close_item(item)

    return Step(stream)


def event(kind: str, **fields: Any) -> Step:
    """Any one event."""
    return Step(lambda exchange: exchange.send_event(kind, **fields))


def usage(input: int | None, output: int = 0, cached: int = 0, reasoning: int = 0) -> Step:
    """Report these token counts, or none for `None`. The default is a token to four bytes."""
    figures = None if input is None else token_usage(input, output, cached, reasoning)
    return Step(lambda exchange: setattr(exchange, "usage", figures))


def fail(code: str, message: str) -> Step:
    """End the stream with `response.failed`."""
    error = {"code": code, "message": message}
    return Step(lambda exchange: exchange.conclude("failed", error=error))


def incomplete(reason: str) -> Step:
    details = {"reason": reason}
    return Step(lambda exchange: exchange.conclude("incomplete", incomplete_details=details))


def raw(*chunks: bytes) -> Step:
    """Send exactly these bytes, one write to a chunk, and no closing event of our own."""

    def stream(exchange: Exchange) -> None:
        exchange.concluded = True
        for chunk in chunks or [b""]:
            exchange.send_bytes(chunk)
            exchange.flush()

    return Step(stream)


def http(status: int, body: Any = b"", headers: dict[str, str] | None = None) -> Step:
    """A whole HTTP response instead of a stream. A body that is not bytes is sent as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    named = {name.lower(): value for name, value in (headers or {}).items()}
    head = {"content-type": "application/json"} | named
    return Step(lambda exchange: exchange.send_whole(status, head, data))


def http_error(
    status: int, message: str, code: str | None = None, headers: dict[str, str] | None = None
) -> Step:
    """An error in the API's own shape."""
    error = {"message": message, "type": code or "invalid_request_error", "code": code}
    return http(status, {"error": error}, headers)


def compacted(*items: Json) -> Step:
    """An answer from `/responses/compact`."""
    body = {"id": new_id("resp"), "object": "response.compaction", "created_at": 0}
    return http(200, body | {"output": items, "usage": token_usage(100, 10)})


def cut() -> Step:
    """Drop the connection after what has been sent so far."""

    def drop(exchange: Exchange) -> None:
        exchange.flush()
        raise ConnectionAbortedError

    return Step(drop)


def pause(seconds: float) -> Step:
    def wait(exchange: Exchange) -> None:
        exchange.flush()
        time.sleep(seconds)

    return Step(wait)


class Hold(Step):
    """Stalls a reply at this point until it is released or the server hangs up."""

    def __init__(self) -> None:
        super().__init__(self._stall)
        self._reached, self._released, self._dropped = (threading.Event() for _ in range(3))

    def wait_reached(self) -> None:
        expect(self._reached.wait(PATIENCE), "a model request that reaches the hold", "none came")

    def wait_dropped(self) -> None:
        expect(self._dropped.wait(PATIENCE), "the model request to be dropped", "it is still open")

    def release(self) -> None:
        self._released.set()

    def _stall(self, exchange: Exchange) -> None:
        exchange.flush()
        self._reached.set()
        # A client sends nothing while it awaits a response, so readable means closed.
        watcher = select.poll()
        watcher.register(exchange.connection, select.POLLIN)
        while not self._released.wait(0.01):
            if watcher.poll(0):
                self._dropped.set()
                raise ConnectionAbortedError


def _deltas(
    exchange: Exchange, kind: str, place: Json, chunks: Sequence[str | Step], pace: float
) -> str:
    # Only the text differs from one delta to the next, so the rest is encoded once.
    opening = json.dumps({"type": f"{kind}.delta", **place}).removesuffix("}")
    opening = f'event: {kind}.delta\ndata: {opening}, "delta": '
    for chunk in chunks:
        if isinstance(chunk, Step):
            chunk.play(exchange)
            continue
        exchange.send_bytes(f"{opening}{json.dumps(chunk)}}}\n\n".encode())
        if pace:
            pause(pace).play(exchange)
    text = "".join(chunk for chunk in chunks if isinstance(chunk, str))
    exchange.send_event(f"{kind}.done", **place, text=text)
    return text


def _tool_call(kind: str, member: str, text: str, fields: Json) -> Step:
    def stream(exchange: Exchange) -> None:
        prefix = "fc" if kind == "function_call" else "ctc"
        item = {"type": kind, "id": new_id(prefix), "call_id": new_id("call"), **fields}
        place = exchange.open_item(item | {"status": "in_progress", member: ""})
        exchange.send_event(f"response.{kind}_{member}.delta", **place, delta=text)
        exchange.send_event(f"response.{kind}_{member}.done", **place, **{member: text})
        exchange.close_item(item | {"status": "completed", member: text})

    return Step(stream)
