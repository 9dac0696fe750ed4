"""Feeds the body of one response to a reader, until the response is complete.

Once it is, nothing that the connection then does can fail it.
"""

import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import cast

import anyio
import httpx
from httpx_sse import EventSource, ServerSentEvent

from app_server.model.events import Event, OnEvent
from app_server.model.faults import Fault, connection_fault
from app_server.model.payloads import decode
from app_server.model.wires.base import StreamReader
from app_server.model.wires.think_tags import ThinkTags

# How long to wait for the end of the body, which lets the connection be used again.
_LINGER = 0.1


async def read_stream(
    response: httpx.Response,
    reader: StreamReader,
    on_event: OnEvent,
    provider: str,
    patience: float = math.inf,
) -> None:
    """`patience` is how many seconds of nothing but keep-alives to wait through."""
    if reader.target.dialect.think_tags:
        on_event = _sorting_thoughts(on_event, ThinkTags(reader.target.provider))
    content_type = response.headers.get("content-type", "")
    if "json" in content_type or "html" in content_type:
        body = await _read_whole(response, patience)
        if isinstance(whole := decode(body), dict):
            for event in reader.feed_whole(whole):
                await on_event(event)
        else:  # Web frameworks give these types to a stream whose author named none.
            replayed = httpx.Response(200, stream=httpx.ByteStream(body))
            await _read_events(replayed, reader, on_event, patience)
        if not reader.complete:
            raise Fault(f"{provider} sent {content_type}, not a response.\nCheck `base_url`.")
    else:
        await _read_events(response, reader, on_event, patience)
    if not reader.complete:
        cut = f"{provider} ended the stream before the response was complete."
        raise connection_fault(cut, in_stream=True)
    if reader.cut_short:
        raise reader.cut_short


def _sorting_thoughts(on_event: OnEvent, tags: ThinkTags) -> OnEvent:
    async def take(event: Event) -> None:
        for each in tags.sort(event):
            await on_event(each)

    return take


async def _read_whole(response: httpx.Response, patience: float) -> bytes:
    """A server that answers at once may send blank lines or comments until it does."""
    response.stream = body = _Body(response, patience, ending=b"")
    chunks = []
    async for chunk in response.aiter_bytes():
        chunks.append(chunk)
        if chunk.lstrip()[:1] not in (b"", b":"):
            body.waited = 0
    return b"".join(chunks)


async def _read_events(
    response: httpx.Response, reader: StreamReader, on_event: OnEvent, patience: float
) -> None:
    # Event streams are UTF-8 whatever their header says, and some come with no header at all.
    response.headers["content-type"] = "text/event-stream; charset=utf-8-sig"
    # An event counts only once a blank line ends it, and some servers forget the last one.
    response.stream = body = _Body(response, patience, ending=b"\n\n")
    async with aclosing(EventSource(response).aiter_sse()) as events:
        marked, breakage = False, None
        try:
            marked = await _relay(events, body, reader, on_event)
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
    events: AsyncIterator[ServerSentEvent], body: "_Body", reader: StreamReader, on_event: OnEvent
) -> bool:
    """Returns whether the stream was ended by `[DONE]`."""
    async for sent in events:
        payload = decode(sent.data)
        if isinstance(payload, dict):
            if "type" not in payload:
                payload["type"] = sent.event
            news = reader.feed(payload)
            if news or not reader.is_keep_alive(payload):
                body.waited = 0
            for event in news:
                await on_event(event)
            if reader.complete:
                break
        elif sent.data.strip() == "[DONE]":
            return True
    return False


class _Body(httpx.AsyncByteStream):
    """A body that times out although bytes arrive, unless its reader finds something in them."""

    def __init__(self, response: httpx.Response, patience: float, ending: bytes) -> None:
        self._body = cast(httpx.AsyncByteStream, response.stream)
        self._patience = patience
        self._ending = ending
        self.waited = 0.0  # Only for the provider: time spent on a slow client does not count.

    async def __aiter__(self) -> AsyncIterator[bytes]:
        asked = time.monotonic()
        async for chunk in self._body:
            self.waited += time.monotonic() - asked
            yield chunk
            if self.waited > self._patience:
                raise httpx.ReadTimeout("only keep-alives")
            asked = time.monotonic()
        yield self._ending

    async def aclose(self) -> None:
        await self._body.aclose()
