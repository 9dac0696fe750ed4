"""Feeds the body of one response to a reader, until the response is complete.

Once it is, nothing that the connection then does can fail it.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import cast

import anyio
import httpx
from httpx_sse import EventSource, ServerSentEvent

from app_server.model.events import OnEvent
from app_server.model.faults import Fault, connection_fault
from app_server.model.payloads import decode
from app_server.model.wires.base import StreamReader

# How long to wait for the end of the body, which lets the connection be used again.
_LINGER = 0.1


async def read_stream(
    response: httpx.Response, reader: StreamReader, on_event: OnEvent, provider: str
) -> None:
    content_type = response.headers.get("content-type", "")
    if "json" in content_type or "html" in content_type:
        body = await response.aread()
        if isinstance(whole := decode(body), dict):
            for event in reader.feed_whole(whole):
                await on_event(event)
        else:  # Web frameworks give these types to a stream whose author named none.
            await _read_events(httpx.Response(200, stream=httpx.ByteStream(body)), reader, on_event)
        if not reader.complete:
            raise Fault(f"{provider} sent {content_type}, not a response.\nCheck `base_url`.")
    else:
        await _read_events(response, reader, on_event)
    if not reader.complete:
        cut = f"{provider} ended the stream before the response was complete."
        raise connection_fault(cut, in_stream=True)
    if reader.cut_short:
        raise reader.cut_short


async def _read_events(response: httpx.Response, reader: StreamReader, on_event: OnEvent) -> None:
    # Event streams are UTF-8 whatever their header says, and some come with no header at all.
    response.headers["content-type"] = "text/event-stream; charset=utf-8-sig"
    response.stream = _Terminated(cast(httpx.AsyncByteStream, response.stream))
    async with aclosing(EventSource(response).aiter_sse()) as events:
        marked, breakage = False, None
        try:
            marked = await _relay(events, reader, on_event)
        except httpx.HTTPError as error:
            breakage = error
        if not reader.complete:
            for event in reader.close(marked):
                await on_event(event)
        if breakage and not reader.complete:
            raise breakage
        with anyio.move_on_after(_LINGER), suppress(httpx.HTTPError):
            async for _ in events:
                pass


async def _relay(
    events: AsyncIterator[ServerSentEvent], reader: StreamReader, on_event: OnEvent
) -> bool:
    """Returns whether the stream was ended by `[DONE]`."""
    async for sent in events:
        payload = decode(sent.data)
        if isinstance(payload, dict):
            if "type" not in payload:
                payload["type"] = sent.event
            for event in reader.feed(payload):
                await on_event(event)
            if reader.complete:
                break
        elif sent.data.strip() == "[DONE]":
            return True
    return False


class _Terminated(httpx.AsyncByteStream):
    """An event counts only once a blank line ends it, and some servers forget the last one."""

    def __init__(self, body: httpx.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._body:
            yield chunk
        yield b"\n\n"

    async def aclose(self) -> None:
        await self._body.aclose()
