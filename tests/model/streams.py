"""Writing event streams in shapes that the scripted model does not make, and reading them."""

import json

import anyio
import httpx

from app_server.model.dialects import Dialect
from app_server.model.events import Delta, Finished, Started
from app_server.model.stream import read_stream
from app_server.model.wires.base import Target
from app_server.model.wires.responses_reader import ResponseReader
from protocol.conformance.replies import raw

PIXEL = {
    "type": "image",
    "url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
}
JUNK = [None, "", "x", 0, -1, 10**30, 1.5, True, [], [None], [{}], {}, {"text": 1}]


def sse(*events):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(index=0, id=None, **function):
    return {"index": index, "id": id, "function": function}


def chat_says(text):
    return raw(sse(chunk(content=text), chunk("stop"), "[DONE]"))


def read(chunks, kind=ResponseReader, content_type="text/event-stream", wire="responses"):
    """The events and the usage. Checks that each item starts, streams and finishes, in order."""
    events, reader = [], kind(Target("p", "m", Dialect(), wire))

    async def body():
        for data in [chunks] if isinstance(chunks, bytes) else chunks:
            yield data

    async def take(event):
        events.append(event)

    response = httpx.Response(200, headers={"content-type": content_type}, content=body())
    anyio.run(read_stream, response, reader, take, "P")
    for key in {event.key for event in events}:
        first, *middle, last = (type(event) for event in events if event.key == key)
        assert (first, last) == (Started, Finished)
        assert set(middle) <= {Delta}
    return events, reader.usage


def items(events):
    def brief(item):
        match item.type:
            case "message":
                return item.text
            case "call":
                return (item.call_id, item.name, item.arguments)
            case "reasoning":
                return {"summary": item.summary, "content": item.content, "sealed": item.encrypted}
        return (item.provider, item.raw["type"])

    return [brief(event.item) for event in events if isinstance(event, Finished)]


def mangle(value, chance):
    if chance.random() < 0.06:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {name: mangle(member, chance) for name, member in value.items()}
    return [mangle(x, chance) for x in value] if isinstance(value, list | tuple) else value
