"""One model at one provider: all that the loop knows of either.

`respond` owns retries. It returns only for a complete response, so a loop that runs tools after
it returns never runs one twice.
"""

import random
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, Self

import anyio

from app_server.config.schema import Config
from app_server.model.catalog import Catalog
from app_server.model.dialects import Dialect
from app_server.model.events import Event, Finished, ModelError, OnEvent, Prompt, Retrying, Usage
from app_server.model.faults import NO_SUCH_ROUTE, Fault
from app_server.model.items import Message, ModelItem, Opaque
from app_server.model.narrowing import narrowing
from app_server.model.parsing import parse_item, parse_usage
from app_server.model.payloads import table, tables
from app_server.model.render_cache import RenderCache
from app_server.model.stream import read_stream
from app_server.model.window import check_fit, small_window_warning
from app_server.model.wires.base import Post, Target

_FIRST_DELAY = 0.4
_LONGEST_DELAY = 30.0
_LONGEST_REQUESTED_WAIT = 120.0

AroundRequest = Callable[[], AbstractAsyncContextManager[object]]


class Endpoint(NamedTuple):
    target: Target
    catalog: Catalog
    knows_window: bool  # Otherwise the dialect has the default one.
    # Told what each request cost, even one that then fails or is tried again.
    on_usage: Callable[[Usage], None] = lambda usage: None
    around_request: AroundRequest = nullcontext  # Each request is made inside this block.

    @property
    def dialect(self) -> Dialect:
        return self.target.dialect

    @property
    def warning(self) -> str | None:
        """Something that the user should hear once."""
        return small_window_warning(self.catalog.provider.name, self.target.model, self.dialect)

    @property
    def window_warning(self) -> str | None:
        """For after `with_window`, which is the last place to learn it."""
        if self.knows_window:
            return None
        return (
            f"The window of {self.target.model} is not known, so {self.dialect.window:,} tokens "
            "is assumed. Set `model_context_window` to its real size."
        )

    async def with_window(self, config: Config) -> Self:
        """With the published window, if no other is known. That is too slow for a first request."""
        if self.knows_window:
            return self
        catalog, model = self.catalog, self.target.model
        await catalog.consult_package(model)
        target = self.target._replace(dialect=catalog.dialect(config, model))
        return self._replace(target=target, knows_window=catalog.knows_window(config, model))

    async def respond(self, prompt: Prompt, on_event: OnEvent) -> Usage | None:
        settings = self.catalog.provider.settings
        limits = {False: settings.request_max_retries, True: settings.stream_max_retries}
        retries = 0
        while True:
            try:
                post = self.catalog.wire.request(prompt, self._rendered(prompt), self.target)
                return await self._attempt(post, on_event)
            except Fault as fault:
                if changes := narrowing(fault, self.dialect):
                    self.catalog.narrow(self.target.model, changes)
                    raise ModelError(fault.message, "badRequest", "reopen") from None
                limit = limits[fault.in_stream]
                if not fault.transient or retries >= limit:
                    if fault.unexplained:
                        fault.remedy = "doubt size"
                    raise
                delay = _delay(fault, retries)
                retries += 1
                await on_event(Retrying(retries, limit, fault, delay))
            await anyio.sleep(delay)

    async def compact(self, prompt: Prompt) -> list[ModelItem] | None:
        """The provider's shorter input, or None if the loop must ask for a summary instead."""
        if not self.dialect.remote_compaction:
            return None
        post = self.catalog.wire.compaction(prompt, self._rendered(prompt), self.target)
        if post is None:
            return None
        try:
            streamed = post.path == self.catalog.wire.route
            items = await (self._streamed_compaction if streamed else self._listed_compaction)(post)
            # Instructions that led the input come back with it, and will lead it again.
            told = prompt.instructions
            return [x for x in items if not (isinstance(x, Message) and x.text == told)] or None
        except Fault as fault:
            if fault.remedy == "compact":
                raise
            if fault.status in NO_SUCH_ROUTE:
                self.catalog.narrow(self.target.model, {"remote_compaction": False})
        except ValueError:
            pass
        return None  # A fault that is not of this route alone will meet the summary request too.

    async def _listed_compaction(self, post: Post) -> list[ModelItem]:
        async with self.around_request():
            answer = table(await self.catalog.connection.fetch(*post))
            self._count(parse_usage(answer.get("usage")))
        return [parse_item(item, self.target.provider) for item in tables(answer.get("output"))]

    async def _streamed_compaction(self, post: Post) -> list[ModelItem]:
        """A server that ignores the request for one gives an ordinary answer, which is no use."""
        items: list[ModelItem] = []

        async def take(event: Event) -> None:
            item = event.item if isinstance(event, Finished) else None
            if isinstance(item, Opaque) and item.raw.get("type") == "compaction":
                items.append(item)

        await self._attempt(post, take)
        return items

    async def _attempt(self, post: Post, on_event: OnEvent) -> Usage | None:
        provider = self.catalog.provider
        check_fit(post.body, provider.name, self.dialect)
        headers = {"accept": "text/event-stream"}
        if not self.dialect.keep_alive:
            headers["connection"] = "close"
        reader = self.catalog.wire.reader(self.target)
        patience = provider.settings.stream_idle_timeout_ms / 1000
        async with self.around_request():
            try:
                async with self.catalog.connection.open(*post, headers) as response:
                    await read_stream(response, reader, on_event, provider.name, patience)
            finally:
                usage = self._count(reader.usage)
        return usage

    def _rendered(self, prompt: Prompt) -> list[Any]:
        wire = self.catalog.wire
        render = partial(wire.render, target=self.target)
        return (prompt.render_cache or RenderCache()).render(
            prompt.input, (wire, self.target), render
        )

    def _count(self, usage: Usage | None) -> Usage | None:
        """A count with no input is from a server that does not really count."""
        if usage is None or not usage.input:
            return None
        self.on_usage(usage)
        return usage


def _delay(fault: Fault, retries: int) -> float:
    if fault.wait is None:
        # A provider that had begun to answer is there, so it is asked again sooner.
        first = _FIRST_DELAY / 2 if fault.in_stream else _FIRST_DELAY
        return min(first * 2.0 ** min(retries, 10), _LONGEST_DELAY) * random.uniform(0.75, 1.25)
    if fault.wait > _LONGEST_REQUESTED_WAIT:
        later = f"It asks for a wait of {fault.wait / 60:.0f} minutes. Try again then."
        raise ModelError(f"{fault.message}\n{later}", fault.info) from None
    return fault.wait + random.uniform(0, _FIRST_DELAY / 2)
