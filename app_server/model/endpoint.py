"""One model at one provider: all that the loop knows of either.

`respond` owns retries. It returns only for a complete response, so a loop that runs tools after
it returns never runs one twice.
"""

import random
from contextlib import suppress
from dataclasses import dataclass

import anyio

from app_server.config.schema import Config
from app_server.model.catalog import OPENAI_MODELS, Catalog, Catalogs
from app_server.model.chat import ChatReader, chat_request
from app_server.model.dialects import Dialect
from app_server.model.discovery import Listed
from app_server.model.embedded.weights import model_name, require_extra
from app_server.model.events import ModelError, OnEvent, Prompt, Retrying, Usage
from app_server.model.faults import NO_SUCH_ROUTE, Fault, narrowing
from app_server.model.items import ModelItem
from app_server.model.parsing import parse_item
from app_server.model.payloads import table, tables
from app_server.model.providers import find_provider
from app_server.model.reader import ResponseReader
from app_server.model.rendering import render_item, request_members, with_input
from app_server.model.stream import read_stream
from app_server.model.window import check_fit, small_window_warning
from app_server.scope import ServerScope

_FIRST_DELAY = 0.4
_LONGEST_DELAY = 30.0
_LONGEST_REQUESTED_WAIT = 120.0
_COMPACT_MEMBERS = ("model", "instructions", "tools", "reasoning", "prompt_cache_key")


async def choose_model(
    server: ServerScope, config: Config, provider: str | None, model: str | None
) -> tuple[str, str]:
    """The names of the provider and the model. The provider is asked only if no model is named."""
    found = find_provider(config, provider)
    if found.local:
        return found.id, model_name(found.local.model)
    # With `--oss`, config's model is usually another provider's, and counts only if it is here too.
    borrowed = found.kind is not None and found.id != (config.model_provider or "openai")
    if named := model or (None if borrowed else config.model):
        return found.id, named
    catalog = server.get(Catalogs).of(found)
    if found.uses_openai_account and not catalog.plan():
        return found.id, OPENAI_MODELS[0]
    listing: list[Listed] = []
    with suppress(ModelError):
        listing = await catalog.listing()
    if config.model and any(entry.is_named(config.model) for entry in listing):
        return found.id, config.model
    return found.id, catalog.default_model(listing)


async def open_endpoint(
    server: ServerScope, config: Config, provider: str | None, model: str | None
) -> "Endpoint":
    """May wait while a local server loads the model. Missing credentials fail only a request."""
    provider, model = await choose_model(server, config, provider, model)
    catalog = server.get(Catalogs).of(find_provider(config, provider))
    await catalog.study(model)
    dialect = catalog.dialect(config, model)
    return Endpoint(provider, model, dialect, config.model_verbosity, catalog)


async def check_provider(server: ServerScope, config: Config) -> str:
    """A line about the configured provider, if it answers. Runs no model."""
    provider = find_provider(config, None)
    if provider.local:
        require_extra()
        return f"{model_name(provider.local.model)}, embedded, started on first use"
    catalog = server.get(Catalogs).of(provider)
    try:
        listing = await catalog.listing()
    except Fault as fault:
        if fault.status not in NO_SUCH_ROUTE:
            raise
        return (
            f"{provider.name} answers, but has no list of models. If turns fail, check `base_url`"
        )
    model = config.model or catalog.default_model(listing)
    listed = any(entry.is_named(model) for entry in listing)
    return f"{provider.name} answers, and {'lists' if listed else 'does not list'} {model}"


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    model: str
    dialect: Dialect
    _verbosity: str | None
    _catalog: Catalog

    @property
    def warning(self) -> str | None:
        """Something that the user should hear once."""
        return small_window_warning(self._catalog.provider.name, self.model, self.dialect)

    def render(self, item: ModelItem) -> bytes:
        return render_item(item, self.provider, self.dialect)

    async def respond(self, prompt: Prompt, on_event: OnEvent) -> Usage | None:
        settings = self._catalog.provider.settings
        limits = {False: settings.request_max_retries, True: settings.stream_max_retries}
        retries = 0
        while True:
            try:
                return await self._attempt(prompt, on_event)
            except Fault as fault:
                if changes := narrowing(fault, self.dialect):
                    self._catalog.narrow(self.model, changes)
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
        members = request_members(prompt, self.model, self.dialect, None)
        members = {name: members[name] for name in _COMPACT_MEMBERS if name in members}
        connection = self._catalog.connection
        try:
            answer = await connection.fetch("responses/compact", with_input(members, prompt))
            output = tables(table(answer).get("output"))
            return [parse_item(item, self.provider) for item in output] or None
        except Fault as fault:
            if fault.remedy == "compact":
                raise
            if fault.status in NO_SUCH_ROUTE:
                self._catalog.narrow(self.model, {"remote_compaction": False})
        except ValueError:
            pass
        return None  # A fault that is not of this route alone will meet the summary request too.

    async def _attempt(self, prompt: Prompt, on_event: OnEvent) -> Usage | None:
        provider, dialect = self._catalog.provider, self.dialect
        members = request_members(prompt, self.model, dialect, self._verbosity)
        reader: ResponseReader
        if provider.settings.wire_api == "chat":
            path, reader = "chat/completions", ChatReader(self.provider)
            body = chat_request(members, prompt, dialect)
        else:
            path, reader = "responses", ResponseReader(self.provider)
            body = with_input(members, prompt)
        check_fit(body, provider.name, dialect)
        headers = {"accept": "text/event-stream"}
        if not dialect.keep_alive:
            headers["connection"] = "close"
        async with self._catalog.connection.open(path, body, headers) as response:
            await read_stream(response, reader, on_event, provider.name)
        return reader.usage


def _delay(fault: Fault, retries: int) -> float:
    if fault.wait is None:
        return min(_FIRST_DELAY * 2.0 ** min(retries, 10), _LONGEST_DELAY) * random.uniform(
            0.75, 1.25
        )
    if fault.wait > _LONGEST_REQUESTED_WAIT:
        later = f"It asks for a wait of {fault.wait / 60:.0f} minutes. Try again then."
        raise ModelError(f"{fault.message}\n{later}", fault.info) from None
    return fault.wait + random.uniform(0, _FIRST_DELAY / 2)
