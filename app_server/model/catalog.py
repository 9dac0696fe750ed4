"""What this process knows of each provider's models, and the dialect that follows from it."""

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import anyio

from app_server.config.providers import DialectSettings
from app_server.config.schema import Config
from app_server.home import Home
from app_server.model import dialects
from app_server.model.connection import Connection
from app_server.model.credentials import Plan
from app_server.model.dialects import Changes, Dialect, changes_for, is_hosted
from app_server.model.discovery import Findings, examine, list_models
from app_server.model.embedded.weights import model_name
from app_server.model.events import ModelError, Usage
from app_server.model.faults import Fault
from app_server.model.listing import Listed, window_of
from app_server.model.providers import OPENAI_ID, Provider, credential_of
from app_server.model.published import Published, cost_at, look_up
from app_server.model.wires.base import Target
from app_server.model.wires.table import wire_for

OPENAI_MODELS = ("gpt-6.2-sol", "gpt-5.6-luna", "gpt-5.5")  # The first is the default.
_OSS_MODELS = {"ollama": ("gpt-oss:20b",), "lmstudio": ("openai/gpt-oss-20b",)}


class Catalog:
    """For one provider, as it is configured."""

    def __init__(self, connection: Connection, home: Home) -> None:
        self.connection = connection
        self.provider = connection.provider
        self.wire = wire_for(self.provider.settings.wire_api)
        self._home = home
        self._listing: list[Listed] = []  # A hosted provider's, which seldom changes.
        self._findings: dict[str, Findings] = {}
        self._studied: set[str] = set()  # Models of which there is no need to ask again.
        self._published: dict[str, Published] = {}
        self._refusals: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._asking = anyio.Lock()

    async def listing(self) -> list[Listed]:
        """Never starts the embedded model. Raises if the provider does not answer."""
        if local := self.provider.local:
            name = model_name(local.model)
            return [Listed(name, name, "Runs on this machine.")]
        listing = await list_models(self.connection)
        if self.provider.hosted:
            self._listing = listing
        if self.provider.uses_openai_account and any(is_hosted(it.name) for it in listing):
            # An API key's list also has every speech, image and retired model.
            return [it if is_hosted(it.name) else it._replace(hidden=True) for it in listing]
        return listing

    def assumed_listing(self) -> list[Listed]:
        """For when the provider cannot be asked. Only a hosted one's models are known to us."""
        known = OPENAI_MODELS if self.provider.uses_openai_account else ()
        hosted = self.provider.hosted
        return [Listed(name, name) for name in (hosted.preferred_models if hosted else known)]

    def default_model(self, listing: list[Listed]) -> str | None:
        """Always one of `listing`."""
        hosted = self.provider.hosted
        usual = hosted.preferred_models if hosted else _OSS_MODELS.get(self.provider.kind or "", ())
        names = [listed.name for listed in listing if not listed.hidden]
        preferred = [name for name in (*usual, *OPENAI_MODELS) if name in names]
        return next(iter(preferred or names), None)

    async def study(self, model: str) -> None:
        """Learn what the server can tell of `model`. If it does not answer, a request says why."""
        provider = self.provider
        if model in self._studied or (is_hosted(model) and not (provider.kind or provider.hosted)):
            return
        async with self._asking:
            if model in self._studied:
                return
            try:
                listing = self._listing or await list_models(self.connection)
            except Fault as fault:
                down = fault.transient and not fault.in_stream
                if down or fault.info == "unauthorized" or model in self._findings:
                    return
                listing = []  # It has no list, or is too slow with it to be worth asking again.
            except ModelError:
                return
            self._findings[model] = found = await examine(self.connection, model, listing)
            if found.kind is None:  # A local server's window changes when it loads a model anew.
                self._studied.add(model)

    async def consult_package(self, model: str) -> Published:
        """Slow the first time. A local server's window and costs are not what a maker publishes."""
        found = self._findings.get(model)
        if self.provider.kind or (found and found.kind):
            return Published()
        if model not in self._published:
            self._published[model] = await anyio.to_thread.run_sync(
                look_up, model, self._seller(), self.provider.base_url
            )
        return self._published[model]

    async def cost(self, target: Target, usage: Usage, service_tier: str | None) -> float | None:
        """In US dollars, if the price is known."""
        dialect = target.dialect
        if dialect.reports_cost and usage.cost is not None:
            return usage.cost
        if dialect.price:
            return cost_at(dialect.price, usage)
        if self.plan() or not (self._seller() or self.provider.base_url.startswith("https:")):
            return None
        tier = None if "service_tier" in dialect.omit else service_tier
        return (await self.consult_package(target.model)).cost(usage, tier)

    def narrow(self, model: str, changes: Changes) -> None:
        """Remember that the provider refused a form."""
        self._refusals[model].update(changes)

    def refusals(self, model: str) -> Changes:
        return self._refusals.get(model, {})

    def dialect(self, config: Config, model: str, listed: Listed | None = None) -> Dialect:
        layers, found = self._layers(config, model, listed), self._findings.get(model)
        # Config cannot widen a window that the server has fixed, nor bring back what it refuses.
        if found and "window" in found.changes and found.kind:
            wanted = dialects.dialect_for(model, layers).window
            layers.append({"window": min(wanted, found.changes["window"])})
        return dialects.dialect_for(model, [*layers, self.refusals(model)])

    def knows_window(self, config: Config, model: str) -> bool:
        return _has_usual_window(model) or any("window" in x for x in self._layers(config, model))

    def plan(self) -> bool:
        if not self.provider.uses_openai_account:
            return False
        return isinstance(credential_of(self.provider, self._home), Plan)

    def _layers(self, config: Config, model: str, listed: Listed | None = None) -> list[Changes]:
        """From the least trusted source to the most."""
        provider, found = self.provider, self._findings.get(model)
        layers = [dialects.SERVERS[provider.kind]] if provider.kind else []
        if model in self._published and not _has_usual_window(model):
            layers.append(window_of(self._published[model].window))
        layers += changes_for(model, self.wire.models)
        if hosted := provider.hosted:
            layers += [hosted.dialect, *changes_for(model, hosted.models)]
        layers.append(found.changes if found else (listed and listed.facts) or {})
        if provider.local:
            layers.append(dialects.EMBEDDED)
        layers.append(self.wire.limits)
        if self.plan():
            layers.append(dialects.CHATGPT_PLAN)
        return layers + _configured(config, provider, model)

    def _seller(self) -> str | None:
        if hosted := self.provider.hosted:
            return hosted.priced_as
        return OPENAI_ID if self.provider.id == OPENAI_ID else None


def _has_usual_window(model: str) -> bool:
    """Ours for OpenAI's models is below the published one, at the size where the price doubles."""
    return is_hosted(model) or dialects.dialect_for(model).window != dialects.DEFAULT_WINDOW


def _configured(config: Config, provider: Provider, model: str) -> list[Changes]:
    sections: list[DialectSettings | None] = [provider.settings.dialect]
    sections += [it for name, it in config.model_dialects.items() if fnmatchcase(model, name)]
    layers: list[Changes] = [{k: v for k, v in it if v is not None} for it in sections if it]
    if any("price" in layer for layer in layers):
        layers.append({"reports_cost": False})
    window = config.model_context_window
    return [{"window": window}, *layers] if window else layers
