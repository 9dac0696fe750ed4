"""One model at one provider: all that the loop knows of either.

`respond` owns retries. It returns only for a complete response, so a loop that runs tools after
it returns never runs one twice.
"""

import random
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import anyio

from app_server.model.catalog import Catalog
from app_server.model.dialects import Dialect
from app_server.model.events import ModelError, OnEvent, Prompt, Retrying, Usage
from app_server.model.faults import NO_SUCH_ROUTE, Fault, narrowing
from app_server.model.items import ModelItem
from app_server.model.parsing import parse_item, parse_usage
from app_server.model.payloads import table, tables
from app_server.model.render_cache import RenderCache
from app_server.model.stream import read_stream
from app_server.model.window import check_fit, small_window_warning
from app_server.model.wires.base import Target

_FIRST_DELAY = 0.4
_LONGEST_DELAY = 30.0
_LONGEST_REQUESTED_WAIT = 120.0


class Endpoint(NamedTuple):
    target: Target
    catalog: Catalog
    # Told what each request cost, even one that then fails or is tried again.
    on_usage: Callable[[Usage], None] = lambda usage: None

    @property
    def dialect(self) -> Dialect:
        return self.target.dialect

    @property
    def warning(self) -> str | None:
        """Something that the user should hear once."""
        return small_window_warning(self.catalog.provider.name, self.target.model, self.dialect)

    async def respond(self, prompt: Prompt, on_event: OnEvent) -> Usage | None:
        settings = self.catalog.provider.settings
        limits = {False: settings.request_max_retries, True: settings.stream_max_retries}
        retries = 0
        while True:
            try:
                return await self._attempt(prompt, on_event)
            except Fault as fault:
                if changes := narrowing(fault, self.dialect):
                    self.catalog.narrow(self.target.model, changes)
                    raise ModelError(fault.message, "badRequest", "reopen") from None
                limit = limits[fault.in_stream]
                if not fault.transient or retries >= limit:
                    raise
                delay = _delay(fault, retries)
                retries += 1
                await on_event(Retrying(retries, limit, fault))
            await anyio.sleep(delay)

    async def compact(self, prompt: Prompt) -> list[ModelItem] | None:
        """The provider's shorter input, or None if the loop must ask for a summary instead."""
        if not self.dialect.remote_compaction:
            return None
        post = self.catalog.wire.compaction(prompt, self._rendered(prompt), self.target)
        if post is None:
            return None
        try:
            answer = table(await self.catalog.connection.fetch(*post))
            self._count(parse_usage(answer.get("usage")))
            output = tables(answer.get("output"))
            return [parse_item(item, self.target.provider) for item in output] or None
        except Fault as fault:
            if fault.remedy == "compact":
                raise
            if fault.status in NO_SUCH_ROUTE:
                self.catalog.narrow(self.target.model, {"remote_compaction": False})
        except ValueError:
            pass
        return None  # A fault that is not of this route alone will meet the summary request too.

    async def _attempt(self, prompt: Prompt, on_event: OnEvent) -> Usage | None:
        wire, name = self.catalog.wire, self.catalog.provider.name
        path, body = wire.request(prompt, self._rendered(prompt), self.target)
        check_fit(body, name, self.dialect)
        headers = {"accept": "text/event-stream"}
        if not self.dialect.keep_alive:
            headers["connection"] = "close"
        reader = wire.reader(self.target.provider)
        try:
            async with self.catalog.connection.open(path, body, headers) as response:
                await read_stream(response, reader, on_event, name)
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
        return min(_FIRST_DELAY * 2.0 ** min(retries, 10), _LONGEST_DELAY) * random.uniform(
            0.75, 1.25
        )
    if fault.wait > _LONGEST_REQUESTED_WAIT:
        later = f"It asks for a wait of {fault.wait / 60:.0f} minutes. Try again then."
        raise ModelError(f"{fault.message}\n{later}", fault.info) from None
    return fault.wait + random.uniform(0, _FIRST_DELAY / 2)
