"""Writing event streams by hand, for the shapes that the scripted model does not make."""

import json

from protocol.conformance.replies import raw

PIXEL = {
    "type": "image",
    "url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
}


def sse(*events):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(index=0, id=None, **function):
    return {"index": index, "id": id, "function": function}


def chat_says(text):
    return raw(sse(chunk(content=text), chunk("stop"), "[DONE]"))
